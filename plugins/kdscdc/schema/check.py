"""Checking the declarations against the database, by a rehearsal of the upgrade."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import psycopg

from kdscdc.curation.editing.edit import rehearsed_edit
from kdscdc.curation.editing.replacing import InTheWayError
from kdscdc.curation.store.tables import CuratedTable, open_table
from kdscdc.curation.vetting.refusals import mixing_refusal, select_refusal
from kdscdc.db.bound_rows import bind_columns
from kdscdc.db.connection import connect, describe, use_indexes
from kdscdc.db.editions import editions_of
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.editions import declared_name
from kdscdc.declarations.files import mistake
from kdscdc.declarations.pipeline import Pipeline, Project, targets_folder
from kdscdc.declarations.tables import MAPPING_COLUMNS, Input
from kdscdc.declarations.target_tests import stray_tests
from kdscdc.declarations.targets import Target
from kdscdc.errors import DeclarationError
from kdscdc.inspection.explain import EVERY_PARTITION, widenings
from kdscdc.schema.unfit_targets import stopping_unfit
from kdscdc.schema.upgrade import derive_tables


@dataclass(frozen=True)
class Checked:
    warnings: list[str] = field(default_factory=list)
    mistakes: list[str] = field(default_factory=list)


def stray_files(project: Project) -> list[str]:
    """The mistakes of files that belong to no target. They do not count against a pipeline's health."""
    return [found for each in project.pipelines for found in stray_tests(targets_folder(each.settings, each.name))]


def check(url: str, pipelines: Sequence[Pipeline]) -> Checked:
    """Rehearse `db upgrade`, and plan every target's SQL, in a transaction that is rolled back."""
    from kdscdc.db.migrate import migrated  # Alembic is slow to import, and most commands do not need it.

    checked, connection = Checked(), connect(url)
    with migrated(connection, keep=False):
        declared = [Warehouse(connection, each) for each in pipelines]
        warehouses = stopping_unfit(declared, partial(derive_tables, reroute=False), and_lossy=True)
        use_indexes(connection)
        for warehouse in warehouses:
            pipeline = warehouse.pipeline
            checked.mistakes.extend(pipeline.mistakes)
            if not (pipeline.settings.project_dir / "dags" / f"{pipeline.name}.py").exists():
                missing = f"Pipeline {pipeline.name} has no dags/{pipeline.name}.py. Copy another pipeline's."
                checked.warnings.append(missing)
            for target in pipeline.targets.values():
                _check_declared(warehouse, target, checked)
    return checked


def _check_declared(warehouse: Warehouse, target: Target, checked: Checked) -> None:
    """Check a target on its table. Edited ones are checked on their shadows, together with the first of them."""
    editions = editions_of(warehouse)
    try:
        if target.name not in editions.edited:
            with warehouse.connection.transaction():
                _check_table(open_table(warehouse, target), checked)
        elif target is editions.swapped_with(target)[0]:
            with rehearsed_edit(warehouse, target) as shadows:
                for shadow in shadows:
                    _check_table(shadow, checked)
    except (DeclarationError, InTheWayError) as error:
        checked.mistakes.append(str(error))


def _check_table(table: CuratedTable, checked: Checked) -> None:
    target = table.target
    refusals = filter(None, [mixing_refusal(target), select_refusal(table.warehouse, target)])
    checked.mistakes.extend(each.replace(target.name, declared_name(target.name)) for each in refusals)
    checked.warnings.extend(each.replace(target.name, declared_name(target.name)) for each in _check_target(table))


def _plan(table: CuratedTable) -> None:
    target = table.target
    parameters: dict[str, Any] = {"source_database": "", "set_id": 0, "position": None, "written_at": None}
    parameters |= bind_columns("s", [[]] * (len(target.scope_columns) + 1))
    for number, path in enumerate(target.paths):
        parameters |= bind_columns(f"k{number}_", [[]] * (len(path.recorded) + 1))
    for scope in target.scopes:
        paths, locate = table.paths(scope), bool(target.anchor) and scope.columns == target.scope
        reach = [paths.reach(tuple(paths.paths), False, False, locate)] if scope.columns and paths.paths else []
        for statement in (*reach, table.sql_of(scope).write()):
            try:
                table.connection.execute(f"explain {statement}", parameters)
            except psycopg.Error as error:
                raise mistake(target.file, "SELECT", f"PostgreSQL refuses it: {describe(error)}") from None


def _check_target(table: CuratedTable) -> Iterator[str]:
    target = table.target
    _plan(table)
    if target.declared.changed_keys is not None:
        yield f"{target.name}: `changed_keys` is ignored, because the SELECT gives the paths. Delete it."
    yield from (f"{target.name}: {widening}" for widening in widenings(target))
    for input_, columns in target.reads.items():
        if isinstance(input_, Input) and input_.table.mapped:
            for column in sorted(MAPPING_COLUMNS.keys() & input_.table.columns.keys() & set(columns)):
                yield f"{target.name}: {input_.name}.{column} is the table's own column, and not the tenant mapping's."
    if target.partition and not target.anchor and target.strategy != "append_only":
        yield f"{target.name}: {EVERY_PARTITION}"
