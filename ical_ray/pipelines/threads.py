"""`map` on several threads, for work that frees the GIL."""

import ctypes
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class _CancelledError(BaseException):
    """Ends a call whose result nobody waits for any more."""


def map_in_threads(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Generator[Result, None, None]:
    """Yield the results in order. Few items are read ahead, so that memory does not grow with their number."""
    busy: set[int] = set()

    def run(item: Item) -> Result:
        busy.add(threading.get_ident())
        try:
            return function(item)
        finally:
            busy.discard(threading.get_ident())

    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            pending.append(pool.submit(run, item))
            if len(pending) >= 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        # A call may take a minute, and Ctrl-C reaches only the main thread.
        for thread in list(busy):
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(_CancelledError))
        pool.shutdown()
