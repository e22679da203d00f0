"""What landing needs from a queue."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol, runtime_checkable

Partition = tuple[str, int]
"""A topic, and the number of one of its partitions."""


@dataclass(frozen=True)
class BatchLimits:
    """A batch closes at whichever limit comes first. Messages already in flight may take it a little past one."""

    messages: int = 20_000
    bytes: int = 32 * 1024 * 1024
    wait_seconds: float = 20.0
    """How long to wait for a first message."""
    open_seconds: float = 1.0
    """How long to go on after the first message, once the queue is keeping up with us."""
    backlog_seconds: float = 10.0
    """How long to go on after the first message while the queue still has a backlog."""


class Transport(Protocol):
    """A queue that delivers a message again until it is acknowledged."""

    backlogged: bool
    """Whether the last batch closed with more messages waiting."""

    def receive(self, limits: BatchLimits) -> list[bytes]:
        """Take one batch of messages, and hold them until `acknowledge` or `close`."""

    def acknowledge(self) -> None:
        """Tell the queue that the last batch is stored."""

    def close(self) -> None:
        """Let go of the queue. What was not acknowledged comes again."""


@runtime_checkable
class ReadInOrder(Protocol):
    """A transport that streams a log. It is acknowledged after an empty batch too, so that a quiet log is let go."""

    @property
    def must_go_on(self) -> bool:
        """Whether work would be done again if the connection ended now, as it would inside a transaction."""


class OffsetGap(NamedTuple):
    """Reading could not go on at the expected offset."""

    topic: str
    partition: int
    cause: Literal["expired", "rewound", "forgotten"]
    """The offsets before the resumed one were deleted, the log ends before the expected one, or the group lost it."""
    expected_offset: int
    resumed_offset: int


@runtime_checkable
class ReadByOffset(Protocol):
    """A transport whose queue deletes messages, read or not, and whose offsets show when it has."""

    remembered: dict[Partition, int]
    """The warehouse's copy of the committed offsets, which outlives the group's. Set it before `receive`."""
    offsets: dict[Partition, int]
    """What `acknowledge` commits. It does so after an empty batch too."""
    gaps: list[OffsetGap]
    """Those that `acknowledge` would hide for good."""
