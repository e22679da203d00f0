"""What the commands that read the source's rows share."""

from typing import Annotated

import typer

from kdscdc.cli.terminal import say, track
from kdscdc.db.warehouse import Warehouse
from kdscdc.inspection import unresolved
from kdscdc.inspection.source_comparison import compare, describe, warehouse_time
from kdscdc.inspection.source_pairs import SourceChoice, pair_tables
from kdscdc.inspection.tenants import require_known
from kdscdc.repair.source_watch import Watch
from kdscdc.source.connection import open_source

Tables = Annotated[
    list[str] | None,
    typer.Option("--table", help="Only this table of the source, by its declared name. Repeat it for more."),
]
Rate = Annotated[
    int | None,
    typer.Option(
        min=1,
        metavar="ROWS",
        help="The most rows a second to read at the source. By default the pipeline's source_rate.",
    ),
]
Grace = Annotated[
    float | None,
    typer.Option(
        min=0,
        metavar="SECONDS",
        help="How long a change may be on its way. By default a minute, plus the time between two live runs.",
    ),
]
SourceDatabase = Annotated[
    str | None, typer.Option(help="The source's name in the warehouse, if that could be one of several.")
]


def report_differences(warehouse: Warehouse, source: str, choice: SourceChoice, grace: float | None) -> bool:
    """Print what of the source is not staged or has no tenant, and return whether anything is."""
    started = warehouse_time(warehouse)
    with open_source(source) as connection:
        pairing = pair_tables(warehouse, connection, choice, track)
        pairing.located.require_known(warehouse)
        watch = Watch(warehouse, connection, pairing)
        found = compare(warehouse, pairing.pairs, grace)
        if not choice.tenants:
            watch.record_comparison(found)
    for comparison in found:
        if comparison.differing:
            say(describe(comparison))
    if rows := sum(each.differing for each in found):
        say(f"{rows} rows differ from the source. `kdscdc snapshot` repairs them, or names those that do not fit.")
    else:
        # Only now, since the source may have a tenant that the warehouse has never seen.
        require_known([warehouse], choice.tenants)
        say(f"Staging equals the source, in {len(found)} tables of {pairing.located.log}.")
    tables = [each.table.name for each in pairing.pairs]
    if waiting := unresolved.count_since(warehouse, started, tables, choice.tenants):
        say(
            f"The targets differ from the source by {waiting} rows that still have no tenant. `kdscdc status` says why."
        )
    return bool(rows or waiting)
