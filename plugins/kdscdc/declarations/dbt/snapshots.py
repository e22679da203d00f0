"""A dbt snapshot as a SELECT over its table's versions. One that would record other things than those do is refused."""

from collections.abc import Sequence

from sqlglot import exp

from kdscdc.declarations.dbt.manifest import Config
from kdscdc.declarations.tables import Input
from kdscdc.errors import DeclarationError
from kdscdc.lineage.parsing.syntax import NotUnderstoodError, name_of, parse
from kdscdc.lineage.tables import quoted

PLAIN_COPY = "expected a snapshot of one source table's plain columns, with no join, filter or expression"


def snapshot_select(text: str, config: Config, versions: Input) -> str:
    """The snapshot's table, with dbt's own columns. A DeclarationError names no file."""
    table, columns = versions.table, _selected(text, versions.table.declared_order)
    if missing := [each for each in table.declared_order if each not in columns]:
        raise DeclarationError(f"expected it to select {missing[0]} too: a change of any column starts a version")
    if _names(config.unique_key) != set(table.key):
        raise DeclarationError(f"expected the key of {table.name} as its unique_key: {', '.join(table.key)}")
    if config.hard_deletes == "new_record":
        raise DeclarationError("expected no `hard_deletes: new_record`: a delete ends a version, and starts none")
    checks_all = config.check_cols == "all" or _names(config.check_cols) >= set(columns) - set(table.key)
    if not (config.strategy == "timestamp" or (config.strategy == "check" and checks_all)):
        raise DeclarationError("expected the strategy `timestamp`, or `check` with all columns: each starts a version")
    start, end = map(quoted, versions.period)
    key = ", ".join(f"{quoted(each)}::text" for each in table.key)
    until = f"{end}::timestamp"
    added = {
        "dbt_scd_id": f"md5(concat_ws('|', {key}, extract(epoch from {start})::text))",
        "dbt_updated_at": config.updated_at or f"{start}::timestamp",
        "dbt_valid_from": f"{start}::timestamp",
        "dbt_valid_to": f"coalesce({until}, {config.dbt_valid_to_current})" if config.dbt_valid_to_current else until,
    }
    outputs = (f"{sql} as {config.snapshot_meta_column_names.get(name) or name}" for name, sql in added.items())
    return f"select {', '.join([*map(quoted, columns), *outputs])} from {quoted(versions.name)}"


def _selected(text: str, declared: Sequence[str]) -> Sequence[str]:
    """The columns of a SELECT that only copies one table."""
    try:
        select = parse(text)
    except NotUnderstoodError:
        raise DeclarationError(PLAIN_COPY) from None
    has_clauses = any(value for name, value in select.args.items() if name not in ("expressions", "from_"))
    if not isinstance(select, exp.Select) or has_clauses or select.find(exp.Subquery, exp.TableSample):
        raise DeclarationError(PLAIN_COPY)
    if [each.is_star for each in select.expressions] == [True]:
        return declared
    if not all(isinstance(each, exp.Column) and not each.is_star for each in select.expressions):
        raise DeclarationError(PLAIN_COPY)
    return [name_of(each.this) for each in select.expressions]


def _names(columns: str | list[str] | None) -> set[str]:
    """Columns that are written as SQL, as PostgreSQL reads them."""
    listed = [columns] if isinstance(columns, str) else columns or []
    return {each.strip('"') if each.startswith('"') else each.lower() for each in listed}
