"""The pages. They show keys and diagnostics, never a row's content."""

from datetime import timedelta
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from fastapi.responses import RedirectResponse

from kdscdc.console import charts
from kdscdc.console.graph import NodeId, build_graph
from kdscdc.console.highlighting import highlighted
from kdscdc.console.project import Declared
from kdscdc.console.rendering import address, render_page
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.declarations.targets import Target
from kdscdc.errors import KdscdcError
from kdscdc.inspection import batches, explain, health, quarantine, unresolved
from kdscdc.inspection.health.messages import quarantine_remedy
from kdscdc.inspection.health.tenants import unresolved_remedy
from kdscdc.inspection.paging import page_of, read_page
from kdscdc.inspection.status import Status, read_status
from kdscdc.inspection.trace.answers import Answer, answer, not_staged
from kdscdc.inspection.trace.placements import MAX_CURATED_ROWS
from kdscdc.inspection.updates import read_updates

ROWS, FEW_ROWS = 50, 10
SPANS = {
    "15m": charts.Span("15 min", timedelta(seconds=20), 45, timedelta(minutes=3)),
    "1h": charts.Span("1 hour", timedelta(minutes=1), 60, timedelta(minutes=10)),
    "6h": charts.Span("6 hours", timedelta(minutes=5), 72, timedelta(hours=1)),
    "1d": charts.Span("1 day", timedelta(minutes=20), 72, timedelta(hours=4)),
    "7d": charts.Span("7 days", timedelta(hours=2), 84, timedelta(days=1)),
}
TRACE_SECONDS = 5
"""How long a page gives each target's SELECT."""
AGES = {"hour": 3600, "day": 86400}

SpanName = Literal["15m", "1h", "6h", "1d", "7d"]
Number = Annotated[int, Query(ge=1, le=10**9)]
# PostgreSQL has no text with a NUL in it.
Text = Annotated[str, Query(max_length=2000, pattern=r"^[^\x00]*$")]
router = APIRouter()


def _visible(request: Request) -> dict[str, Declared]:
    visible: dict[str, Declared] = request.app.state.project.pipelines(request.state.may_read)
    request.state.pipelines = list(visible)
    if not visible:
        raise HTTPException(403, "You may read no pipeline. Ask for read access to the DAG that lands its messages.")
    return visible


def _chosen(request: Request, name: str, visible: Annotated[dict[str, Declared], Depends(_visible)]) -> Pipeline:
    if name not in visible:
        raise HTTPException(404, "There is no such pipeline, or you may not read its DAG.")
    request.state.name = name
    if isinstance(declared := visible[name], KdscdcError):
        raise KdscdcError(str(declared))
    return declared


Chosen = Annotated[Pipeline, Depends(_chosen)]


@router.get("/")
def home(request: Request, visible: Annotated[dict[str, Declared], Depends(_visible)]) -> Response:
    def is_switched_off(name: str) -> bool:
        each = visible[name]
        return isinstance(each, Pipeline) and each.starts_paused

    return RedirectResponse(address(request, min(visible, key=is_switched_off), "overview"))


@router.get("/{name}/overview")
def overview(request: Request, pipeline: Chosen, span: SpanName = "1h", page: Number = 1) -> Response:
    shown = SPANS[span]
    with request.app.state.project.reading(pipeline) as warehouse:
        status = read_status(warehouse)
        problems = health.find_problems(warehouse, status)
        traffic = batches.read_traffic(warehouse, shown.step, shown.intervals)
    return render_page(
        request,
        "overview",
        pipeline=pipeline,
        status=status,
        unhealthy=any(problem.unhealthy for problem in problems),
        problems=page_of(problems, page, FEW_ROWS),
        spans=SPANS,
        span=span,
        landed=sum(each.messages for each in traffic),
        throughput=charts.throughput(traffic, shown),
        lag=charts.lag(traffic, shown),
    )


@router.get("/{name}/pipeline")
def drawn(request: Request, pipeline: Chosen, target: Text = "", table: Text = "", span: SpanName = "1h") -> Response:
    """The whole graph, or one target or table with its part of the graph."""
    chosen = NodeId("target", target) if target else NodeId("table", table) if table else None
    with request.app.state.project.reading(pipeline) as warehouse:
        status = read_status(warehouse)
        graph = build_graph(pipeline, status, health.find_problems(warehouse, status))
        if chosen and chosen not in graph.nodes:
            raise HTTPException(404, f"This pipeline has no such {chosen.kind}.")
        declared = pipeline.targets.get(target)
        details = _of_target(warehouse, status, declared, span) if declared else {}
    own = [node for node in graph.nodes.values() if node.id in (chosen, NodeId("destination", target))]
    return render_page(
        request,
        "pipeline",
        nodes=graph.lineage(chosen) if chosen else list(graph.nodes.values()),
        node=chosen and graph.nodes[chosen],
        problems=[problem for node in own for problem in node.problems],
        other_problems=graph.other_problems,
        target=declared,
        **details,
    )


def _of_target(warehouse: Warehouse, status: Status, target: Target, span: SpanName) -> dict[str, object]:
    shown = SPANS[span]
    updates = read_updates(warehouse, target.name, shown.step, shown.intervals)
    return {
        "figures": status.targets[target.name],
        "spans": SPANS,
        "span": span,
        "lag": charts.lag(updates, shown),
        "cost": charts.cost(updates, shown),
        "select": highlighted(target.text.strip()),
        "recomputes": [explain.how_it_is_written(target), *explain.effects(target)],
        "steps": list(explain.later_steps(target)),
    }


@router.get("/{name}/unresolved")
def unresolved_rows(
    request: Request,
    pipeline: Chosen,
    reason: Text = "",
    store: Text = "",
    parent: Text = "",
    older: Literal["hour", "day"] | None = None,
    page: Number = 1,
    stores: Number = 1,
) -> Response:
    chosen = unresolved.Filter(reason or None, store or None, parent or None, AGES[older] if older else 0)
    with request.app.state.project.reading(pipeline) as warehouse:
        reasons = unresolved.by_reason(warehouse)
        return render_page(
            request,
            "unresolved",
            pipeline=pipeline,
            filters={"reason": reason, "store": store, "parent": parent, "older": older},
            reasons=reasons,
            stores=unresolved.by_store(warehouse, stores, FEW_ROWS),
            rows=unresolved.list_rows(warehouse, chosen, page, ROWS),
            remedies={each.reason: unresolved_remedy(warehouse, each.reason) for each in reasons},
        )


@router.get("/{name}/quarantine")
def quarantined(request: Request, pipeline: Chosen, reason: Text = "", page: Number = 1) -> Response:
    with request.app.state.project.reading(pipeline) as warehouse:
        counts = quarantine.by_reason(warehouse)
        entries = read_page(
            counts.get(reason, 0) if reason else sum(counts.values()),
            page,
            ROWS,
            lambda *window: quarantine.list_quarantined(warehouse.connection, [pipeline.name], reason or None, *window),
        )
    remedies = {each: quarantine_remedy(pipeline, each) for each in counts}
    return render_page(request, "quarantine", counts=counts, remedies=remedies, reason=reason, entries=entries)


@router.get("/{name}/batches")
def landed_batches(
    request: Request, pipeline: Chosen, batch: Annotated[int | None, Query(ge=1, lt=2**63)] = None, page: Number = 1
) -> Response:
    with request.app.state.project.reading(pipeline) as warehouse:
        found = batches.list_batches(warehouse, page, ROWS, batch)
    return render_page(request, "batches", pipeline=pipeline, batch=batch, batches=found)


@router.get("/{name}/trace")
def traced(
    request: Request, pipeline: Chosen, key: Text = "", row: Number = 1, page: Number = 1, refused: Number = 1
) -> Response:
    found = Answer(pipeline.name, "")
    if key:
        with request.app.state.project.reading(pipeline) as warehouse:
            found = answer(warehouse, key, TRACE_SECONDS)
    shown = page_of(found.stories, row, 1)
    story = shown.items[0] if found.stories else None
    return render_page(
        request,
        "trace",
        pipeline=pipeline,
        key=found.key,
        children=found.children,
        notes=found.notes if story or not key else not_staged([found]),
        stories=shown,
        story=story,
        messages=page_of(story.messages[::-1] if story else [], page, ROWS),
        refused=page_of([*(story.quarantined if story else []), *found.quarantined], refused, FEW_ROWS),
        curated_limit=MAX_CURATED_ROWS,
    )
