"""Staging messages under the pipeline's lock: those that have landed, and those that are at hand."""

from collections.abc import Callable, Sequence

import psycopg

from kdscdc.db.connection import CONFLICTS, retry_conflicts
from kdscdc.db.garbage import collector_paused
from kdscdc.db.runs import Run
from kdscdc.db.warehouse import Warehouse
from kdscdc.intake.at_hand import AtHand, LandingBlockedError
from kdscdc.intake.batches import any_is_staged
from kdscdc.intake.landing import Landed, read_landed
from kdscdc.staging.apply import Pass
from kdscdc.staging.transaction import Transaction
from kdscdc.staging.unstorable import is_caused_by_a_row


def stage_batches(warehouse: Warehouse, batch_ids: Sequence[int], run: Run, why: Pass = Pass.FIRST) -> int:
    """Stage those of the batches that are not staged yet, or in a replay all of them. Returns the message count."""

    def read() -> list[Landed]:
        batches = warehouse.execute(
            "select id from cdc.batches where id = any(%(ids)s) and (staged_at is null or %(again)s) order by id",
            ids=list(batch_ids),
            again=why is not Pass.FIRST,
        )
        return [one for (batch_id,) in batches.fetchall() for one in read_landed(warehouse.connection, batch_id)]

    return stage_messages(warehouse, read, run, why)


@retry_conflicts
def stage_messages(warehouse: Warehouse, read: Callable[[], list[Landed]], run: Run, why: Pass) -> int:
    """Apply the messages that `read` gives under the pipeline's lock, in landing order. Returns how many."""

    def attempt(carefully: bool) -> int:
        with collector_paused(), warehouse.pipeline_transaction():
            if landed := read():
                Transaction(warehouse, landed, run, why).stage(carefully)
        return len(landed)

    try:
        return attempt(carefully=False)
    except psycopg.Error as error:
        if not is_caused_by_a_row(error):
            raise
    return attempt(carefully=True)


def stage_at_hand(warehouse: Warehouse, at_hand: AtHand, run: Run) -> bool:
    """They land before anything of theirs is committed. False leaves them for `stage_batches`."""
    try:
        with collector_paused(), warehouse.pipeline_transaction():
            if any_is_staged(warehouse.connection, list(at_hand.batches)):
                return False
            Transaction(warehouse, at_hand.messages(), run, at_hand=at_hand).stage()
    except (LandingBlockedError, *CONFLICTS):
        return False
    except psycopg.Error as error:
        if not is_caused_by_a_row(error):
            raise
        return False
    return True
