"""How a target is stored, and the SQL that follows from it."""

import functools
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import msgspec

from kdscdc.db.connection import Connection
from kdscdc.db.statements import render
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.declarations.targets import Target


class Layout(msgspec.Struct, frozen=True):
    columns: tuple[tuple[str, str], ...]
    key: tuple[str, ...]
    scope: tuple[str, ...]
    partition: tuple[str, str] | None
    """By month or by tenant, and the column."""
    documents: bool

    @property
    def types(self) -> dict[str, str]:
        return dict(self.columns)

    @property
    def scope_types(self) -> list[str]:
        return [self.types[name] for name in self.scope]

    @property
    def part_type(self) -> str:
        """The type of what names a partition."""
        return self.types["tenant_id"] if self.partition and self.partition[0] == "tenant" else "date"


@dataclass(frozen=True)
class Registration:
    pipeline: str
    layout: Layout
    fingerprint: str
    stale_since: datetime | None


def registration(connection: Connection, name: str) -> Registration | None:
    query = "select pipeline, layout::text, fingerprint, stale_since from cdc.targets where name = %s"
    for pipeline, layout, fingerprint, stale_since in connection.execute(query, (name,)):
        return Registration(pipeline, msgspec.json.decode(layout, type=Layout), fingerprint, stale_since)
    return None


@dataclass(frozen=True)
class Stored:
    """A target together with its table."""

    pipeline: Pipeline
    target: Target
    layout: Layout

    def statement(self, template: str, **options: Any) -> str:
        return _statement(self, template, tuple(options.items()))

    def strategy_statement(self, partitions: int | None = None, repair: bool = False) -> str:
        """An append-only target is repaired, after an erasure or a mapping change, as a merge."""
        strategy = "merge" if repair and self.target.strategy == "append_only" else self.target.strategy
        return self.statement(f"strategies/{strategy}.sql", partitions=partitions)


@functools.lru_cache(1024)
def _statement(stored: Stored, template: str, options: tuple[tuple[str, Any], ...]) -> str:
    project_dir = stored.pipeline.settings.project_dir
    return render(template, project_dir, target=stored.target, layout=stored.layout, **dict(options))


def layout_with(target: Target, types: dict[str, str]) -> Layout:
    partition = (target.partition.by, target.partition.column) if target.partition else None
    return Layout(tuple(types.items()), target.key, target.scope, partition, bool(target.collection))


def preview(pipeline: Pipeline, target: Target) -> str:
    """The target's statement, without asking the database. Only the types of computed key columns are guessed."""
    types = dict.fromkeys(target.columns, "text") | dict(zip(target.scope, target.paths[0].end.types, strict=True))
    types |= {name: o.input.columns.get(o.column, "text") for name, o in target.select.origins.items()}
    stored = Stored(pipeline, target, layout_with(target, types))
    return stored.strategy_statement(1 if target.anchor else None).replace("%%", "%")
