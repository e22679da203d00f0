"""kdscdc erase."""

from typing import Annotated

import typer

from kdscdc import flow
from kdscdc.cli.ingest import show_report
from kdscdc.cli.options import AnyPipeline, Yes, connected, usable_project
from kdscdc.cli.terminal import confirm, say
from kdscdc.curation.store.registry import left_behind
from kdscdc.db.runs import Run
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.keys import parse_key
from kdscdc.errors import KdscdcError
from kdscdc.publishing.destinations import unreached_copies
from kdscdc.repair import erase as erasure


def erase(
    table: Annotated[str, typer.Argument(help="The table, by its declared name.")],
    key: Annotated[str, typer.Argument(help="The row's key. A composite one has commas between its parts.")],
    source_database: Annotated[
        str | None, typer.Option(help="Needed if several source databases have this key.")
    ] = None,
    pipeline: AnyPipeline = None,
    yes: Yes = False,
) -> None:
    project = usable_project(pipeline)
    if project.unreadable:
        raise KdscdcError("Choose a pipeline with --pipeline: one that cannot be read may have this table too.")
    pipelines = project.pipelines
    owners = [each for each in pipelines if table in each.tables]
    if len(owners) != 1:
        tables = ", ".join(name for each in pipelines for name in each.tables)
        raise KdscdcError("Choose a pipeline with --pipeline." if owners else f"There is no table {table}: {tables}.")
    declared, run = owners[0].tables[table], Run()
    if declared.is_bag:
        raise KdscdcError(
            f"Table {table} has no key, so no row of it can be erased. Delete the row at the source, and its content "
            "goes when retention ends. Or put the columns that must never be stored in `excluded_columns`."
        )
    wanted = parse_key(declared, key)
    with connected() as connection:
        warehouse = Warehouse(connection, owners[0])
        flow.upsert_relations(warehouse, run)
        found = erasure.find(warehouse, declared, wanted, source_database)
        confirm(f"This erases {table} {key} for good: {found}", yes)
        erasure.erase(warehouse, found, run)
        try:
            show_report(flow.finish(warehouse, run))
        finally:
            # A broken target must not keep the row in the others' statistics.
            erasure.remove_traces(warehouse, [table])
        if copies := unreached_copies(warehouse):
            raise KdscdcError(
                f"The row is erased, but may remain where nothing is published any more: {'; '.join(copies)}. "
                "Drop that, or delete the row there yourself."
            )
        if waiting := left_behind(warehouse, table):
            raise KdscdcError(
                f"The row is erased, but may remain in these targets, which do not run: {', '.join(waiting)}. "
                "It leaves each once that runs again, or is dropped. `kdscdc status` says how."
            )
    say("Erased.")
