"""What a staged row becomes after an event. The result does not depend on the order of events with positions."""

from typing import Any

import msgspec

from kdscdc.debezium.encoding import Gap
from kdscdc.debezium.position import Position, is_newer, is_partial, token_of, with_partial
from kdscdc.debezium.reader import Event, Key

FILL = "f"
"""The op of an event that brings a create the values which it inherits from its former key."""
NO_POSITION = b""
"""In `cells`: the value is known, but came with no position."""


class Row(msgspec.Struct, gc=False):
    """A row's bookkeeping as staging holds it, and the values that this batch gives it."""

    key: Key
    ctid: str | None = None
    state: str = "deleted"
    """live, deleted, hidden (its newest event is quarantined) or erased."""
    position: Position | None = None
    """Of the newest event that is not a delete. The relation has the same."""
    delete_position: Position | None = None
    arrival: int = -1
    cells: dict[int, Position | None] = {}
    """The columns whose value is not from `position`: where it is from, or None if there is no value yet."""
    values: list[Any] | None = None
    """Gap.UNCHANGED keeps what is stored. None keeps everything."""
    newest: Event | None = None
    """The event of this batch that `position` is from."""
    changed: bool = False

    @property
    def missing(self) -> bool:
        return any(cell is None or (cell != NO_POSITION and is_partial(cell)) for cell in self.cells.values())


def apply(row: Row, event: Event, width: int) -> bool:
    """Fold one event into the row. Returns whether it is now the row's newest."""
    if not event.values:
        return _delete(row, event, width)
    position = event.position
    later = event.arrival > row.arrival
    if event.op == FILL:
        newer = False
    elif position is None:
        newer = later or (row.state == "hidden" and event.arrival == row.arrival and not event.refusal)
    elif row.position is None:
        newer = later or row.delete_position is not None
    else:
        newer = is_newer(position, row.position)
    if not newer:
        if row.cells:
            _fill(row, event, width)
        return False

    if position is None:
        present = True
    elif row.delete_position is None:
        present = later or row.state != "deleted"
    else:
        present = is_newer(position, row.delete_position)
    if event.gaps:
        _take_with_gaps(row, event, width)
    else:
        row.values, row.cells = event.values, {}
    row.position = position or row.position
    row.state = "deleted" if not present else "hidden" if event.refusal else "live"
    row.newest, row.changed = event, True
    if later:
        row.arrival = event.arrival
    if row.cells:
        _forget_earlier_life(row, width)
    return present


def _take_with_gaps(row: Row, event: Event, width: int) -> None:
    values = list(row.values or [Gap.UNCHANGED] * width)
    has_values = row.position is not None or row.state != "deleted"
    stored = None if not has_values else with_partial(row.position, False) if row.position else NO_POSITION
    cells = {}
    for index, value in enumerate(event.values):
        if value is Gap.UNCHANGED:
            cells[index] = row.cells.get(index, stored)
        elif value is Gap.UNKNOWN:
            values[index], cells[index] = None, event.position and with_partial(event.position, True)
        else:
            values[index] = value
    row.values, row.cells = values, cells


def _fill(row: Row, event: Event, width: int) -> None:
    """An event that lost may still hold the newest available value of a column."""
    if _before_this_life(row, event.position):
        return
    for index, cell in list(row.cells.items()):
        value = event.values[index]
        if value is Gap.UNCHANGED:
            continue
        unknown = value is Gap.UNKNOWN
        offered = with_partial(event.position, unknown) if event.position else None if unknown else NO_POSITION
        if cell is None:
            better = offered is not None
        elif cell and offered:
            better = is_newer(offered, cell) or (event.op == FILL and token_of(offered) == token_of(cell))
        else:
            # With no positions to compare, only the row's own newest event knows better.
            better = offered == NO_POSITION and event.arrival == row.arrival
        if better:
            _set(row, index, None if unknown else value, offered, width)
            if offered == row.position and event.op != FILL and not unknown:
                del row.cells[index]


def _delete(row: Row, event: Event, width: int) -> bool:
    position = event.position
    later = event.arrival > row.arrival
    if position is None:
        removes = later
    elif row.delete_position and not is_newer(position, row.delete_position):
        return False
    else:
        removes = is_newer(position, row.position) if row.position else later or row.state == "deleted"
    if position or removes:
        row.delete_position, row.changed = position or row.delete_position, True
    if removes:
        row.state, row.arrival = "deleted", max(row.arrival, event.arrival)
    _forget_earlier_life(row, width)
    return removes


def _before_this_life(row: Row, position: Position | None) -> bool:
    return bool(row.state != "deleted" and position and row.delete_position and is_newer(row.delete_position, position))


def _forget_earlier_life(row: Row, width: int) -> None:
    for index, cell in list(row.cells.items()):
        if _before_this_life(row, cell):
            _set(row, index, None, None, width)


def _set(row: Row, index: int, value: Any, cell: Position | None, width: int) -> None:
    # The list may be an event's own, which history still needs.
    row.values = list(row.values or [Gap.UNCHANGED] * width)
    row.values[index], row.cells[index], row.changed = value, cell, True
