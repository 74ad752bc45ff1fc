"""A check that is repeated in the background, and can end the work in the foreground."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext

from ical_ray.errors import IcalError


@contextmanager
def watchdog(check: Callable[[], object], seconds: float) -> Iterator[None]:
    """Call `check` every `seconds` while the block runs.

    If it raises an `IcalError`, the block is stopped as by Ctrl-C, and ends in that error. Only the main thread can be
    stopped. In another, the error comes once the block is over.
    """
    done = threading.Event()
    errors: list[IcalError] = []
    can_stop = threading.current_thread() is threading.main_thread()

    def repeat() -> None:
        try:
            while not done.wait(seconds):
                check()
        except IcalError as error:
            errors.append(error)
            if can_stop and not done.is_set():
                signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        try:
            with _enable_sigint() if can_stop else nullcontext():
                yield
        finally:
            done.set()
            thread.join()
    except KeyboardInterrupt:
        if not errors:
            raise
    if errors:
        raise errors[0]


@contextmanager
def _enable_sigint() -> Iterator[None]:
    """Let SIGINT raise `KeyboardInterrupt` within the block.

    A script's `&` has a command ignore the signal, and Ray starts jobs with it blocked.
    """
    with ExitStack() as stack:
        if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
            previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
            stack.callback(signal.signal, signal.SIGINT, previous_handler)
        previous_mask = signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})
        stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, previous_mask)
        yield
