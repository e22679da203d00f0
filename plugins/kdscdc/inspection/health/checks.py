"""Checks that fail, and checks that cannot tell yet."""

import re
from collections.abc import Collection, Iterator

from kdscdc.curation.store.tables import CuratedTable, fitted_table
from kdscdc.curation.writing.set_aside import shown
from kdscdc.db.quoting import name, names, names_as_text
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.fingerprints import digest
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.declarations.targets import Check, Target
from kdscdc.inspection.health.problem import EXAMPLES, Problem, listed

_PLAIN_TYPES = ("smallint", "integer", "bigint", "uuid", "date")
_NAMES_A_ROW = re.compile(r"(.*_)?id", re.IGNORECASE)


def failing_checks(warehouse: Warehouse, stale: Collection[Target]) -> Iterator[Problem]:
    """A problem for each check that rows break. One says nothing while it, or what it reads, awaits a rebuild."""
    unbuilt = {target.name for target in stale}
    unbuilt |= {target.name for target in warehouse.pipeline.downstream(unbuilt)}
    built = (target for target in warehouse.pipeline.checks if target.name not in unbuilt)
    return filter(None, (failure_of(warehouse, target) for target in built))


def failure_of(warehouse: Warehouse, target: Target) -> Problem | None:
    """How many rows break a check, and some of their keys."""
    if not ((check := target.check) and (table := fitted_table(warehouse, target))):
        return None
    [(rows,)] = warehouse.execute(f"select count(*) from {name('curated', target.name)}")
    if rows <= check.tolerated:
        return None
    columns = _naming_columns(table, check)
    keys = f": {','.join(columns)} {listed(_examples(table, columns), rows)}" if columns else ""
    return Problem(
        not check.is_warning,
        f"Check {check.title} fails for {rows:,} {'row' if rows == 1 else 'rows'}{keys}.",
        f"curated.{target.name} lists them. Mend them at the source, and it clears by itself. "
        f"Or mend the check in {target.file.name}.",
        targets=[target.name],
    )


def _naming_columns(table: CuratedTable, check: Check) -> tuple[str, ...]:
    """The key of the row that was checked, or else of the check's own. Without one, the columns that hold ids."""
    target = table.target
    ids = (each for each in target.columns if each in target.derived.identifiers or _NAMES_A_ROW.fullmatch(each))
    return check.named_by or target.key or tuple(ids)


def _examples(table: CuratedTable, columns: tuple[str, ...]) -> list[str]:
    """Some rows' keys, with a digest for each part that may be content."""
    target, types = table.target, table.layout.types
    identifiers = target.derived.identifiers if _reads_no_key_of_content(table.warehouse.pipeline, target) else ()
    is_plain = [each == "tenant_id" or each in identifiers or types[each] in _PLAIN_TYPES for each in columns]
    order = [each for each, plain in zip(columns, is_plain, strict=True) if plain]
    found = table.warehouse.execute(
        f"select source_database, {names_as_text(columns)} from {name('curated', target.name)} as failing "
        f"order by {names(['source_database', *order], 'failing')} limit {EXAMPLES}"
    )
    return [f"{shown(map(_masked, key, is_plain))} in {database}" for database, *key in found]


def _masked(value: str | None, is_plain: bool) -> str | None:
    return value if is_plain or value is None else f"#{digest(value)[:8]}"


def _reads_no_key_of_content(pipeline: Pipeline, target: Target) -> bool:
    """Whether what it takes for identifiers are the source's. A `key` that a user gave a target can be any column."""
    return all(
        column in each.derived.identifiers or each.select.types.get(column) in _PLAIN_TYPES
        for each in pipeline.upstream(target)
        for column in each.declared.key
    )
