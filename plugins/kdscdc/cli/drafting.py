"""What `kdscdc init --source` prints: first the choices that need a person, and little else."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated

import typer

from kdscdc.cli.terminal import say
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.inspection.health.problem import EXAMPLES
from kdscdc.local.drafted_files import source_folder
from kdscdc.source.drafting.draft import Draft
from kdscdc.source.drafting.draft_tables import Choice, DraftTable, Note
from kdscdc.source.drafting.draft_views import DraftView

Tenant = Annotated[
    str | None, typer.Option(metavar="TABLE.COLUMN", help="With --source: a column that names the tenant.")
]
DraftedTables = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME", help="With --source: only this table, or a pattern like 'sales.*'. Repeat it for more."
    ),
]


def report_draft(draft: Draft, pipeline: Pipeline) -> None:
    """`pipeline` is the draft as it was written and read back."""
    if choices := [*_choices(draft), *_unwritten_targets(pipeline)]:
        say("Check these first:", "bold")
        for choice in choices:
            say(f"- {choice}", "yellow")
        say("")
    for line in _left_out(draft):
        say(line)
    views = f" Wrote {len(draft.views)} views to include/sql/{draft.name}/." if draft.views else ""
    say(
        f"Declared {len(draft.tables)} tables in include/pipelines/{draft.name}.yaml, whose comments give every "
        f"choice and its reason.{views}"
    )


def report_next_steps(draft: Draft, directory: Path) -> None:
    if draft.is_slot and not draft.setup.is_log_bounded:
        say(
            "Set max_slot_wal_keep_size at the source. Without it, the slot fills the disk while Airflow is stopped.",
            "yellow",
        )
    last = "run `kdscdc check`" if draft.views else f"write a SELECT in include/sql/{draft.name}/"
    steps = [f"have the source's owner run {source_folder(draft.name)}/source.sql"]
    if not draft.is_slot:
        steps.append("start Debezium with the properties beside it")
    steps.append(f"give Airflow the connection {draft.name}_source as the role {draft.setup.name}")
    say(f"Next, in {directory}: {', '.join(steps)}, and {last}.")


def _choices(draft: Draft) -> Iterator[str]:
    if not any(each.route for each in draft.tables):
        yield "No table has a tenant. If rows belong to tenants, start again with --tenant TABLE.COLUMN."
    yield from noted_choices([*draft.tables, *draft.views])
    if draft.zone.doubt:
        yield draft.zone.doubt


def noted_choices(drafts: Sequence[DraftTable | DraftView]) -> Iterator[str]:
    """A line for each kind of choice, however many tables it concerns."""
    noted = [(each.name, note) for each in drafts for note in each.notes]
    for choice in Choice:
        if names := [each for name, note in noted if note.choice is choice for each in _concerned(name, note)]:
            yield choice.value.format(some_of(names))


def _concerned(table: str, note: Note) -> list[str]:
    return [f"{table}.{column}" for column in note.columns] or [table]


def _unwritten_targets(pipeline: Pipeline) -> Iterator[str]:
    if mixing := [name for name, target in pipeline.targets.items() if target.mixings]:
        yield (
            f"These views mix tenants, and are not written until you choose: {some_of(mixing)}. "
            "`kdscdc check` says what to add, or put `across_tenants: true` in NAME.yaml."
        )
    if pipeline.stopped:
        yield f"These views need an edit, which `kdscdc check` names: {some_of(list(pipeline.stopped))}."


def _left_out(draft: Draft) -> Iterator[str]:
    kinds = {"tables": draft.left_out_tables, "views": draft.left_out_views, "columns": draft.left_out_columns}
    for kind, reasons in kinds.items():
        yield from left_out_lines(kind, reasons)
    if draft.other_views:
        yield f"--view takes views as targets, such as {some_of(draft.other_views)}."


def left_out_lines(kind: str, reasons: Mapping[str, str]) -> Iterator[str]:
    yield from (f"Left out {thing}: {why}." for thing, why in list(reasons.items())[:EXAMPLES])
    if more := list(reasons)[EXAMPLES:]:
        yield f"Also left out these {kind}: {some_of(more)}."


def some_of(names: Sequence[str]) -> str:
    more = len(names) - EXAMPLES
    return ", ".join(names[:EXAMPLES]) + (f" and {more:,} more" if more > 0 else "")
