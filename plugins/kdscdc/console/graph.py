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


class NodeState(NamedTuple):
    word: str
    tone: str
    """Its class in console.css."""


UNHEALTHY, NOTICE = NodeState("unhealthy", "bad"), NodeState("notice", "warn")
PENDING, HEALTHY, NOT_STARTED = (
    NodeState("pending", "info"),
    NodeState("healthy", "good"),
    NodeState("not started", "muted"),
)
STATES = (UNHEALTHY, NOTICE, PENDING, HEALTHY, NOT_STARTED)


class NodeId(NamedTuple):
    kind: Kind
    name: str
    """A destination has that of its target."""


@dataclass(frozen=True)
class ShownCheck:
    title: str
    state: NodeState
    problems: Sequence[Problem]


@dataclass
class GraphNode:
    id: NodeId
    label: str
    note: str
    layer: int
    """Tables have 0, and each other node a higher one than all that it reads."""
    reads: Sequence[NodeId] = ()
    is_pending: bool = False
    has_started: bool = True
    problems: list[Problem] = field(default_factory=list)
    checks: list[ShownCheck] = field(default_factory=list)

    @property
    def state(self) -> NodeState:
        problems = [*self.problems, *(problem for check in self.checks for problem in check.problems)]
        return _state(problems, self.is_pending, self.has_started)


@dataclass(frozen=True)
class PipelineGraph:
    nodes: dict[NodeId, GraphNode]
    other_problems: list[Problem]
    """Those that lie in no node, such as a queue that nothing reads."""

    def lineage(self, chosen: NodeId) -> list[GraphNode]:
        """The node, all that it reads, and all that read it, at any remove."""
        upstream = _reached(chosen, lambda each: self.nodes[each].reads)
        downstream = _reached(chosen, lambda each: (node.id for node in self.nodes.values() if each in node.reads))
        return [node for node in self.nodes.values() if node.id in upstream or node.id in downstream]


def build_graph(pipeline: Pipeline, status: Status, problems: Sequence[Problem]) -> PipelineGraph:
    nodes = {node.id: node for node in (*_tables(pipeline), *_targets(pipeline, status))}
    last_layer = max(node.layer for node in nodes.values()) + 1
    nodes |= {node.id: node for node in _destinations(pipeline, status, last_layer)}
    of_checks: dict[NodeId, list[Problem]] = {NodeId("target", each.name): [] for each in pipeline.checks}
    places = {place: node.problems for place, node in nodes.items()} | of_checks
    others: list[Problem] = []
    for problem in problems:
        for found in [places[each] for each in _places(problem) if each in places] or [others]:
            found.append(problem)
    for check in pipeline.checks:
        shown = _check(pipeline, status, check, of_checks[NodeId("target", check.name)])
        for subject in _subjects(check):
            nodes[subject].checks.append(shown)
    for node in nodes.values():
        node.has_started = status.has_run
    return PipelineGraph(nodes, others)


def layers(nodes: Iterable[GraphNode]) -> list[list[GraphNode]]:
    """The nodes by layer. In each, those with a problem come first, and then all by name."""
    found: dict[int, list[GraphNode]] = {}
    for node in sorted(nodes, key=lambda each: (each.state != UNHEALTHY, each.state != NOTICE, each.label.lower())):
        found.setdefault(node.layer, []).append(node)
    return [found[layer] for layer in sorted(found)]


def _tables(pipeline: Pipeline) -> Iterator[GraphNode]:
    for table in pipeline.tables.values():
        yield GraphNode(NodeId("table", table.name), table.name, "source table", 0)
    for lookup in pipeline.lookups:
        yield GraphNode(NodeId("table", lookup.name), lookup.name, "lookup table", 0)


def _targets(pipeline: Pipeline, status: Status) -> Iterator[GraphNode]:
    for layer, generation in enumerate(pipeline.generations, 1):
        for target in (each for each in generation if not each.check):
            note = "target, reads the clock" if target.select.clock else "target"
            is_pending = bool(status.targets[target.name].backlog_keys)
            yield GraphNode(NodeId("target", target.name), target.name, note, layer, _reads(target), is_pending)
    for stopped in (each for each in pipeline.stopped.values() if each.has_tasks):
        yield GraphNode(NodeId("target", stopped.name), stopped.name, "stopped target", 1)


def _destinations(pipeline: Pipeline, status: Status, layer: int) -> Iterator[GraphNode]:
    for target in pipeline.published:
        if declared := target.redshift:
            label, note = f"{declared.schema_name}.{declared.table_of(target.name)}", "Redshift table"
        else:
            assert target.collection
            label, note = target.collection.name, "Typesense collection"
        backlog = status.targets[target.name].published
        is_pending = bool(backlog and backlog.unpublished)
        yield GraphNode(
            NodeId("destination", target.name), label, note, layer, [NodeId("target", target.name)], is_pending
        )


def _check(pipeline: Pipeline, status: Status, target: Target, problems: Sequence[Problem]) -> ShownCheck:
    assert target.check
    figures = [status.targets[each.name] for each in (*pipeline.upstream(target), target)]
    awaits_a_rebuild = not figures[-1].last_success or any(each.stale_seconds is not None for each in figures)
    state = _state(problems, awaits_a_rebuild or bool(figures[-1].backlog_keys), status.has_run)
    return ShownCheck(target.check.title, state, problems)


def _subjects(target: Target) -> list[NodeId]:
    """What a check is about: the target in whose YAML it stands, or else all that it reads."""
    assert target.check
    declared_in = NodeId("target", target.check.title.partition(": ")[0])
    return [declared_in] if declared_in in _reads(target) else _reads(target)


def _reads(target: Target) -> list[NodeId]:
    return list(dict.fromkeys(map(_id_of, target.reads)))


def _id_of(input_: Readable) -> NodeId:
    if isinstance(input_, TargetInput):
        return NodeId("target", input_.target)
    return NodeId("table", input_.table.name if isinstance(input_, Input) else input_.name)


def _places(problem: Problem) -> set[NodeId]:
    return {
        *(NodeId("table", name) for name in problem.tables),
        *(NodeId("target", name) for name in problem.targets),
        *(NodeId("destination", name) for name in problem.destinations),
    }


def _state(problems: Sequence[Problem], is_pending: bool, has_started: bool) -> NodeState:
    if problems:
        return UNHEALTHY if any(problem.unhealthy for problem in problems) else NOTICE
    if not has_started:
        return NOT_STARTED
    return PENDING if is_pending else HEALTHY


def _reached(start: NodeId, following: Callable[[NodeId], Iterable[NodeId]]) -> set[NodeId]:
    found, waiting = set(), {start}
    while waiting:
        found.add(each := waiting.pop())
        waiting |= set(following(each)) - found
    return found
