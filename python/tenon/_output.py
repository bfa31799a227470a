"""Files and folders that appear whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tenon import _core


@contextmanager
def draft_of(folder: Path) -> Iterator[Path]:
    """A free name beside `folder`. A folder made there takes its place if the block ends well."""
    folder = folder.resolve()
    draft = folder.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        yield draft
        if folder.is_dir():
            shutil.copymode(folder, draft)
        draft.replace(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def write_whole(path: Path, text: str) -> None:
    _core.save_bytes(os.fsencode(path), text.encode(errors="replace"))
