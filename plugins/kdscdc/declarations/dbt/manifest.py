"""The parts of dbt's `manifest.json` that kdscdc reads."""

import re
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, field

from kdscdc.declarations.files import mistake, read_text
from kdscdc.errors import DeclarationError

_TESTED_VERSION = "v12"
COMPILE = "Write it with `dbt compile --full-refresh`"


class Hook(Struct):
    sql: str


class Config(Struct):
    materialized: str | None = None
    meta: dict[str, Any] = {}
    full_refresh: bool | None = None
    pre_hooks: list[Hook] = field(default_factory=list, name="pre-hook")
    post_hooks: list[Hook] = field(default_factory=list, name="post-hook")
    # Of a test:
    severity: str = "error"
    where: str | None = None
    limit: int | None = None
    fail_calc: str = "count(*)"
    warn_if: str = "!= 0"
    error_if: str = "!= 0"
    # Of a snapshot:
    strategy: str | None = None
    unique_key: str | list[str] | None = None
    check_cols: str | list[str] | None = None
    updated_at: str | None = None
    hard_deletes: str | None = None
    snapshot_meta_column_names: dict[str, str | None] = {}
    dbt_valid_to_current: str | None = None
    # Of a seed:
    column_types: dict[str, str] = {}
    delimiter: str = ","
    quote_columns: bool | None = None


class Needs(Struct):
    nodes: list[str] = []
    macros: list[str] = []


class Column(Struct):
    description: str = ""


class GenericTest(Struct):
    name: str
    kwargs: dict[str, Any] = {}


class Resource(Struct):
    """A model, a test, a seed, a snapshot or a source."""

    unique_id: str
    name: str
    resource_type: str
    package_name: str
    original_file_path: str
    fqn: list[str]
    alias: str | None = None
    relation_name: str | None = None
    description: str = ""
    columns: dict[str, Column] = {}
    tags: list[str] = []
    meta: dict[str, Any] = {}
    config: Config = field(default_factory=Config)
    depends_on: Needs = field(default_factory=Needs)
    language: str = "sql"
    raw_code: str = ""
    compiled_code: str | None = None
    attached_node: str | None = None
    test_metadata: GenericTest | None = None
    root_path: str | None = None

    @property
    def place(self) -> tuple[str, ...]:
        """Its schema and its table, as PostgreSQL reads their names. An ephemeral model has none."""
        parts = re.findall(r'"((?:[^"]|"")+)"|([^."]+)', self.relation_name or "")
        return tuple(in_quotes.replace('""', '"') or bare.lower() for in_quotes, bare in parts[-2:])


class Macro(Struct):
    macro_sql: str
    depends_on: Needs = field(default_factory=Needs)


class Metadata(Struct):
    dbt_schema_version: str
    adapter_type: str | None = None
    project_name: str | None = None
    invocation_id: str | None = None


class _Versioned(Struct):
    metadata: Metadata


class Manifest(_Versioned):
    nodes: dict[str, Resource]
    sources: dict[str, Resource]
    macros: dict[str, Macro]


class _RunResults(_Versioned):
    args: dict[str, Any] = {}


def read_manifest(path: Path) -> Manifest:
    text = read_text(path)
    try:
        metadata = msgspec.json.decode(text, type=_Versioned).metadata
        version = metadata.dbt_schema_version.rpartition("/dbt/")[2].removesuffix(".json")
        if version != f"manifest/{_TESTED_VERSION}":
            expected = f"expected manifest/{_TESTED_VERSION}, the only tested one, which dbt 1.8 to 1.11 write"
            raise mistake(path, "dbt_schema_version", f"{expected}; found {version}")
        if metadata.adapter_type != "postgres":
            expected = f"expected SQL that was compiled for postgres; found {metadata.adapter_type}"
            raise mistake(path, "adapter_type", expected)
        return msgspec.json.decode(text, type=Manifest)
    except msgspec.DecodeError as error:
        raise DeclarationError(f"{path}: expected dbt's manifest: {error}. {COMPILE}") from None


def was_full_refresh(run_results: Path, manifest: Manifest) -> bool:
    """Whether dbt's record of the command that wrote the manifest is there, and has `--full-refresh`."""
    try:
        results = msgspec.json.decode(read_text(run_results), type=_RunResults)
    except (DeclarationError, msgspec.DecodeError):
        return False
    return results.metadata.invocation_id == manifest.metadata.invocation_id and bool(results.args.get("full_refresh"))
