"""Running targets' tests on temporary tables, in a transaction that is rolled back."""

import uuid
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import psycopg

from kdscdc.curation.statements.target_inputs import select_over
from kdscdc.db.connection import Connection, connect, in_time_zone
from kdscdc.db.own_types import create_text_types
from kdscdc.db.quoting import name, names, names_as_text
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.inputs import Readable, TargetInput
from kdscdc.declarations.lookups import LookupInput
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.declarations.tables import Input
from kdscdc.declarations.target_tests import Row, TargetTest, Value, read_tests, with_routes
from kdscdc.declarations.targets import Target
from kdscdc.errors import KdscdcError
from kdscdc.staging.store.enums import sync_enums

_COMPARED_AS = {
    **{"json": "::jsonb", "json[]": "::jsonb[]"},
    **dict.fromkeys(("point", "point[]", "xml", "xml[]"), "::text"),
}
"""For the types that have no `=`. The spacing of json is nothing to test."""
_Texts = tuple[str | None, ...]


@dataclass(frozen=True)
class TestResult:
    target: Target
    name: str
    failures: list[str]


def run_tests(url: str, targets: Sequence[tuple[Pipeline, Target]]) -> list[TestResult]:
    from kdscdc.db.migrate import migrated  # Alembic is slow to import, and most commands do not need it.

    tests = [(pipeline, target, *test) for pipeline, target in targets for test in read_tests(target).items()]
    connection, results = connect(url), []
    with migrated(connection, keep=False):
        for pipeline in {pipeline for pipeline, *_ in tests}:
            create_text_types(
                connection, (kind for table in pipeline.tables.values() for kind in table.columns.values())
            )
            sync_enums(Warehouse(connection, pipeline))
        for pipeline, target, title, test in tests:
            try:
                with connection.transaction(force_rollback=True), in_time_zone(connection, pipeline.file.timezone):
                    failures = list(_Trial(connection, pipeline, test).failures(target))
            except KdscdcError as error:
                failures = [str(error)]
            except psycopg.Error as error:
                # These rows are the test's own, so PostgreSQL's words may quote them.
                failures = [f"PostgreSQL refuses it: {error.diag.message_primary or error}"]
            results.append(TestResult(target, title, failures))
    return results


@dataclass
class _Trial:
    """One test. Each input and each result is a temporary table."""

    connection: Connection
    pipeline: Pipeline
    test: TargetTest
    tables: dict[str, str] = field(default_factory=dict)
    nicknames: dict[str, str] = field(default_factory=dict)
    """By uuid, the word that the test wrote for it."""

    def failures(self, target: Target) -> Iterator[str]:
        result = self._result(target)
        if unknown := self.test.given.keys() - self.tables.keys() - self.pipeline.inputs.keys():
            read = ", ".join(self.tables)
            raise KdscdcError(f"`given` has {min(unknown)}, which the SELECT does not read. It reads {read}.")
        named = {column for row in self.test.expect for column in row}
        columns = [column for column in target.columns if column in named or not named]
        self.connection.execute(f"create temporary table expected (like {result})", {})
        self._fill("expected", "expect", self.test.expect)
        twice = f"select {names_as_text(target.key)} from {result} group by {names(target.key)} having count(*) > 1"
        for key in self.connection.execute(twice, {}) if target.key else ():
            yield f"The SELECT gives several rows for the key {self._shown(target.key, key)}."
        key = target.key if set(target.key) <= set(columns) else ()
        yield from self._differences(
            columns, key, self._only(columns, "expected", result), self._only(columns, result, "expected")
        )

    def _differences(
        self, columns: list[str], key: Sequence[str], missing: list[_Texts], extra: list[_Texts]
    ) -> Iterator[str]:
        def key_of(row: _Texts) -> _Texts:
            return tuple(row[columns.index(column)] for column in key)

        keys = Counter(map(key_of, extra))
        partners = {key_of(row): row for row in extra if keys[key_of(row)] == 1 and (key or len(missing) == 1)}
        for wanted in missing:
            if not (found := partners.pop(key_of(wanted), None)):
                yield f"Missing: {self._shown(columns, wanted)}"
                continue
            extra.remove(found)
            row = f"In the row {self._shown(key, key_of(wanted))}: " if key else ""
            for column, expected, actual in zip(columns, wanted, found, strict=True):
                if expected != actual:
                    yield f"{row}{column} is {self._word(actual)}, and {self._word(expected)} was expected."
        yield from (f"Not expected: {self._shown(columns, row)}" for row in extra)

    def _only(self, columns: list[str], table: str, other: str) -> list[_Texts]:
        query = "select attname, format_type(atttypid, null) from pg_attribute where attrelid = %s::regclass"
        types = dict(self.connection.execute(query, (table,)).fetchall())
        compared = ", ".join(name(each) + _COMPARED_AS.get(types[each], "") for each in columns)
        difference = f"select {compared} from {table} except all select {compared} from {other}"
        found = self.connection.execute(f"select {names_as_text(columns)} from ({difference}) as d order by 1", {})
        return found.fetchall()

    def _result(self, target: Target, *, empty: bool = False) -> str:
        inputs = {input_.name: self._input(input_) for input_ in target.reads}
        table = name(f"result of {target.name}")
        rows = select_over(target, inputs, self.test.now or "now")
        self.connection.execute(f"create temporary table {table} as {rows}{' with no data' * empty}", {})
        return table

    def _input(self, input_: Readable) -> str:
        """An input's table. Unless its rows are given, a target is computed and a lookup table has its file's."""
        if input_.name in self.tables:
            return self.tables[input_.name]
        rows = self.test.given.get(input_.name)
        if isinstance(input_, TargetInput):
            table = self._result(self.pipeline.targets[input_.target], empty=rows is not None)
            self.connection.execute(f"alter table {table} add source_database text default 'test'", {})
        else:
            table, types = name(f"given {len(self.tables)}"), dict(input_.columns)
            if isinstance(input_, Input):
                types |= {column: kind.definition for column, kind in input_.table.columns.items()}
                rows = with_routes(input_, self.test.given)
            elif isinstance(input_, LookupInput) and rows is None:
                rows = [dict(zip(input_.columns, row, strict=True)) for row in input_.rows]
            columns = ", ".join(f"{name(column)} {kind}" for column, kind in types.items())
            self.connection.execute(f"create temporary table {table} ({columns})", {})
        self.tables[input_.name] = table
        self._fill(table, f"given.{input_.name}", rows or [])
        return table

    def _fill(self, table: str, place: str, rows: Sequence[Row]) -> None:
        described = self.connection.execute(f"select * from {table} limit 0", {}).description or ()
        is_uuid = {column.name: column.type_display.startswith("uuid") for column in described}
        for row in filter(None, rows):
            if unknown := row.keys() - is_uuid.keys():
                raise KdscdcError(f"`{place}` has a column {min(unknown)}. There are: {', '.join(is_uuid)}.")
            values = [self._uuids(value) if is_uuid[column] else value for column, value in row.items()]
            self.connection.execute(
                f"insert into {table} ({names(row)}) values ({', '.join(['%s'] * len(row))})", values
            )

    def _uuids(self, value: Value) -> object:
        """The value, with a uuid in place of any word that stands for one."""
        if isinstance(value, list):
            return [self._uuids(each) for each in value]
        if value is None:
            return None
        try:
            return str(uuid.UUID(value))
        except ValueError:
            self.nicknames[made := str(uuid.uuid5(uuid.NAMESPACE_OID, value))] = value
            return made

    def _word(self, value: str | None) -> str:
        return "null" if value is None else self.nicknames.get(value, value) or '""'

    def _shown(self, columns: Sequence[str], values: _Texts) -> str:
        return ", ".join(f"{column}={self._word(values[n])}" for n, column in enumerate(columns))
