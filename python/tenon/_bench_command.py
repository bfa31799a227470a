"""`tenon bench` with PyTorch among its devices, which has to run inside Python."""

import itertools
import os
import signal
import sys

from tenon import _core

# Tenon's allocator keeps freed memory. With these, glibc's does so for PyTorch too, which would
# otherwise pay for the page faults of every large result.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 40)}


def asks_for_pytorch(words: list[str]) -> bool:
    if words[:1] != ["bench"] or {"-h", "--help"} & set(words):
        return False
    lists = [word.removeprefix("--device=") for word in words if word.startswith("--device=")]
    lists += [value for option, value in itertools.pairwise(words) if option == "--device"]
    return any(name.startswith("torch") for names in lists for name in names.split(","))


def command_for_pytorch() -> list[str]:
    """What to run in place of the library's command. Only a new process reads those settings."""
    os.environ.update(KEEP_FREED_MEMORY | dict(os.environ))
    same_path = f"import sys; sys.path[:] = {sys.path!r}"  # -c would add the current directory
    return [sys.executable, "-c", f"{same_path}; from tenon._bench_command import main; main()"]


def main() -> None:
    for number in (signal.SIGINT, signal.SIGPIPE):
        signal.signal(number, signal.SIG_DFL)
    try:
        from tenon._torch.benchmarking.peer import NOTE, prepare
    except (ImportError, _core.Error) as error:
        print(f"tenon: PyTorch cannot be timed: {error}", file=sys.stderr)
        sys.exit(2)
    sys.exit(_core.bench_command([os.fsencode(word) for word in sys.argv[2:]], NOTE, prepare))
