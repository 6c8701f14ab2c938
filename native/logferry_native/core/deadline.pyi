from collections.abc import Iterable
from mmap import mmap

def exit_after(numbers: Iterable[int], delay: int) -> None:
    """Print every thread's traceback and exit, this many seconds after the first of these signals."""

def name_busy_transforms_from(memory: mmap) -> None:
    """`memory` is that of the state's call marks."""
