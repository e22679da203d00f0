"""kdscdc trace."""

from typing import Annotated

import typer

from kdscdc.cli.options import AnyPipeline, Json, chosen_warehouses
from kdscdc.cli.terminal import print_json, say, show
from kdscdc.errors import KdscdcError
from kdscdc.inspection.trace import Story
from kdscdc.inspection.trace.answers import answer, not_staged
from kdscdc.inspection.trace.verdicts import Verdict


def trace(
    key: Annotated[str, typer.Argument(metavar="KEY", help="Any table's key. A composite one has commas.")],
    pipeline: AnyPipeline = None,
    json: Json = False,
) -> None:
    with chosen_warehouses(pipeline) as warehouses:
        answers = [answer(warehouse, key) for warehouse in warehouses]
    if not (stories := [story for each in answers for story in each.stories]):
        raise KdscdcError("\n".join(not_staged(answers)))
    if json:
        print_json(stories)
    else:
        mapped = {each.pipeline.name for each in warehouses if each.pipeline.is_mapped}
        for story in stories:
            _print_story(story, story.pipeline in mapped)
        for note in (note for each in answers for note in each.notes):
            say(note, "yellow")


def _print_story(story: Story, is_mapped: bool) -> None:
    say(f"{story.table} {story.key} in {story.source_database}: {story.state}", "bold")
    store = f" Store: {story.store or 'none'}." if is_mapped else ""
    say(f"Tenant: {story.tenant or 'none'}.{store} Position: {story.token or 'none'}.")
    if story.diagnostic:
        say(story.diagnostic, "yellow")
    if story.remedy:
        say(f"  {story.remedy}")
    _print_targets(story)
    for table, relation in story.relations.items():
        show(("Column", "Value"), relation.items(), table)
    show(
        ("Batch", "Landed", "Op", "Source time", "Coordinates", "Outcome"),
        (
            (f"{m.batch_id}:{m.ordinal}", m.landed_at, m.op, m.source_time, m.coordinates, m.outcome)
            for m in story.messages
        ),
        "Messages in landing",
    )
    if story.quarantined:
        show(("Id", "Reason", "Detail"), ((q.id, q.reason, q.detail) for q in story.quarantined), "Quarantine")
    if story.curated:
        show(("Target", "Key", "Tenant"), ((r.target, r.key, r.tenant) for r in story.curated), "Rows that it shapes")


def _print_targets(story: Story) -> None:
    """In lines, not in a table, which would fold a command."""
    say("" if story.targets else f"No target reads {story.table}.")
    for each in story.targets:
        where = "" if each.source_database == story.source_database else f" in {each.source_database}"
        say(f"{each.target}{where}: {each.verdict}. {each.why}", "green" if each.verdict is Verdict.present else None)
        if each.remedy:
            say(f"  {each.remedy}")
    say("")
