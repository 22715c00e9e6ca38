"""How long jobs other than tracking say how far they have come."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

OnStep = Callable[[str, int, int], None]  # told what is being done, how much of it is done, and out of how much
_Item = TypeVar("_Item")


def counted(items: Iterable[_Item], total: int, what: str, on_step: OnStep | None) -> Iterator[_Item]:
    """Yield `items`, and report each once it has been dealt with."""
    for done, item in enumerate(items, 1):
        yield item
        if on_step:
            on_step(what, min(done, total), total)
