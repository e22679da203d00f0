"""kdscdc tenants."""

from pathlib import Path
from typing import Annotated

import typer

from kdscdc import flow
from kdscdc.cli.options import OnePipeline, Yes, one_pipeline, warehouse
from kdscdc.cli.processing import show_outcome
from kdscdc.cli.terminal import confirm, progress_bar, say, show
from kdscdc.db.connection import Connection
from kdscdc.db.runs import Run
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.errors import KdscdcError
from kdscdc.operations.tenants import curated_rows_of
from kdscdc.routing import mappings
from kdscdc.routing.mapping_file import read_mapping_file

app = typer.Typer(name="tenants", help="The tenant mapping.")


def _apply(connection: Connection, pipeline: Pipeline) -> None:
    with progress_bar() as bar:
        bar.add_task("Routing and curating", total=None)
        outcome = flow.finish(connection, pipeline, Run())
    show_outcome(outcome)


@app.command("import")
def import_file(
    file: Annotated[Path, typer.Argument(help="CSV with store_guid, company_id, timezone and day_starts_at.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would change, and change nothing.")] = False,
    pipeline: OnePipeline = None,
) -> None:
    """Add or update the stores of a file, and leave the others."""
    chosen = one_pipeline(pipeline)
    with warehouse() as connection:
        done = mappings.import_mappings(connection, chosen, read_mapping_file(connection, chosen, file), dry_run)
        if dry_run:
            for change, stores in (("Would add", done.added), ("Would update", done.updated)):
                for store in stores:
                    say(f"{change} {store}")
        summary = f"{len(done.added)} added, {len(done.updated)} updated, {len(done.unchanged)} unchanged"
        say(f"Stores: {summary}.{' This was a dry run.' if dry_run else ''}")
        if not dry_run:
            _apply(connection, chosen)


@app.command("list")
def list_stores(pipeline: OnePipeline = None) -> None:
    """List the mappings."""
    chosen = one_pipeline(pipeline)
    with warehouse() as connection:
        ambiguous = mappings.ambiguous_stores(connection, chosen)
        rows = [
            (
                *vars(each).values(),
                "inactive" if not active else "ambiguous" if each.store_guid in ambiguous else "active",
            )
            for each, active in mappings.list_mappings(connection, chosen)
        ]
    show(("Store", "Company", "Time zone", "Day starts at", "State"), rows)


@app.command()
def deactivate(
    store: str,
    company: Annotated[str | None, typer.Option(help="Only the mapping to this company.")] = None,
    pipeline: OnePipeline = None,
    yes: Yes = False,
) -> None:
    """Deactivate a store's mapping. Its rows leave the targets, and come back if it is imported again."""
    chosen = one_pipeline(pipeline)
    with warehouse() as connection:
        active = [each for each, is_active in mappings.list_mappings(connection, chosen) if is_active]
        store = mappings.canonical_store(chosen, store)
        companies = [each.company_id for each in active if each.store_guid == store]
        if not (count := sum(company in (None, each) for each in companies)):
            raise KdscdcError(f"Store {store} has no such active mapping. See `kdscdc tenants list`.")
        rows = curated_rows_of(connection, chosen, store)
        confirm(
            f"This deactivates {count} of the {len(companies)} mappings of {store}, and removes {rows} curated rows.",
            yes,
        )
        mappings.deactivate(connection, chosen, store, company)
        _apply(connection, chosen)
    say("Deactivated.")
