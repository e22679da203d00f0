"""Explaining, in plain words, how a target is kept current."""

from collections.abc import Iterator, Sequence

from kdscdc.curation.statements.target_sql import preview
from kdscdc.curation.steps.choice import LARGE_GROUP_ROWS
from kdscdc.curation.vetting.refusals import mixing_refusal
from kdscdc.declarations.needs import usable_plans
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.declarations.plans import SCHEMA, Plan
from kdscdc.declarations.targets import Target
from kdscdc.inspection.health.problem import duration
from kdscdc.lineage.results import Path, Widening
from kdscdc.lineage.splitting.steps import Condensing, Total
from kdscdc.lineage.tables import TENANT_ID

EVERY_PARTITION = "each key is looked up in every partition. Select the key and the partition column from one table."
_GATHERED = Widening(
    "no step can keep what it computes from them, such as a percentile or a list",
    "Move that part to a target of its own, and let its changes gather with `window_seconds`",
)
_COMPARED = Widening("each of those rows depends on that total", "Let changes gather with `window_seconds`")


def explain(pipeline: Pipeline, target: Target) -> str:
    """A target's explanation: comments, and then the statement that they describe."""
    lines = [
        f"curated.{target.name}: {target.description}".removesuffix(": "),
        how_it_is_written(target),
        *filter(None, [mixing_refusal(target)]),
    ]
    if target.partition:
        found = f"a key's partition comes from {target.anchor}." if target.anchor else EVERY_PARTITION
        lines.append(f"It is partitioned by {target.partition.by} of {target.partition.column}: {found}")
    if target.upstream:
        lines.append(f"It runs after {_listed(target.upstream)}.")
    if readers := [each.name for each in pipeline.targets.values() if target.name in each.upstream]:
        lines.append(f"It is read by {_listed(readers)}.")
    lines += [*effects(target), *later_steps(target)]
    comments = (f"-- {line}".rstrip() for line in "\n".join(lines).splitlines())
    return "\n".join([*comments, "", preview(pipeline, target)])


def how_it_is_written(target: Target) -> str:
    rows = f"one row for each {_listed(target.key)}" if target.key else "no key, so it can hold equal rows"
    return f"It has {rows}, and is written with the {target.strategy} strategy."


def effects(target: Target) -> Iterator[str]:
    """Lines that name each change, with what it recomputes indented below."""
    for table, columns in target.columns_read.items():
        changes = f"comes, goes, or changes in {_listed(columns, 'or')}" if columns else "comes or goes"
        yield from ("", f"When a row of {table} {changes}:")
        yield from (f"  {line}" for path in target.paths if path.table == table for line in _effect(target, path))
    yield from _clock(target)


def later_steps(target: Target) -> Iterator[str]:
    """Lines about the steps that take over once the data is large."""
    for number, plan in enumerate(usable_plans(target)):
        crowded = "a row has over {:,} children" if number else "a change would read over {:,} rows"
        yield from ("", f"Once {crowded.format(LARGE_GROUP_ROWS)}, it is kept by these steps instead.", *_steps(plan))


def _clock(target: Target) -> Iterator[str]:
    if not (readings := target.select.clock):
        return
    pace = "with each run that curates it, and each minute when idle"
    if step := target.declared.clock_step:
        pace = f"every {duration(step.total_seconds())}"
    elif any(each.compared is None for each in readings):
        pace += ", but only each hour if a value that recomputes the whole target changes all the time"
    yield from ("", f"It reads the clock, in {target.timezone}, and equals its SELECT as of the clock's last step.")
    yield f"That comes {pace}."
    for reading in (each for each in readings if each.compared != ()):
        yield f"When {' '.join(reading.sql.split())} has a new value:"
        if reading.compared is None:
            yield "  The whole target is recomputed."
        for time in reading.compared or ():
            yield f"  The rows of {time.table} whose {time.value} lies between its two values count as changed."


def _steps(plan: Plan) -> Iterator[str]:
    for step in plan.steps:
        yield from ("", f'{step.input.name} is the view {SCHEMA}."{step.view}". {_stored(step.condensing)}')
        for terms in step.terms:
            yield from _part("Its terms are the rows of:", terms)
    yield from ("", *_part("The target is then:", plan.rest))


def _stored(condensing: Condensing) -> str:
    group = f"each {_listed(condensing.groups)}" if condensing.groups else "all terms"
    if first := condensing.first_rows:
        return f"It stores each term, and an index that finds the first {first.count} for {group}."
    totals = [f"{total} of {value}" for value, total in condensing.totals if total is not Total.NOT_FINITE]
    return f"It stores each term, and for {group} the {_listed(totals or ['number of terms'])}."


def _part(heading: str, part: Target) -> Iterator[str]:
    yield f"  {heading}"
    yield from (f"    {line}" for line in part.select.text.splitlines() if line.strip())
    for path in part.paths:
        yield f"  When a row of {path.table} changes: {next(_effect(part, path))}"


def widenings(target: Target) -> list[str]:
    """A warning for each change that reads more than it seems to, even once the target has all its steps."""
    plans = usable_plans(target)
    parts = [part for part in plans[-1].parts if not _reads_few_rows(plans[-1], part)] if plans else [target]
    found = []
    for part, path in [(each, path) for each in parts for path in each.paths]:
        changed = path.table if path.table in target.columns_read else "one of its totals"
        if widening := _widening(target, part, path):
            found.append(
                f"a change to {changed} recomputes {_extent(path)}, because {widening.reason}. {widening.remedy}."
            )
    return list(dict.fromkeys(found))


def _widening(target: Target, part: Target, path: Path) -> Widening | None:
    input_, is_a_tenant = part.inputs[path.table], set(path.scope) <= {TENANT_ID}
    if path.widening and path.table in target.columns_read:
        return path.widening if is_a_tenant or (part is target and _is_a_slice(target, path)) else None
    if path.widening:
        return _COMPARED if is_a_tenant else None
    is_one_row = bool(input_.key) and set(input_.key) <= set(path.recorded)
    return _GATHERED if is_a_tenant and path.table in target.columns_read and not is_one_row else None


def _reads_few_rows(plan: Plan, part: Target) -> bool:
    """Whether it reads only steps, and of those only one group for each scope."""
    groups = {step.input.name: step.condensing.groups for step in plan.steps}
    return all(path.table in groups and len(groups[path.table]) <= len(path.scope) for path in part.paths)


def _is_a_slice(target: Target, path: Path) -> bool:
    """Whether its scope is something like a month or a status, and no parent's key."""
    return not target.declared.scope and (set(path.scope) - {TENANT_ID}).isdisjoint(target.derived.identifiers)


def _extent(path: Path) -> str:
    if path.scope == (TENANT_ID,):
        return "all of a tenant's rows"
    return f"all the rows of its {_listed(path.scope)}" if path.scope else "the whole target"


def _effect(target: Target, path: Path) -> Iterator[str]:
    if not path.scope:
        yield "The whole target is recomputed."
    else:
        steps, owner, values = [], "the row's", path.start
        for hop in path.hops:
            steps.append(f"finds the rows of {hop.table} whose {_is(hop.match, owner, values)}")
            owner, values = "their", hop.take
        yield f"It {', then '.join([*steps, f'recomputes the rows whose {_is(path.scope, owner, values)}'])}."
    if path.widening:
        yield f"  That is wider than {'its scope' if target.declared.scope else 'a key'}: {path.widening.reason}."
        yield from [] if usable_plans(target) else [f"  To narrow it: {path.widening.remedy}."]


def _is(columns: Sequence[str], owner: str, values: Sequence[object]) -> str:
    return f"{_listed(columns)} {'are' if len(columns) > 1 else 'is'} {owner} {_listed(list(map(str, values)))}"


def _listed(names: Sequence[str], word: str = "and") -> str:
    return f"{', '.join(names[:-1])} {word} {names[-1]}" if len(names) > 1 else names[0]
