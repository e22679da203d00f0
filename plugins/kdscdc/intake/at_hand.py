"""Batches that one process both lands and stages. It need not read them back, and can do the two at once."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from typing import Self

from kdscdc.db.connection import Connection
from kdscdc.db.runs import Run
from kdscdc.db.warehouse import Warehouse
from kdscdc.errors import KdscdcError
from kdscdc.intake.batches import reserve_batch_ids
from kdscdc.intake.landing import Landed, arrival_of, land
from kdscdc.intake.transport import BatchLimits

AT_HAND_MESSAGES, AT_HAND_BYTES = 128_000, 96 * 1024 * 1024
"""It bounds the memory of a process that has not imported Airflow."""
FEWEST_LANDED_BESIDE = 1000
"""For fewer messages, a second thread costs more than it saves."""
_QUEUE = "file"
_PATIENCE_SECONDS = 1
_IS_BLOCKED = "select where pg_blocking_pids(%(backend)s) <> '{}'"


class LandingBlockedError(Exception):
    """Landing waits for a lock. Staging may be what holds it, and PostgreSQL cannot see such a deadlock."""


class AtHand:
    """They have landed when its block ends, however that is."""

    def __init__(
        self, warehouse: Warehouse, batches: Sequence[Sequence[bytes]], run: Run, spare: Connection | None
    ) -> None:
        """Unless they are many, and a `spare` connection can land them beside the staging, they land at once."""
        self._warehouse, self._run, self._thread = warehouse, run, ThreadPoolExecutor(1)
        self._landing: Future[None] | None = None
        self._spare = spare if sum(map(len, batches)) >= FEWEST_LANDED_BESIDE else None
        if self._spare:
            batch_ids = reserve_batch_ids(self._spare, len(batches))
            [(self._spare_backend,)] = self._spare.execute("select pg_backend_pid()")
        else:
            batch_ids = [land(warehouse, _QUEUE, messages, run) for messages in batches]
        self.batches = dict(zip(batch_ids, batches, strict=True))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._thread:
            if landing := self.start_landing():
                landing.result()

    def messages(self) -> list[Landed]:
        return [one for id_, batch in self.batches.items() for one in enumerate(batch, arrival_of(id_, 0))]

    def start_landing(self) -> Future[None] | None:
        """Unless it has started. None if they landed at once."""
        if self._spare and not self._landing:
            self._landing = self._thread.submit(self._land, replace(self._warehouse, connection=self._spare))
        return self._landing

    def wait_until_landed(self) -> None:
        """For a transaction that holds locks. Raises LandingBlockedError."""
        if landing := self.start_landing():
            while not wait([landing], _PATIENCE_SECONDS).done:
                if self._warehouse.execute(_IS_BLOCKED, backend=self._spare_backend).rowcount:
                    raise LandingBlockedError
            landing.result()

    def _land(self, spare: Warehouse) -> None:
        for batch_id, messages in self.batches.items():
            land(spare, _QUEUE, messages, self._run, batch_id)


def groups_of(batches: Iterable[Sequence[bytes]]) -> Iterator[tuple[list[Sequence[bytes]], bool]]:
    """The batches to stage together, and whether more of a backlog follows. Only a full batch waits for the next.

    If reading that fails, the waiting ones are given before the error.
    """
    group, count, size = list[Sequence[bytes]](), 0, 0
    try:
        for messages in batches:
            its_size = sum(map(len, messages))
            if group and (count + len(messages) > AT_HAND_MESSAGES or size + its_size > AT_HAND_BYTES):
                yield group, True
                group, count, size = [], 0, 0
            group, count, size = [*group, messages], count + len(messages), size + its_size
            if len(messages) < BatchLimits.messages and its_size < BatchLimits.bytes:
                yield group, False
                group, count, size = [], 0, 0
    except KdscdcError:
        if group:
            yield group, False
        raise
    if group:
        yield group, False
