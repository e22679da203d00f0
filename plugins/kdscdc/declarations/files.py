"""The YAML that users write, as pydantic models."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date, timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

import yaml
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PlainValidator,
    PositiveInt,
    ValidationError,
    field_validator,
    model_validator,
)

from kdscdc.declarations.redshift import RedshiftFile
from kdscdc.declarations.times import UTC, duration, time_zone
from kdscdc.errors import DeclarationError
from kdscdc.events.collations import Collation
from kdscdc.events.types import ColumnType
from kdscdc.formats.debezium.values.encoding import IntervalMode
from kdscdc.settings import BinaryMode, DecimalMode, TimeMode

_ONE_OR_SEVERAL = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
Names = Annotated[tuple[str, ...], _ONE_OR_SEVERAL, Field(min_length=1)]
"""A list of names. A single name needs no brackets."""
Slug = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]*$")]
Text = Annotated[str, Field(min_length=1)]
Strategy = Literal["merge", "changed_key_replace", "full_slice_refresh", "append_only", "documents"]
_PASSED_OVER = (".", "#", "~")


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Queue(Strict):
    transport: Literal["sqs", "kafka", "postgres"]
    connection: str
    queue: str | None = None
    variable: str | None = None
    topics: Names | None = None
    pattern: str | None = None
    group: str | None = None

    @model_validator(mode="after")
    def _names_one_source(self) -> Self:
        if self.transport == "postgres":
            if others := self.model_fields_set - {"transport", "connection"}:
                raise ValueError(f"expected no `{min(others)}` for postgres, which reads the `replication_slot`")
            return self
        wanted = ("queue", "variable") if self.transport == "sqs" else ("topics", "pattern")
        given = [name for name in ("queue", "variable", "topics", "pattern") if getattr(self, name)]
        if len(given) != 1 or given[0] not in wanted:
            raise ValueError(f"expected either `{wanted[0]}` or `{wanted[1]}` for {self.transport}")
        return self


class RelationFile(Strict):
    table: Slug | None = None
    key: Names | None = None
    tenant: str = "tenant_id"


class RouteFile(Strict):
    tenant: str | None = None
    business_date: Text | None = None
    parent: str | None = None
    link: Names | None = None
    when_null: Literal["shared", "ignored"] | None = None

    @model_validator(mode="after")
    def _is_direct_or_by_parent(self) -> Self:
        direct = self.tenant and not self.parent and not self.link
        inherited = self.parent and self.link and not self.tenant and not self.business_date
        if not direct and not inherited:
            raise ValueError("expected either `tenant` (and perhaps `business_date`), or `parent` and `link`")
        return self


class TableFile(Strict):
    source: Text | None = None
    former_sources: Names = ()
    key: Annotated[tuple[str, ...], _ONE_OR_SEVERAL]
    columns: dict[str, Annotated[ColumnType, PlainValidator(ColumnType.parse)]]
    excluded_columns: Names = ()
    former_names: dict[str, Names] = {}
    route: RouteFile | None = None
    shared: bool = False
    links: tuple[Names, ...] = ()
    relation: RelationFile = RelationFile()
    history: bool = False
    versions: bool = False
    streamed: bool = True

    @field_validator("route")
    @classmethod
    def _is_no_null(cls, route: RouteFile | None) -> RouteFile:
        if route is None:
            raise ValueError("expected a route. If all tenants are to share the table, remove the line")
        return route


class DbtFile(Strict):
    manifest: Text
    select: Names = ()


class PipelineFile(Strict):
    description: str = ""
    dag_prefix: Slug | None = None
    live_dag: Literal["micro_batch", "sync"] | None = None
    warehouse: str = "kdscdc_warehouse"
    source_connection: Text | None = None
    source_rate: PositiveInt | None = None
    reconcile_schedule: Text | None = "43 2 * * *"
    queues: dict[Slug, Queue] = Field(min_length=1)
    batch_messages: Annotated[PositiveInt, Field(le=1_000_000)] = 20_000
    tenant_mapping: Slug | None = None
    source_databases: dict[str, str] = {}
    decimal_handling_mode: DecimalMode | None = None
    time_precision_mode: TimeMode | None = None
    binary_handling_mode: BinaryMode | None = None
    interval_handling_mode: IntervalMode = "numeric"
    publication: Text | None = None
    replication_slot: Text | None = None
    collation: Annotated[Collation, PlainValidator(Collation.parse)] | None = None
    timezone: Annotated[str, PlainValidator(time_zone)] = UTC
    enums: dict[Slug, tuple[str, ...]] = {}
    source_types: dict[Text, Annotated[ColumnType, PlainValidator(ColumnType.parse)]] = {}
    ignored_tables: tuple[str, ...] = ("debezium_signal",)
    dbt: DbtFile | None = None
    tables: dict[Slug, TableFile] = Field(min_length=1)

    @property
    def slot_queue(self) -> str | None:
        """The queue that is a replication slot, if there is one."""
        return next((name for name, queue in self.queues.items() if queue.transport == "postgres"), None)

    @model_validator(mode="after")
    def _names_its_slot(self) -> Self:
        if sum(queue.transport == "postgres" for queue in self.queues.values()) > 1:
            raise ValueError("expected one queue with `transport: postgres`. Give each slot a pipeline of its own")
        if self.slot_queue and not (self.replication_slot and self.publication):
            raise ValueError("expected `replication_slot` and `publication`, which `transport: postgres` reads")
        return self


class PartitionFile(Strict):
    by: Literal["month", "tenant"]
    column: str = "tenant_id"


class CollectionFile(Strict):
    name: Slug
    fields: tuple[dict[str, Any], ...] = Field(min_length=1)
    options: dict[str, Any] = {}

    @model_validator(mode="after")
    def _fields_are_named_and_typed(self) -> Self:
        if not all(isinstance(field.get(part), str) for field in self.fields for part in ("name", "type")):
            raise ValueError("expected a `name` and a `type` in each of `fields`")
        return self


class CheckFile(Strict):
    not_null: Names = ()
    unique: Names = ()
    accepted_values: dict[str, Annotated[tuple[str | bool | int | float | date, ...], Field(min_length=1)]] = {}
    relationships: dict[str, Annotated[str, Field(pattern=r".\..")]] = {}
    condition: Text | None = None
    select: Text | None = None
    where: Text | None = None
    severity: Literal["error", "warn"] = "error"
    name: Text | None = None

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        kinds = ("not_null", "unique", "accepted_values", "relationships", "condition", "select")
        if sum(bool(getattr(self, kind)) for kind in kinds) != 1:
            raise ValueError(f"expected exactly one of {', '.join(kinds)} in each check")
        if self.select and (self.where or not self.name):
            raise ValueError("expected a `name` with `select`, and no `where`")
        if len({each.rpartition(".")[0] for each in self.relationships.values()}) > 1:
            raise ValueError("expected the columns of one table in `relationships`. Give each table a check")
        return self


class TargetFile(Strict):
    description: str = ""
    column_descriptions: dict[str, str] = {}
    checks: tuple[CheckFile, ...] = ()
    stored: bool = True
    key: Names = ()
    across_tenants: bool = False
    written_at: Slug | None = None
    strategy: Strategy | None = None
    scope: Names | None = None
    partition: PartitionFile | None = None
    window_seconds: NonNegativeFloat = 0
    clock_step: Annotated[timedelta, PlainValidator(duration)] | None = None
    collection: CollectionFile | None = None
    redshift: RedshiftFile | None = None
    changed_keys: Any = None
    """Nothing reads it, and `check` says so."""

    @model_validator(mode="after")
    def _has_a_table_for_its_options(self) -> Self:
        options = self.model_fields_set - {"description", "checks", "stored", "key", "across_tenants"}
        if options and not self.stored:
            raise ValueError(f"expected no `{min(options)}` with `stored: false`: only a table has one")
        return self


class LookupFile(Strict):
    description: str = ""
    columns: dict[str, str] = {}


def mistake(path: Path, field: str, expected: str) -> DeclarationError:
    """An error of one line, whatever it quotes."""
    return DeclarationError(" ".join(f"{path}: {field}: {expected}".splitlines()))


def files_in(folder: Path, pattern: str) -> list[Path]:
    """The files that a user wrote, in order. Editors and systems leave others, such as `._a.sql` and `~$a.csv`."""
    return sorted(path for path in folder.glob(pattern) if not path.name.startswith(_PASSED_OVER))


def files_under(folder: Path, pattern: str = "*") -> list[Path]:
    """The files that a user wrote in a folder and its subfolders, in order. Links to one folder count once."""
    found, seen = [], {folder.resolve()}
    folders = [folder]
    for each in folders:
        for path in files_in(each, "*"):
            if not path.is_dir():
                found += [path] if path.match(pattern) else []
            elif path.resolve() not in seen:
                seen.add(path.resolve())
                folders.append(path)
    return sorted(found)


def state_of(files: Iterable[Path]) -> frozenset[tuple[Path, int, int]]:
    """What tells whether any of the files was saved since. One that is gone meanwhile is left out."""
    states = set()
    for file in files:
        with suppress(OSError):
            found = file.stat()
            states.add((file, found.st_mtime_ns, found.st_size))
    return frozenset(states)


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        raise DeclarationError(f"{path}: expected this file, but it is missing") from None
    except OSError as error:
        raise DeclarationError(f"{path}: expected a file that can be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise DeclarationError(f"{path}: expected UTF-8 text; save the file as UTF-8") from None


class _Loader(yaml.SafeLoader):
    """A loader that refuses a repeated key, and does not read a column named `no` or `on` as a boolean."""

    allows_blanks = False
    """Whether a field may have nothing after its colon. YAML reads that as null, which mostly turns something off."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.tag != "tag:yaml.org,2002:merge":
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"`{key.value}` stands twice", problem_mark=key.start_mark)
                seen.add(key.value)
                key.tag = "tag:yaml.org,2002:str"
        return super().construct_mapping(node, deep)


_Loader.add_constructor(
    "tag:yaml.org,2002:bool", lambda _, node: {"true": True, "false": False}.get(node.value.lower(), node.value)
)


class FormLoader(_Loader):
    """A loader for a file that is written with fields to fill in, or to leave blank."""

    allows_blanks = True


class TextLoader(FormLoader):
    """A loader for rows, whose values stay text for PostgreSQL. YAML would make 1.10 into 1.1, and 04:00 into 240."""


for _kind in ("bool", "int", "float", "timestamp"):
    TextLoader.add_constructor(f"tag:yaml.org,2002:{_kind}", lambda _, node: node.value)


Model = TypeVar("Model", bound=BaseModel)


def read_yaml(path: Path, model: type[Model], loader: type[_Loader] = _Loader) -> Model:
    """Read a file into its model. The error has a line for each mistake."""
    content, blanks = _parse(path, loader)
    problems = dict.fromkeys(blanks, "expected a value after the colon. Give one, or remove the line")
    try:
        found = model.model_validate(content or {})
        if not problems:
            return found
    except ValidationError as error:
        for problem in error.errors():
            is_unknown = problem["type"] == "extra_forbidden"
            expected = "no such field; the manual lists them" if is_unknown else problem["msg"]
            field = ".".join(map(str, problem["loc"])) or "(top level)"
            problems.setdefault(field, expected.removeprefix("Value error, "))
    raise DeclarationError("\n".join(str(mistake(path, *each)) for each in problems.items()))


def _parse(path: Path, loader: type[_Loader]) -> tuple[Any, list[str]]:
    """The file's content, and the fields that must not be blank but are."""
    try:
        reader = loader(read_text(path))
        if not (node := reader.get_single_node()):
            return None, []
        blanks = [] if loader.allows_blanks else list(_blank_fields(node))
        return reader.construct_document(node), blanks
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        cause = " ".join(str(error).split())
        if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
            marked = ((error.context, error.context_mark), (error.problem, error.problem_mark))
            cause = ": ".join(f"{text} (line {mark.line + 1})" if mark else text for text, mark in marked if text)
        raise DeclarationError(f"{path}: expected YAML: {cause}") from None


def _blank_fields(node: yaml.Node, field: tuple[str, ...] = ()) -> Iterator[str]:
    if isinstance(node, yaml.MappingNode):
        for key, value in node.value:
            yield from _blank_fields(value, (*field, str(key.value)))
    elif isinstance(node, yaml.SequenceNode):
        for number, value in enumerate(node.value):
            yield from _blank_fields(value, (*field, str(number)))
    elif field and node.tag == "tag:yaml.org,2002:null" and not node.value:
        yield ".".join(field)
