"""What has happened to a table between two readings of its facts, and may have changed rows without an event.

Any other value of a fact counts, but for those that are known to be harmless: a label or a column that is only new, a
new partition that has no row from before it became one, and a truncate that came through the stream.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from kdscdc.db.connection import Connection
from kdscdc.declarations.tables import Table
from kdscdc.source.checking.facts import ColumnFacts, Facts, Part, arrival_of, may_have_older_rows
from kdscdc.source.checking.findings import DEBEZIUM_SLOT, chosen_name
from kdscdc.source.scanning.scanned_tables import SourceTableName

GONE = "it was dropped or renamed"
CLOCK_BEHIND = "its clock is behind the old server's last change, so set it right, or wait until it has passed that"
"""Until then an old row outranks a new change and a read alike. So no comparison clears it."""
CLOCK_WAS_BEHIND = "its clock was behind"
"""What takes the place of that. As a new finding, it starts another repair."""
REWRITTEN = "it was rewritten or truncated"
"""The only change that a later event can turn out to cover."""
UNREAD = "it is newly declared, and its earlier rows were not read"
WRITTEN = "it is not streamed, and has changed"


@dataclass(frozen=True)
class TableSince:
    """One table, from the facts that were kept to those of now."""

    source: Connection
    table: Table
    found: SourceTableName
    kept: Facts
    now: Facts

    def silent_changes(self, publication: str | None, slot: str | None, truncate_came: Callable[[], bool]) -> list[str]:
        """Each silent change, as a clause. `truncate_came` tells whether the stream brought a truncate meanwhile."""
        kept, now = self.kept, self.now
        if _differ(kept.server, now.server):
            return ["the source is another server"]
        if kept.oid != now.oid:
            return ["another table took its name"]
        failover = ["the source failed over or was restored"] if _differ(kept.timeline, now.timeline) else []
        return [
            *(failover or self._of_slot(slot)),
            *self._of_names(),
            *self._of_publications(publication),
            *self._of_columns(),
            *self._of_partitions(),
            *self._of_files(truncate_came),
        ]

    def _of_names(self) -> Iterator[str]:
        if _differ(self.kept.name, self.now.name):
            yield "it was renamed"
        if self.kept.usurpers != self.now.usurpers:
            yield "another table took its former name"

    def _of_slot(self, declared: str | None) -> Iterator[str]:
        if self.kept.slots is None or self.now.slots is None:
            return
        name = chosen_name(declared, self.kept.slots or self.now.slots, DEBEZIUM_SLOT)
        kept, now = self.kept.slots.get(name), self.now.slots.get(name)
        if bool(kept) != bool(now):
            yield f"slot {name} kept no changes for a time"
        elif kept and now and kept.counted_since == now.counted_since and now.decoded_bytes < kept.decoded_bytes:
            yield f"slot {name} was made again"

    def _of_publications(self, declared: str | None) -> Iterator[str]:
        kept, now = self.kept.publications, self.now.publications
        # With none declared, any that had the table may be the connector's.
        for name in [declared] if declared else kept or now:
            if name not in now and name in kept:
                yield f"it left publication {name}"
            elif name in now and name not in kept:
                yield f"it was not in publication {name} for a time"
            elif kept.get(name) != now.get(name):
                yield f"publication {name}, or its place in it, was altered"

    def _of_columns(self) -> Iterator[str]:
        for name in self.table.columns:
            kept, now = self._column(self.kept, name), self._column(self.now, name)
            if not kept:
                continue
            if not now:
                yield f"column {name} was dropped or renamed"
            elif kept.number != now.number:
                yield f"another column took the name {name}"
            elif kept.type != now.type:
                yield f"column {name} got another type"
            elif not kept.labels.items() <= now.labels.items():
                yield f"a label of column {name} was renamed"

    def _column(self, facts: Facts, declared: str) -> ColumnFacts | None:
        names = self.table.source_names_of(declared)
        return next((facts.columns[name] for name in names if name in facts.columns), None)

    def _of_partitions(self) -> Iterator[str]:
        kept, now = self.kept.parts, self.now.parts
        for oid, part in kept.items():
            if oid not in now:
                yield f"partition {part.name} was dropped or detached"
            elif _link(part) != _link(now[oid]):
                yield f"partition {part.name} was detached for a time"
        for oid, part in now.items():
            is_attached = oid not in kept and not part.was_made_in_place
            if is_attached and part.link and may_have_older_rows(self.source, self.found, part.link, oid):
                yield f"partition {part.name} was attached with rows"

    def _of_files(self, truncate_came: Callable[[], bool]) -> Iterator[str]:
        kept, now = self.kept.parts, self.now.parts
        rewritten = {
            oid: part
            for oid, part in now.items()
            if (part.file != kept[oid].file if oid in kept else part.was_rewritten_in_place)
        }
        if not rewritten:
            return
        commands = [part.filed for part in rewritten.values()]
        are_all = all(oid in rewritten for oid in kept.keys() & now.keys() if kept[oid].file)
        if not (are_all and len({each.xid for each in commands}) == 1):
            yield from (f"partition {part.name} was rewritten or truncated" for part in rewritten.values())
        elif may_have_older_rows(self.source, self.found, max(commands)) or not truncate_came():
            yield REWRITTEN


def silent_changes_of_newcomer(source: Connection, found: SourceTableName) -> list[str]:
    """The silent changes of a table in a customer's schema that was not there at the last look."""
    arrival = arrival_of(source, found)
    return ["it came with rows"] if arrival and may_have_older_rows(source, found, arrival) else []


def is_unwritten(kept: Facts, now: Facts) -> bool:
    """Whether a table that is not streamed surely has the rows that it had."""
    fields = ("server", "timeline", "oid", "parts", "columns", "writes")
    return now.writes is not None and all(getattr(kept, each) == getattr(now, each) for each in fields)


def is_same_table(kept: Facts, now: Facts) -> bool:
    """Whether it is surely the same table of the same server."""
    return bool(kept.server) and (kept.server, kept.timeline, kept.oid) == (now.server, now.timeline, now.oid)


def has_shed_partitions(kept: Facts, now: Facts) -> bool:
    """Whether it is the same table, and has lost a partition or a partition's rows."""
    files = {oid: part.file for oid, part in now.parts.items()}
    return is_same_table(kept, now) and any(
        part.parent and files.get(oid) != part.file for oid, part in kept.parts.items()
    )


def _link(part: Part) -> tuple[int | None, str | None]:
    return part.parent, part.link.xid if part.link else None


def _differ(kept: object, now: object) -> bool:
    """Whether both are known, and are not the same."""
    return bool(kept and now and kept != now)
