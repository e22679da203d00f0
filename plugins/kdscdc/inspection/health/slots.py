"""Problems of the replication slot that a pipeline reads."""

from collections.abc import Iterator

from kdscdc.db.warehouse import Warehouse
from kdscdc.inspection.commands import ASK, command
from kdscdc.inspection.health.problem import Problem
from kdscdc.intake.slot_states import SlotState
from kdscdc.source.slots import describe_loss
from kdscdc.staging.evidence.watched_tables import watched_tables

MOST_HELD_BYTES = 4 * 2**30
"""What a slot may hold where the source sets no limit. Under a limit, it may hold half of that."""


def problems(warehouse: Warehouse, slot: SlotState) -> Iterator[Problem]:
    pipeline = warehouse.pipeline
    if slot.condition == "gone" and slot.position is None:
        check = command("check", source=ASK, pipeline=pipeline.name)
        yield Problem(True, describe_loss(slot.name, slot.condition), f"Run {check}, which shows how to make it.")
    elif slot.condition != "usable":
        remedy = f"{_take_a_snapshot(warehouse)}. That makes a new slot, and mends the rows."
        yield Problem(True, describe_loss(slot.name, slot.condition), remedy)
    elif skip := unmended_skip(warehouse, slot, unless_suspect=True):
        yield skip
    if (slot.held_bytes or 0) > (MOST_HELD_BYTES if slot.limit_bytes is None else slot.limit_bytes / 2):
        danger = "That fills the source's disk." if slot.limit_bytes is None else "Beyond that, the slot is lost."
        yield Problem(
            True,
            f"{slot.holding} {danger}",
            f"See that {pipeline.live_dag_id} runs, and end any transaction that has long been open at the source.",
        )


def unmended_skip(warehouse: Warehouse, slot: SlotState, *, unless_suspect: bool = False) -> Problem | None:
    """The problem, if a table has not been compared since the slot skipped. A suspect table has one of its own too."""
    if not slot.skipped_at:
        return None
    watched = watched_tables(warehouse).values()
    if watched and not any(
        slot.has_skipped_since(each.facts) and not (unless_suspect and each.changes) for each in watched
    ):
        return None
    text = f"Changes have passed slot {slot.name} unread: someone else read it, or it was made again."
    return Problem(True, text, f"See that nothing else reads it. {_take_a_snapshot(warehouse)}, to mend the rows.")


def _take_a_snapshot(warehouse: Warehouse) -> str:
    pipeline = warehouse.pipeline
    ways = f"Trigger {pipeline.dag_prefix}_reconcile, or run" if pipeline.file.source_connection else "Run"
    return f"{ways} {command('snapshot', source=ASK, pipeline=pipeline.name)}, which asks for the source's URL"
