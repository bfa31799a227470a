"""Makes the shipped machine file. Run it from the repository's root, as `python -m machines.make`.

`survey` needs the GPU, and leaves its raw results in the folder. `fit` makes the file from those.
"""

import argparse
import importlib
import json
import tempfile
from pathlib import Path

from tenon._machines import MachineWriter

# Each is a module machines/survey_PART.py, with `survey(folder)` and `fit(folder, writer)`.
PARTS = ("gemm", "conv", "conv_backward")
SHIPPED = Path(__file__).with_name("h100.tenon")
MOST_BYTES = 4_000_000


def describe_this_gpu() -> dict[str, str]:
    from tenon._side import Side
    from tenon._torch.calibration.gpu import describe_gpu
    from tenon._torch.calibration.probes import Prober
    from tenon._torch.execution.runner import Runner

    gpu = Runner(Side("cuda"))
    with tempfile.TemporaryDirectory() as drafts:
        return describe_gpu(gpu, Prober(gpu), Path(drafts))


def survey(folder: Path, parts: list[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "gpu.json").write_text(json.dumps(describe_this_gpu()))
    for part in parts:
        (folder / part).mkdir(exist_ok=True)
        importlib.import_module(f"machines.survey_{part}").survey(folder / part)


def fit(folder: Path, parts: list[str], output: Path) -> None:
    writer = MachineWriter(json.loads((folder / "gpu.json").read_text()))
    for part in parts:
        importlib.import_module(f"machines.survey_{part}").fit(folder / part, writer)
    writer.save(output)
    size = output.stat().st_size
    print(f"{output} has {size} bytes.")
    if size >= MOST_BYTES:
        raise SystemExit(f"A file that ships must have fewer than {MOST_BYTES}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=("survey", "fit"))
    parser.add_argument("folder", type=Path)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("-o", "--output", type=Path, default=SHIPPED)
    options = parser.parse_args()
    if options.step == "survey":
        survey(options.folder, options.parts)
    else:
        fit(options.folder, options.parts, options.output)


if __name__ == "__main__":
    main()
