import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

QUIET_SECONDS = 2.0


class Progress:
    """One line on standard error that rewrites itself; in a log, a line now and then."""

    def __init__(self) -> None:
        self.rewrites = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
        self.due = time.monotonic() + QUIET_SECONDS
        self.stage = ""
        self.width = 0

    def show(self, detail: str) -> None:
        if time.monotonic() < self.due:
            return
        self.due = time.monotonic() + (0.2 if self.rewrites else 10)
        line = f"tenon: {self.stage}{': ' if self.stage and detail else ''}{detail}"[:79]
        if self.rewrites:
            self.rewrite(line)
        else:
            print(line, file=sys.stderr, flush=True)

    def rewrite(self, line: str) -> None:
        print(f"\r{line:{self.width}}\r", end="", file=sys.stderr, flush=True)
        self.width = len(line)


_current: ContextVar[Progress | None] = ContextVar("progress", default=None)


@contextmanager
def stage(name: str) -> Iterator[None]:
    """Names what goes on. The outermost stage owns the line."""
    outer = _current.get()
    progress = outer or Progress()
    token, before = _current.set(progress), progress.stage
    progress.stage = name
    try:
        progress.show("")
        yield
    finally:
        progress.stage = before
        _current.reset(token)
        if not outer and progress.width:
            progress.rewrite("")


def advance(detail: str) -> None:
    if progress := _current.get():
        progress.show(detail)
