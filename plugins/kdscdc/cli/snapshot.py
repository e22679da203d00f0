"""kdscdc snapshot."""

from collections.abc import Sequence
from typing import Annotated

import typer

from kdscdc.cli.comparing import Grace, Rate, SourceDatabase, Tables
from kdscdc.cli.ingest import show_report
from kdscdc.cli.options import OnePipeline, Source, Yes, connected, one_warehouse
from kdscdc.cli.refresh import Tenants
from kdscdc.cli.terminal import confirm, say, show, track
from kdscdc.db.connection import Connection
from kdscdc.db.runs import Run
from kdscdc.db.warehouse import Warehouse
from kdscdc.errors import KdscdcError
from kdscdc.inspection.source_comparison import describe
from kdscdc.inspection.source_pairs import SourceChoice
from kdscdc.inspection.tenants import require_known
from kdscdc.repair import snapshot as snapshotting
from kdscdc.source.connection import open_source

Wait = Annotated[float, typer.Option(min=0, metavar="SECONDS", help="How long to wait for open transactions.")]


def snapshot(
    source: Source = None,
    table: Tables = None,
    tenant: Tenants = None,
    rate: Rate = None,
    wait: Wait = snapshotting.WAIT_SECONDS,
    grace: Grace = None,
    source_database: SourceDatabase = None,
    pipeline: OnePipeline = None,
    yes: Yes = False,
) -> None:
    if not source:
        raise KdscdcError("Give the source database: --source postgresql://user@host/database.")
    choice = SourceChoice(table or (), tenant or (), source_database, rate)
    run = Run()
    with one_warehouse(pipeline) as warehouse, connected() as spare:
        with open_source(source) as connection:
            done = read_source(warehouse, connection, spare, choice, run, yes, wait=wait, grace=grace)
        apply_read(warehouse, spare, choice, run, done)
    say("What was read equals the source.")


def read_source(
    warehouse: Warehouse,
    source: Connection,
    spare: Connection,
    choice: SourceChoice,
    run: Run,
    yes: bool,
    *,
    wait: float = snapshotting.WAIT_SECONDS,
    grace: float | None = None,
) -> snapshotting.Snapshotted:
    """Make staging equal the source, and print what that took."""

    def ask(reasons: Sequence[str]) -> None:
        confirm("\n".join(["This may not be the right source.", *reasons]), yes)

    done = snapshotting.snapshot(
        warehouse, source, choice, run, ask, wait=wait, grace=grace, track=track, spare=[spare]
    )
    require_known([warehouse], choice.tenants)
    show(
        ("Table", "Source database", "Written", "Removed"),
        ((each.table.name, each.source_database, done.written[each], done.removed[each]) for each in done.comparisons),
    )
    return done


def apply_read(
    warehouse: Warehouse, spare: Connection, choice: SourceChoice, run: Run, done: snapshotting.Snapshotted
) -> None:
    """Bring the targets up to what was read. Raises if one fails, or if a row still differs."""
    show_report(snapshotting.update_targets(warehouse, choice, done, run, track, [spare]))
    if left := [describe(each) for each in done.comparisons.values() if each.differing]:
        remedy = "Where a row is hidden, `kdscdc check --source` shows which declaration it does not fit."
        raise KdscdcError("\n".join(["Not every row could be repaired.", *left, remedy]))
