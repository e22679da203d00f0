"""All that is known of a key as a user typed it, whether or not a row has it. The command and the page show this."""

from dataclasses import dataclass, field

from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.keys import possible_keys, readings
from kdscdc.events.event import as_text
from kdscdc.inspection import unresolved
from kdscdc.inspection.commands import command
from kdscdc.inspection.quarantine import Quarantined
from kdscdc.inspection.trace import Story, trace
from kdscdc.inspection.trace.quarantined import messages_naming
from kdscdc.inspection.trace.remedies import message_remedy


@dataclass(frozen=True)
class Answer:
    pipeline: str
    key: str
    """As the warehouse spells it."""
    stories: list[Story] = field(default_factory=list)
    quarantined: list[Quarantined] = field(default_factory=list)
    """The messages that name the key, and are in no story."""
    children: int = 0
    """How many unresolved rows wait for a parent with this key."""
    notes: list[str] = field(default_factory=list)
    """Those messages and rows, in words."""


def answer(warehouse: Warehouse, typed: str, seconds: float = 60) -> Answer:
    """What the pipeline knows of the first reading of the text that a row has, or else that anything names."""
    for text in readings(typed):
        if stories := trace(warehouse, text, seconds):
            return _answer(warehouse, text, stories)
    found = (_answer(warehouse, text, []) for text in readings(typed))
    return next((each for each in found if each.notes), Answer(warehouse.pipeline.name, typed.strip()))


def not_staged(answers: list[Answer]) -> list[str]:
    """What to say of a key that no staged row has, in any of these pipelines."""
    if known := [each for each in answers if each.notes]:
        return [f"No staged row has the key {known[0].key}.", *(note for each in known for note in each.notes)]
    return [
        f"No staged row has the key {answers[0].key}.",
        f"Its messages have not come, are not staged yet ({command('status')}), "
        f"or were too damaged to name it ({command('quarantine list')}).",
    ]


def _answer(warehouse: Warehouse, text: str, stories: list[Story]) -> Answer:
    pipeline = warehouse.pipeline
    keys = [(table, as_text(key)) for table in pipeline.tables.values() for key in possible_keys(table, text)]
    told = {each.id for story in stories for each in story.quarantined}
    messages = {each.id: each for key in keys for each in messages_naming(warehouse, *key) if each.id not in told}
    spellings = list(dict.fromkeys(",".join(key) for _, key in keys))
    waiting = {each: unresolved.count_rows(warehouse, unresolved.Filter(parent=each)) for each in spellings}
    key, children = max(waiting.items(), key=lambda each: each[1], default=(text, 0))
    notes = []
    if messages:
        newest = max(messages.values(), key=lambda each: each.arrival)
        which = (
            "A message that names it is" if len(messages) == 1 else f"Of {len(messages):,} that name it, the newest is"
        )
        notes.append(f"{which} quarantined as {newest.reason}: {newest.detail} {message_remedy(pipeline, newest)}")
    if children:
        notes.append(f"It is the missing parent of {children:,} unresolved row{'s' * (children > 1)}.")
    key = stories[0].key if stories and not children else key
    return Answer(pipeline.name, key, stories, list(messages.values()), children, notes)
