"""A pipeline as a graph of its tables, targets and destinations, each with its health. static/graph.js lays it out."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from kdscdc.declarations.inputs import Readable, TargetInput
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.declarations.tables import Input
from kdscdc.declarations.targets import Target
from kdscdc.inspection.health.problem import Problem
from kdscdc.inspection.status import Status

Kind = Literal["table", "target", "destination"]


class State(NamedTuple):
    word: str
    tone: str
    """Its class in console.css."""


UNHEALTHY, NOTICE = State("unhealthy", "bad"), State("notice", "warn")
PENDING, HEALTHY, NOT_STARTED = State("pending", "info"), State("healthy", "good"), State("not started", "muted")
STATES = (UNHEALTHY, NOTICE, PENDING, HEALTHY, NOT_STARTED)


class Id(NamedTuple):
    kind: Kind
    name: str
    """A destination has that of its target."""


@dataclass(frozen=True)
class ShownCheck:
    title: str
    state: State
    problems: Sequence[Problem]


@dataclass
class Node:
    id: Id
    label: str
    note: str
    layer: int
    """Tables have 0, and each other node a higher one than all that it reads."""
    reads: Sequence[Id] = ()
    is_pending: bool = False
    has_started: bool = True
    problems: list[Problem] = field(default_factory=list)
    checks: list[ShownCheck] = field(default_factory=list)

    @property
    def state(self) -> State:
        problems = [*self.problems, *(problem for check in self.checks for problem in check.problems)]
        return _state(problems, self.is_pending, self.has_started)


@dataclass(frozen=True)
class Graph:
    nodes: dict[Id, Node]
    other_problems: list[Problem]
    """Those that lie in no node, such as a queue that nothing reads."""

    def lineage(self, chosen: Id) -> list[Node]:
        """The node, all that it reads, and all that read it, at any remove."""
        upstream = _reached(chosen, lambda each: self.nodes[each].reads)
        downstream = _reached(chosen, lambda each: (node.id for node in self.nodes.values() if each in node.reads))
        return [node for node in self.nodes.values() if node.id in upstream or node.id in downstream]


def build_graph(pipeline: Pipeline, status: Status, problems: Sequence[Problem]) -> Graph:
    nodes = {node.id: node for node in (*_tables(pipeline), *_targets(pipeline, status))}
    last_layer = max(node.layer for node in nodes.values()) + 1
    nodes |= {node.id: node for node in _destinations(pipeline, status, last_layer)}
    of_checks: dict[Id, list[Problem]] = {Id("target", each.name): [] for each in pipeline.checks}
    places = {place: node.problems for place, node in nodes.items()} | of_checks
    others: list[Problem] = []
    for problem in problems:
        for found in [places[each] for each in _places(problem) if each in places] or [others]:
            found.append(problem)
    for check in pipeline.checks:
        shown = _check(pipeline, status, check, of_checks[Id("target", check.name)])
        for subject in _subjects(check):
            nodes[subject].checks.append(shown)
    for node in nodes.values():
        node.has_started = status.has_run
    return Graph(nodes, others)


def layers(nodes: Iterable[Node]) -> list[list[Node]]:
    """The nodes by layer. In each, those with a problem come first, and then all by name."""
    found: dict[int, list[Node]] = {}
    for node in sorted(nodes, key=lambda each: (each.state != UNHEALTHY, each.state != NOTICE, each.label.lower())):
        found.setdefault(node.layer, []).append(node)
    return [found[layer] for layer in sorted(found)]


def _tables(pipeline: Pipeline) -> Iterator[Node]:
    for table in pipeline.tables.values():
        yield Node(Id("table", table.name), table.name, "source table", 0)
    for lookup in pipeline.lookups:
        yield Node(Id("table", lookup.name), lookup.name, "lookup table", 0)


def _targets(pipeline: Pipeline, status: Status) -> Iterator[Node]:
    for layer, generation in enumerate(pipeline.generations, 1):
        for target in (each for each in generation if not each.check):
            note = "target, reads the clock" if target.select.clock else "target"
            is_pending = bool(status.targets[target.name].backlog_keys)
            yield Node(Id("target", target.name), target.name, note, layer, _reads(target), is_pending)
    for stopped in (each for each in pipeline.stopped.values() if each.has_tasks):
        yield Node(Id("target", stopped.name), stopped.name, "stopped target", 1)


def _destinations(pipeline: Pipeline, status: Status, layer: int) -> Iterator[Node]:
    for target in pipeline.published:
        if declared := target.redshift:
            label, note = f"{declared.schema_name}.{declared.table_of(target.name)}", "Redshift table"
        else:
            assert target.collection
            label, note = target.collection.name, "Typesense collection"
        backlog = status.targets[target.name].published
        is_pending = bool(backlog and backlog.unpublished)
        yield Node(Id("destination", target.name), label, note, layer, [Id("target", target.name)], is_pending)


def _check(pipeline: Pipeline, status: Status, target: Target, problems: Sequence[Problem]) -> ShownCheck:
    assert target.check
    figures = [status.targets[each.name] for each in (*pipeline.upstream(target), target)]
    awaits_a_rebuild = not figures[-1].last_success or any(each.stale_seconds is not None for each in figures)
    state = _state(problems, awaits_a_rebuild or bool(figures[-1].backlog_keys), status.has_run)
    return ShownCheck(target.check.title, state, problems)


def _subjects(target: Target) -> list[Id]:
    """What a check is about: the target in whose YAML it stands, or else all that it reads."""
    assert target.check
    declared_in = Id("target", target.check.title.partition(": ")[0])
    return [declared_in] if declared_in in _reads(target) else _reads(target)


def _reads(target: Target) -> list[Id]:
    return list(dict.fromkeys(map(_id_of, target.reads)))


def _id_of(input_: Readable) -> Id:
    if isinstance(input_, TargetInput):
        return Id("target", input_.target)
    return Id("table", input_.table.name if isinstance(input_, Input) else input_.name)


def _places(problem: Problem) -> set[Id]:
    return {
        *(Id("table", name) for name in problem.tables),
        *(Id("target", name) for name in problem.targets),
        *(Id("destination", name) for name in problem.destinations),
    }


def _state(problems: Sequence[Problem], is_pending: bool, has_started: bool) -> State:
    if problems:
        return UNHEALTHY if any(problem.unhealthy for problem in problems) else NOTICE
    if not has_started:
        return NOT_STARTED
    return PENDING if is_pending else HEALTHY


def _reached(start: Id, following: Callable[[Id], Iterable[Id]]) -> set[Id]:
    found, waiting = set(), {start}
    while waiting:
        found.add(each := waiting.pop())
        waiting |= set(following(each)) - found
    return found
