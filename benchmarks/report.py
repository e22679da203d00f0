"""The results against their targets: a table, and the chart."""

from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from matplotlib.figure import Figure
from rich.table import Table

Row = tuple[str, str, str, bool]
"""The measure, its target, the result, and whether that meets the target."""
_TPCH_PEAKS = ("peak_mb", "snapshot_peak_mb", "server_peak_mb")


def _at_least(measure: str, found: float, target: float, unit: str = "x") -> Row:
    return (
        measure,
        f"at least {target:,g}{unit}",
        f"{found:,.{2 if found < 10 else 1 if found < 100 else 0}f}{unit}",
        found >= target,
    )


def _at_most(measure: str, found: float, target: float, unit: str = "x") -> Row:
    return (
        measure,
        f"at most {target:,g}{unit}",
        f"{found:,.{2 if found < 100 else 0}f}{unit}",
        round(found, 2) <= target,
    )


def rows(results: dict[str, Any]) -> Iterator[Row]:
    if found := results.get("throughput"):
        ours, peer = (found["seconds"][contender] for contender in ("kdscdc", "dlt + dbt"))
        yield _at_least("120 events: speed against dlt + dbt", peer["small"] / ours["small"], 25)
        cold = found["cold_seconds"]["batch"]
        yield _at_least("The same in a new process, against a warm dlt + dbt", peer["small"] / cold, 1)
        yield _at_least("12,000 events: speed against dlt + dbt", peer["large"] / ours["large"], 2.5)
        yield _at_least("120,000 events: speed against dlt + dbt", peer["backlog"] / ours["backlog"], 1)
        yield _at_most(
            "Curated rows written per row that changed", found["rows_written"] / found["rows_changed"], 1, ""
        )
    if found := results.get("ingest"):
        label, seconds, (peak, at_ten_times) = (
            f"ingest of {found['events']:,} events",
            found["seconds"],
            found["peak_mb"],
        )
        yield _at_most(f"{label}: time against psql's \\copy", seconds["kdscdc"] / seconds["psql"], 8)
        yield _at_most(f"{label}: memory", peak, 500, " MB")
        yield _at_most("The same at ten times the events", at_ten_times / peak, 1.1)
    if found := results.get("little_memory"):
        ratio = found["seconds"]["quarter"] / found["seconds"]["fits"]
        yield _at_most("120 events: time when memory holds a quarter of the data, against all of it", ratio, 2)
    if found := results.get("one_bump"):
        ratio = found["seconds"]["store refresh"] / found["seconds"]["kdscdc"]
        yield _at_least(
            f"One bump in a store of {found['status_events']:,} events: speed against its refresh", ratio, 100
        )
    if found := results.get("flatness"):
        (few, many), (small, large) = found["rows"], found["seconds"]
        yield _at_most(f"120 events: time at {many:,} rows against {few:,}", large / small, 1.5)
        scanned = found["large_tables_scanned"]
        yield "Large tables scanned sequentially", "none", ", ".join(scanned) or "none", not scanned
        yield _at_most(f"Slowest console page at {many:,} rows", max(found["console_seconds"].values()), 1, " s")
    if found := results.get("sqs_intake"):
        yield _at_least("SQS intake, landing included", found["messages_per_second"], 3000, "/s")
    if found := results.get("latency"):
        yield _at_most(
            "Send to curated under Airflow, 40 targets of which 6 are busy, p95", found["p95_seconds"], 6, " s"
        )
    if found := results.get("backlog"):
        label = f"{found['messages']:,} messages under Airflow, in {found['seconds']:,.0f} s: largest process"
        yield _at_most(label, found["peak_mb"], 500, " MB")
    if found := results.get("memory"):
        tenth, whole = (max(each["peak_mb"].values()) for each in found)
        yield _at_most(f"Largest task while draining {found[1]['events']:,} events", whole, 500, " MB")
        yield _at_most("The same against a tenth of the batches", whole / tenth, 1.1)
    if found := results.get("first_load"):
        tenth, whole = found
        label, seconds = f"snapshot of {whole['rows']:,} rows", whole["seconds"]
        yield _at_most(f"{label}: time against pg_dump, indexes and targets", seconds["kdscdc"] / seconds["pg_dump"], 4)
        yield _at_most(f"{label}: memory", whole["peak_mb"], 500, " MB")
        yield _at_most("The same against a tenth of the rows", whole["peak_mb"] / tenth["peak_mb"], 1.1)
    if found := results.get("source"):
        label, seconds = f"verify --source on {found['rows']:,} equal rows", found["seconds"]
        yield _at_most(f"{label}: bytes moved against a dump", 100 * found["moved_bytes"] / found["dump_bytes"], 1, "%")
        yield _at_most(f"{label}: memory", found["peak_mb"]["verify with targets"], 500, " MB")
        yield _at_least(f"{label}: speed against reladiff", seconds["reladiff"] / seconds["verify"], 1)
    if found := results.get("catalog"):
        yield _at_least("Category rename: speed against a bare import", found["speed_against_bare_import"], 0.5)
    yield from _slot_rows(results)
    if found := results.get("tpch"):
        yield from _tpch_rows(found["tenth"], found["whole"], found["large_tenant"])


def _slot_rows(results: dict[str, Any]) -> Iterator[Row]:
    if found := results.get("slot_peer"):
        ours, peer = (found["seconds"][contender] for contender in ("kdscdc", "dlt + dbt"))
        for size, changes, target in (("small", "120", 15), ("large", "12,000", 2), ("backlog", "120,000", 1)):
            yield _at_least(f"{changes} changes from a slot: speed against dlt + dbt", peer[size] / ours[size], target)
    if found := results.get("slot_landing"):
        ratio = found["seconds"]["kdscdc"] / found["seconds"]["pg_recvlogical"]
        yield _at_most(f"Landing {found['changes']:,} changes from a slot: time against pg_recvlogical", ratio, 3)
    if found := results.get("slot_latency"):
        yield _at_most("Commit to curated under Airflow, through a slot, p95", found["p95_seconds"], 6, " s")
    if found := results.get("slot_memory"):
        tenth, whole = found
        yield _at_most(f"One transaction of {whole['rows']:,} rows: memory", whole["peak_mb"], 500, " MB")
        yield _at_most("The same against a tenth of the rows", whole["peak_mb"] / tenth["peak_mb"], 1.1)


def _ratios(seconds: dict[str, float], against: dict[str, float]) -> dict[str, float]:
    return {query: seconds[query] / against[query] for query in seconds if query in against}


def _tpch_rows(tenth: dict[str, Any], whole: dict[str, Any], tenant: dict[str, Any]) -> Iterator[Row]:
    label = f"TPC-H at scale {whole['scale']:g}"
    if speeds := _ratios(whole["baseline_seconds"], whole["orders_seconds"]):
        change, slowest = f"{label}, 150 orders change", min(speeds, key=speeds.__getitem__)
        yield _at_least(f"{change}: speed against a refresh, geometric mean", geometric_mean(speeds.values()), 20)
        yield _at_least(f"The same for the worst query, {slowest}", speeds[slowest], 2)
        growth = _ratios(whole["orders_seconds"], tenth["orders_seconds"]).values()
        flat, wanted = sum(each <= 2 for each in growth), round(len(growth) * 17 / 19)
        measure = f"Queries that take at most twice their time at scale {tenth['scale']:g}"
        yield measure, f"at least {wanted}", f"{flat} of {len(growth)}", flat >= wanted
    ratio = tenant["seconds"]["total"] / tenant["seconds"]["row_level"]
    yield _at_most(f"One change in a tenant of {tenant['rows']:,} rows: its total against a row-level target", ratio, 2)
    builds = _ratios(whole["build_seconds"], whole["baseline_seconds"]).values()
    yield _at_most(f"{label}, first build: time against a refresh, geometric mean", geometric_mean(builds), 8)
    # The queries share staging's indexes, so each pays for them in proportion to its build.
    with_indexes = geometric_mean(builds) * (1 + whole["upgrade_seconds"] / sum(whole["build_seconds"].values()))
    yield _at_most("The same with `db upgrade`, which indexes staging for the queries", with_indexes, 8)
    for found in (whole, tenth):
        for change, queries in found["other_changes"].items():
            beyond_keys = {query: seconds["curate"] - seconds["keys"] for query, seconds in queries.items()}
            if costs := _ratios(beyond_keys, found["build_seconds"]):
                worst = max(costs, key=costs.__getitem__)
                measure = (
                    f"Scale {found['scale']:g}, a change of {change}: time against the first build, worst ({worst})"
                )
                yield _at_most(measure, costs[worst], 3)
    peaks = [found.get(peak, 0) for found in (tenth, whole, tenant) for peak in _TPCH_PEAKS]
    yield _at_most(f"{label}: largest process", max(peaks), 500, " MB")


def tpch_queries(results: dict[str, Any]) -> Table:
    """Each query's figures, and the bytes that the steps store."""
    tenth, whole = results["tenth"], results["whole"]
    steps, staging = sum(whole["steps_bytes"].values()) / 1e6, whole["staging_bytes"] / 1e6
    table = Table(
        *("Query", "Refresh, ms", "First build, ms", "150 orders, ms", "At a tenth, ms", "Steps, MB"),
        title=f"TPC-H at scale {whole['scale']:g}",
        caption=f"The steps store {steps:,.0f} MB, and staging {staging:,.0f} MB.",
    )
    columns = (whole["baseline_seconds"], whole["build_seconds"], whole["orders_seconds"], tenth["orders_seconds"])
    for query, stored in whole["steps_bytes"].items():
        times = (f"{1000 * seconds[query]:,.0f}" if query in seconds else "" for seconds in columns)
        table.add_row(query, *times, f"{stored / 1e6:,.1f}")
    return table


def draw(throughput: dict[str, Any], path: Path) -> None:
    figure = Figure(figsize=(10, 2.6), layout="constrained")
    contenders = list(throughput["seconds"])[::-1]
    for axes, size, title in zip(
        figure.subplots(1, 3, sharey=True), ("small", "large", "backlog"), ("120", "12,000", "120,000"), strict=True
    ):
        seconds = [throughput["seconds"][contender][size] for contender in contenders]
        bars = axes.barh(
            contenders, seconds, color=["#1f6feb" if each == "kdscdc" else "#9aa4b2" for each in contenders]
        )
        axes.bar_label(bars, [f"{each:.3g} s" for each in seconds], padding=4)
        axes.set(xscale="log", xlim=(min(seconds) / 3, max(seconds) * 6), xlabel="Median seconds a batch (log scale)")
        axes.set_title(f"{title} events", loc="left", fontsize=11)
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110, metadata={"Software": None})
