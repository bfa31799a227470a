"""Work that is started inside a block runs inside it, though PyTorch's modes are per thread.

A thread stays in the block until it ends. A pool's workers outlive the block and serve others too,
so there each task goes by where it was submitted.
"""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from multiprocessing.pool import Pool, ThreadPool
from typing import Any

from tenon._torch.interception.patch import Patch

Block = Callable[[], AbstractContextManager[Any]]


class _Open(threading.local):
    blocks: tuple[Block, ...] = ()


_open = _Open()


@contextmanager
def passed_to_threads(block: Block) -> Iterator[None]:
    """Work that this thread starts in other threads will run `with block():`."""
    with ExitStack() as stack:
        for patch in _PATCHES:
            stack.enter_context(patch)
        stack.enter_context(_passing((*_open.blocks, block)))
        yield


@contextmanager
def _passing(blocks: tuple[Block, ...]) -> Iterator[None]:
    before, _open.blocks = _open.blocks, blocks
    try:
        yield
    finally:
        _open.blocks = before


def _inside_blocks(work: Callable[..., Any]) -> Callable[..., Any]:
    blocks = _open.blocks

    def run(*args: Any, **kwargs: Any) -> Any:
        with ExitStack() as stack:
            for block in blocks:
                stack.enter_context(block())
            return work(*args, **kwargs)

    return run if blocks else work


def _start_thread(start: Callable[..., None], thread: Any) -> None:
    if _open.blocks:
        thread.run = _inside_blocks(thread.run)
    start(thread)


def _submit(submit: Callable[..., Any], pool: Any, func: Any, /, *args: Any, **kwargs: Any) -> Any:
    task = _inside_blocks(func)
    with _passing(()):  # this may start a worker
        return submit(pool, task, *args, **kwargs)


def _submit_to_pool(
    submit: Callable[..., Any], pool: Any, func: Any, *args: Any, **kwargs: Any
) -> Any:
    task = _inside_blocks(func) if isinstance(pool, ThreadPool) else func
    return submit(pool, task, *args, **kwargs)


def _create_pool(create: Callable[..., None], *args: Any, **kwargs: Any) -> None:
    with _passing(()):
        create(*args, **kwargs)


_POOL_METHODS = "apply_async imap imap_unordered map map_async starmap starmap_async"
_PATCHES = (
    Patch(threading.Thread, "start", _start_thread),
    Patch(ThreadPoolExecutor, "submit", _submit),
    Patch(Pool, "__init__", _create_pool),
    *(Patch(Pool, name, _submit_to_pool) for name in _POOL_METHODS.split()),
)
