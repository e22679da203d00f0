"""Making a target's steps from all of staging, and writing the target from them."""

import itertools
import logging
from collections.abc import Callable, Sequence
from functools import partial

import psycopg
from more_itertools import chunked

from kdscdc.changes import sets
from kdscdc.curation.refreshing.selection import source_databases_of
from kdscdc.curation.scopes import deferred
from kdscdc.curation.scopes.copied_companies import awaits_remapping
from kdscdc.curation.scopes.scope import ScopeKey, by_nulls, chunk_size
from kdscdc.curation.scopes.waiting import waiting_for
from kdscdc.curation.statements.target_inputs import select_statement
from kdscdc.curation.steps.built import BuiltPlan, built_plan
from kdscdc.curation.steps.failures import StepsError, all_or_nothing, give_up_steps
from kdscdc.curation.steps.statements import StepSql, stored_terms
from kdscdc.curation.steps.writing import StepWriter
from kdscdc.curation.store import registry, steps
from kdscdc.curation.store.tables import CuratedTable
from kdscdc.curation.vetting.parse_tree import parse_tree, plain_select, users_part
from kdscdc.curation.writing import set_aside
from kdscdc.curation.writing.guard import RowError, guarded, guarded_stream
from kdscdc.curation.writing.journal import Counts
from kdscdc.curation.writing.writes import Writer, target_transaction
from kdscdc.db.connection import Connection, retry_conflicts, scanning
from kdscdc.db.quoting import name, names
from kdscdc.db.replica_identity import identify_table
from kdscdc.db.runs import Run
from kdscdc.db.statements import Statements
from kdscdc.declarations.plans import SCHEMA, Plan, PlannedStep
from kdscdc.declarations.targets import Target

logger = logging.getLogger(__name__)

_sql = Statements(__file__)


def split_target(table: CuratedTable, plan: Plan, run: Run, wait: float | None) -> Counts | None:
    """Give the target these steps, in one transaction. None if they fail: it is then as it was, with no steps."""
    if awaits_remapping(table.warehouse, table.target):
        return None
    return write_by_steps(table, run, wait, lambda writer: build_steps(writer, plan))


@retry_conflicts
def write_by_steps(table: CuratedTable, run: Run, wait: float | None, work: Callable[[Writer], None]) -> Counts | None:
    with target_transaction(table, run, wait) as (set_id, waiting):
        writer = Writer.by_steps(table, set_id, waiting)
        try:
            work(writer)
        except StepsError as error:
            give_up_steps(table, error)
            return None
        writer.record(run)
    return writer.counts


def build_steps(writer: Writer, plan: Plan) -> None:
    """Make the steps anew and write the whole target, which applies all that waits for it. It does all or nothing.

    The transaction sees one moment, so the sets that are pending in it are just those whose rows it reads. A SELECT
    that has yet to pass its trial may fail for no row.
    """
    table, connection, target = writer.table, writer.table.connection, writer.table.target
    found = registry.registration(connection, target.name)
    is_strict, databases = bool(found and found.on_trial), tuple(source_databases_of(table.warehouse, target))
    with all_or_nothing(writer):
        _refuse_unknown_parts(table)
        steps.drop_steps(connection, target.name)
        build = steps.Build(plan.fingerprint, plan.is_thorough, _create_tables(connection, plan), databases)
        steps.record_build(connection, target.name, build)
        step_writer = StepWriter(writer, built_plan(plan, table.layout, build))
        for step in plan.steps:
            try:
                with connection.transaction(), scanning(connection):
                    _fill_at_once(step_writer, step)
            except (RowError, psycopg.errors.ProgramLimitExceeded):
                if is_strict:
                    raise
                _fill_by_key(step_writer, step)
            _analyze(connection, [step.totals, *(terms.name for terms in step.terms)])
        if is_strict:
            set_aside.forget_target(connection, target.name)
        pending = list(waiting_for(connection, target).sets)
        write_rest(step_writer, pending, is_strict)
    sets.mark_applied(connection, target, pending)
    deferred.forget_target(connection, target.name)
    if started := sets.unstarted_databases(table.warehouse, target):
        registry.mark_started(connection, target, started)
    logger.info("%s is kept by %d steps, which were built anew", target.name, len(plan.steps))


def write_rest(step_writer: StepWriter, pending: Sequence[int], is_strict: bool) -> None:
    """Write the whole target from its steps. Rows that were added by hand may be of any source database."""
    writer, rest = step_writer.writer, step_writer.table_of(step_writer.built.plan.rest)
    stored = rest.warehouse.execute(f"select distinct source_database from {name('curated', rest.target.name)}")
    for source_database in dict.fromkeys([*step_writer.built.build.source_databases, *(each for (each,) in stored)]):
        write = partial(writer.write_from, rest) if is_strict else step_writer.write_rest
        write(source_database, rest.target.whole, [ScopeKey(())])
    step_writer.finish(lambda: sets.read_changes(rest.connection, pending, list(rest.target.columns_read), ["before"]))


def _refuse_unknown_parts(table: CuratedTable) -> None:
    nodes = list(users_part(parse_tree(table.connection, plain_select(table.target))).walk())
    used = {
        "aggregates": [node["aggfnoid"] for node in nodes if node["aggfnoid"]],
        "collations": [node["collOid"] for node in nodes if node["collOid"]],
    }
    for (part,) in table.connection.execute(_sql("unknown"), used):
        raise StepsError(f"its SELECT uses {part}")


def _create_tables(connection: Connection, plan: Plan) -> steps.StoredTypes:
    """Make the steps' tables and views, empty. PostgreSQL gives each column the type that its SELECT does."""
    types: dict[str, dict[str, str]] = {}
    for step in plan.steps:
        for terms in step.terms:
            statement = f"create table {name(SCHEMA, terms.name)} as {_all_terms(step, terms)} with no data"
            connection.execute(statement % {"source_database": "''"}, prepare=False)
            identify_table(connection, SCHEMA, terms.name)
            types[terms.name] = _types(connection, terms.name)
        sql = StepSql(step, types)
        totals = f"create table {name(SCHEMA, step.totals)} with (fillfactor = 90) as {sql.all_totals} with no data"
        connection.execute(f"{totals}; {sql.create_view()}", {}, prepare=False)
        types[step.view] = _types(connection, step.view)
    return tuple((table, tuple(columns.items())) for table, columns in types.items())


def _all_terms(step: PlannedStep, terms: Target) -> str:
    return stored_terms(step, terms, select_statement(terms))


def _fill_at_once(step_writer: StepWriter, step: PlannedStep) -> None:
    connection, built = step_writer.writer.table.connection, step_writer.built
    for terms in step.terms:
        for source_database in built.build.source_databases:
            _insert(connection, terms.name, _all_terms(step, terms), source_database)
    _analyze(connection, [terms.name for terms in step.terms])
    _insert(connection, step.totals, built.steps[step].all_totals, "")
    _index(connection, built, step)


def _insert(connection: Connection, table: str, rows: str, source_database: str) -> None:
    statement = f"with _added as (insert into {name(SCHEMA, table)} {rows}) select to_json(%(source_database)s::text)"
    guarded(connection, statement, {"source_database": source_database})


def _fill_by_key(step_writer: StepWriter, step: PlannedStep) -> None:
    """The slow way, which finds the terms that fail. If even their scopes cannot be listed, the steps fail."""
    _index(step_writer.writer.table.connection, step_writer.built, step)
    for terms, source_database in itertools.product(step.terms, step_writer.built.build.source_databases):
        table, main = step_writer.table_of(terms), terms.scopes[0]
        listed = f"to_json({table.paths(main).as_text(list(map(name, main.columns)))})"
        statement = f"select {listed} from ({select_statement(terms)}) as q group by {names(main.columns) or '()'}"
        with guarded_stream(table.connection, statement, {"source_database": source_database}) as found:
            for some in (some for chunk in chunked(map(tuple, found), chunk_size(main)) for some in by_nulls(chunk)):
                step_writer.write_terms(step, terms, source_database, main, list(map(ScopeKey, some)))


def _index(connection: Connection, built: BuiltPlan, step: PlannedStep) -> None:
    connection.execute(f"alter table {name(SCHEMA, step.totals)} add primary key (_id)", {}, prepare=False)
    for table, indexes in built.steps[step].indexes(built.plan).items():
        for index in indexes:
            connection.execute(f"create index on {name(SCHEMA, table)} {index.definition}", {}, prepare=False)


def _types(connection: Connection, table: str) -> dict[str, str]:
    return dict(connection.execute(_sql("types"), {"table": name(SCHEMA, table)}).fetchall())


def _analyze(connection: Connection, tables: list[str]) -> None:
    listed = ", ".join(name(SCHEMA, each) for each in tables)
    connection.execute(f"set local default_statistics_target = 10; analyze {listed}", {}, prepare=False)
