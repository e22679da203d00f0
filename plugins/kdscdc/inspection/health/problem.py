"""A problem, and the words that problems share."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

EXAMPLES = 5
"""How many rows a problem names."""


@dataclass(frozen=True)
class Loss:
    """What `kdscdc accept` can accept. It counts again as soon as it grows."""

    name: str
    """Its kind and what it concerns, such as `hidden-rows:orders`."""
    newest: datetime
    """When it last grew, by the warehouse's clock."""


@dataclass(frozen=True)
class Problem:
    unhealthy: bool
    """Whether it should wake someone."""
    text: str
    """It names the rows and the cause, and never a row's content."""
    remedy: str
    loss: Loss | None = None
    tables: Sequence[str] = ()
    """With `targets` and `destinations`, where it lies. One that names none concerns the whole pipeline."""
    targets: Sequence[str] = ()
    destinations: Sequence[str] = ()
    """Each by the name of the target that is published there."""


def duration(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"


def listed(examples: Sequence[str], total: int) -> str:
    """Some keys, and how many more there are."""
    shown = examples[:EXAMPLES]
    return "; ".join(shown) + (f" and {total - len(shown):,} more" if total > len(shown) else "")
