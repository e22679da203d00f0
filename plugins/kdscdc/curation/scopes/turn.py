"""Which changed keys one transaction applies to a target."""

from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass

from more_itertools import chunked

from kdscdc.changes import sets
from kdscdc.changes.changed_keys import Change, ChangedKeys
from kdscdc.curation.store.tables import CuratedTable
from kdscdc.db.bound_rows import CHUNK_ROWS

MOST_OTHER_KEYS = 200_000
"""How much of its other pending sets a target takes at a time, besides its own run's."""
_SETS_A_TURN = 4


@dataclass(frozen=True)
class Turn:
    """One transaction's part of a run's changed keys. Its methods take the pending sets, with their sizes."""

    changed: ChangedKeys
    own: Sequence[int]
    takes_more: bool
    """Whether it also takes other runs' sets, and deferred scopes."""

    def applied(self, pending: Mapping[int, int]) -> list[int]:
        applied, room = list(self.own), MOST_OTHER_KEYS if self.takes_more else 0
        for set_id in sorted(pending.keys() - set(self.changed.set_ids)):
            if room > 0:
                applied.append(set_id)
                room -= pending[set_id]
        return applied

    def repairs(self, pending: Mapping[int, int]) -> bool:
        """A run whose sets were applied before is here to repair."""
        return not pending.keys() >= set(self.own)

    def with_all(self, pending: Mapping[int, int]) -> "Turn":
        """The turn that takes all of the run's sets, and all other pending ones."""
        return Turn(self.changed, sorted({*self.changed.set_ids, *pending}), takes_more=False)

    def changes(self, table: CuratedTable, pending: Mapping[int, int]) -> Generator[Change, None, None]:
        in_xcom = self.changed.changes
        yield from in_xcom if in_xcom and self.repairs(pending) else ()
        # A pending set is read even if the XCom has its keys: after a restore, its id may stand for other keys.
        to_read = [each for each in self.applied(pending) if in_xcom is None or each in pending]
        few = all(each in pending for each in to_read) and sum(pending[each] for each in to_read) <= CHUNK_ROWS
        yield from sets.read_changes(table.connection, to_read, table.target.changing_inputs, few=few)


def turns_of(changed: ChangedKeys, takes_more: bool) -> list[Turn]:
    """Many keys, such as a replay's, go in several turns, which free the target's lock between them."""
    parts = list(chunked(changed.set_ids, _SETS_A_TURN if changed.changes is None else None)) or [[]]
    return [Turn(changed, own, takes_more and not number) for number, own in enumerate(parts)]
