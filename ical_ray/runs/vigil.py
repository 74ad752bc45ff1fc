"""A check that is repeated in the background, and can end the work in the foreground."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ical_ray.errors import IcalError


@contextmanager
def vigil(check: Callable[[], object], seconds: float) -> Iterator[None]:
    """If `check` raises one of our errors, the block is stopped as by Ctrl-C, and ends in that error.

    Only the main thread can be stopped. In another, the error comes once the block is over.
    """
    done, errors, can_stop = threading.Event(), list[IcalError](), threading.current_thread() is threading.main_thread()

    def repeat() -> None:
        try:
            while not done.wait(seconds):
                check()
        except IcalError as error:
            errors.append(error)
            if can_stop and not done.is_set():
                signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)

    (thread := threading.Thread(target=repeat, daemon=True)).start()
    try:
        try:
            yield
        finally:
            done.set()
            thread.join()
    except KeyboardInterrupt:
        if not errors:
            raise
    if errors:
        raise errors[0]
