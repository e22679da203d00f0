"""Taking excluded columns out of messages."""

import functools

from kdscdc.events.places import Origin
from kdscdc.events.refusals import RefusedError
from kdscdc.formats.excluded import Excluded, withheld
from kdscdc.formats.pgoutput.messages import Description, first_line, read_description, without_columns


class PgoutputStripper:
    """Strips the messages of one pipeline."""

    def __init__(self, excluded: Excluded) -> None:
        self._excluded = excluded
        self._described = functools.lru_cache(4096)(self._describe)

    def strip(self, message: bytes) -> bytes:
        """The message without excluded columns. If they cannot be taken out, a note of its size and digest."""
        try:
            description, names = self._described(first_line(message))
            return without_columns(message, description, names) if names else message
        except RefusedError as refusal:
            return withheld(message, refusal.detail)

    def _describe(self, line: bytes) -> tuple[Description, set[str]]:
        table = read_description(line)
        names = self._excluded.of(Origin(table.db, table.table, table.schema, "postgresql"))
        return table, table.columns.keys() & names
