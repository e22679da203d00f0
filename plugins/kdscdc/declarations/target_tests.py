"""A target's tests: a few input rows and the rows expected of them, in `NAME.tests.yaml` beside its SELECT."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import Field, RootModel

from kdscdc.declarations.files import Strict, TextLoader, files_under, mistake, read_yaml
from kdscdc.declarations.tables import Input, Table
from kdscdc.declarations.targets import Target
from kdscdc.errors import DeclarationError

SUFFIX = ".tests.yaml"
DEFAULT_TENANT = "1"
Value = str | list[str | None] | None
Row = dict[str, Value]


class TargetTest(Strict):
    given: dict[str, list[Row]] = Field(default_factory=dict)
    now: str | None = None
    """What the clock says."""
    expect: list[Row]


class _TestsFile(RootModel[dict[str, TargetTest]]):
    """A target's tests, by the name of each."""


def tests_file(target: Target) -> Path:
    return target.file.with_name(target.name + SUFFIX)


def read_tests(target: Target) -> dict[str, TargetTest]:
    path = tests_file(target)
    return _read(path) if path.exists() else {}


def _read(path: Path) -> dict[str, TargetTest]:
    return read_yaml(path, _TestsFile, TextLoader).root


def files_of_tests(folder: Path) -> list[Path]:
    """A folder's files of tests, the misnamed ones too."""
    return files_under(folder, "*.test*.y*ml")


def mistakes_in_tests(folder: Path) -> Iterator[str]:
    """The mistakes in a folder's files of tests. They stop no target."""
    for path in files_of_tests(folder):
        try:
            if not path.name.endswith(SUFFIX):
                raise mistake(path, "file name", f"expected a file of tests to end in {SUFFIX}")
            _read(path)
        except DeclarationError as error:
            yield from str(error).splitlines()


def stray_tests(folder: Path) -> Iterator[str]:
    """A mistake for each file of tests that is named after no target, and so would never run."""
    for path in files_under(folder, f"*{SUFFIX}"):
        if not any(path.with_name(path.name.removesuffix(SUFFIX) + each).exists() for each in (".sql", ".SQL")):
            yield str(mistake(path, "file name", f"expected a target's name before {SUFFIX}, and its SELECT beside it"))


def with_routes(input_: Input, given: Mapping[str, list[Row]]) -> list[Row]:
    """An input's rows, each with the tenant and the business date that routing would give it, unless it has its own."""
    rows = []
    for row in given.get(input_.name, []):
        routed = _route(input_.table, row, given) if input_.table.routed else {}
        if _is_ignored(input_.table, row, given):
            continue
        offered = {"source_database": "test"} | routed
        rows.append({column: value for column, value in offered.items() if column in input_.columns} | row)
    return rows


def _is_ignored(table: Table, row: Row, given: Mapping[str, list[Row]]) -> bool:
    if any(row.get(column, "") is None for column in table.nullable_route):
        return table.when_null == "ignored"
    return bool(table.parent and (parent := _parent_of(table, row, given)) and _is_ignored(table.parent, parent, given))


def _parent_of(table: Table, row: Row, given: Mapping[str, list[Row]]) -> Row | None:
    assert table.parent
    link, candidates = [row.get(column) for column in table.link], reversed(given.get(table.parent.name, []))
    return next((each for each in candidates if [each.get(column) for column in table.parent.key] == link), None)


def _route(table: Table, row: Row, given: Mapping[str, list[Row]]) -> dict[str, Any]:
    """The columns that routing would give a row. With no mapping, a day is one of UTC."""
    route: dict[str, Any] = {"tenant_id": DEFAULT_TENANT}
    if any(row.get(column, "") is None for column in table.nullable_route):
        return {"tenant_id": None}
    if table.tenant:
        route["tenant_id"] = route[table.tenant] = row.get(table.tenant) or row.get("tenant_id") or DEFAULT_TENANT
        if table.business_date and isinstance(moment := row.get(table.business_date), str):
            route["business_date"] = moment
    elif table.parent and (parent := _parent_of(table, row, given)):
        inherited = _route(table.parent, parent, given) | parent
        shared = ("tenant_id", "business_date", "company_id", "timezone", "day_starts_at")
        route = {column: inherited[column] for column in shared if column in inherited and column not in table.columns}
    return route
