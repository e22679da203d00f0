"""Which columns to take out of a message, and what stands for a message from which they cannot be taken."""

import contextlib
import hashlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import msgspec

from kdscdc.events.places import Origin, Places
from kdscdc.events.refusals import RefusedError
from kdscdc.events.shapes import Shape

WITHHELD = b'{"kdscdc_withheld":'


@dataclass(frozen=True)
class Excluded:
    """A pipeline's excluded columns."""

    shapes: Sequence[Shape]
    ignored_tables: Sequence[str]
    columns: Mapping[str, Collection[str]]
    """By declared table."""

    @property
    def of_any_table(self) -> set[str]:
        return {name for names in self.columns.values() for name in names}

    def of(self, origin: Origin) -> set[str]:
        """The columns to strip. An undeclared table may be a partition or a new name of any declared one."""
        # The message may be from before a rename, whichever table has the name now.
        formers = [shape for shape in self.shapes if any(map(origin.has, shape.former_sources))]
        of_formers = {name for shape in formers for name in self.columns.get(shape.name, ())}
        with contextlib.suppress(RefusedError):
            if place := Places(self.shapes, {}, self.ignored_tables, {}).find(origin):
                kept = {name for column in place.shape.columns for name in place.shape.names_of(column)}
                return set(self.columns.get(place.shape.name, ())) | (of_formers - kept)
        namesakes = [shape for shape in self.shapes if shape.was_ever_named(origin.table)]
        declared = {name for shape in namesakes for column in shape.columns for name in shape.names_of(column)}
        own = {name for shape in namesakes for name in self.columns.get(shape.name, ())}
        return (self.of_any_table - declared) | own


def withheld(message: bytes, cause: str) -> bytes:
    """A note of the message's size and digest, which lands in its place."""
    note = {"bytes": len(message), "sha256": hashlib.sha256(message).hexdigest(), "cause": cause}
    return WITHHELD + msgspec.json.encode(note) + b"}"
