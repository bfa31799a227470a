"""Sums up gcov's JSON by directory. Fails if under 90% of the product's lines were reached."""

import json
import sys
from collections import Counter, defaultdict
from pathlib import Path

LEAST_SHARE = 0.9
LEFT_OUT = ("examples", "tests")


def read_lines() -> dict[tuple[Path, int], bool]:
    reached: dict[tuple[Path, int], bool] = defaultdict(bool)
    for document in sys.stdin:
        for file in json.loads(document)["files"]:
            path = Path(file["file"]).resolve()
            if path.is_relative_to(Path.cwd()):
                path = path.relative_to(Path.cwd())
                for line in file["lines"] if path.parts[0] not in LEFT_OUT else ():
                    reached[path, line["line_number"]] |= line["count"] > 0
    return reached


def main() -> int:
    lines, hits = Counter[Path](), Counter[Path]()
    for (path, _), is_reached in read_lines().items():
        lines[path.parent] += 1
        hits[path.parent] += is_reached
    for folder in sorted(lines):
        print(f"{hits[folder] / lines[folder]:7.1%} of {lines[folder]:5} lines in {folder}")
    print(f"{hits.total() / lines.total():7.1%} of {lines.total():5} lines in all")
    return int(hits.total() < LEAST_SHARE * lines.total())


if __name__ == "__main__":
    sys.exit(main())
