"""Which targets have a table, how it is stored, and whether its rows may be stale."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

import msgspec

from kdscdc.db.connection import Connection
from kdscdc.db.editions import FINGERPRINTS, editions_of, editions_with
from kdscdc.db.statements import Statements
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.check_names import is_check_name
from kdscdc.declarations.editions import Editions, declared_name, is_shadow, shadow_name, source_of
from kdscdc.declarations.files import mistake
from kdscdc.declarations.tables import input_names
from kdscdc.declarations.target_files import name_to_read
from kdscdc.declarations.targets import Target

_REGISTRATION = (
    "pipeline, layout::text, fingerprint, stale_since, on_trial, definition, source, edited_at, started_in is not null"
)
_sql = Statements(__file__)


class StoredPartitioning(msgspec.Struct, frozen=True, array_like=True):
    by: Literal["month", "tenant"]
    column: str


class TargetLayout(msgspec.Struct, frozen=True, omit_defaults=True):
    """How a target's table is stored. These fields are the stored JSON."""

    columns: tuple[tuple[str, str], ...]
    """Each with its type."""
    key: tuple[str, ...]
    scope: tuple[str, ...]
    partition: StoredPartitioning | None
    documents: bool
    borrowed: tuple[tuple[str, str], ...] = ()
    """The stand-in types of the targets that it reads, each with the real one."""

    @classmethod
    def of(cls, target: Target, types: dict[str, str], borrowed: Iterable[tuple[str, str]] = ()) -> "TargetLayout":
        partition = StoredPartitioning(target.partition.by, target.partition.column) if target.partition else None
        return cls(tuple(types.items()), target.key, target.scope, partition, bool(target.collection), tuple(borrowed))

    @property
    def types(self) -> dict[str, str]:
        return dict(self.columns)

    @property
    def scope_types(self) -> list[str]:
        return [self.types[name] for name in self.scope]

    def has_shape_of(self, other: "TargetLayout") -> bool:
        """Whether one table could hold the rows of either."""
        return all(getattr(self, part) == getattr(other, part) for part in ("columns", "key", "partition", "documents"))

    def real_types(self, types: Iterable[str]) -> list[str]:
        return [dict(self.borrowed).get(kind, kind) for kind in types]


@dataclass(frozen=True)
class Registration:
    pipeline: str
    layout: TargetLayout
    fingerprint: str
    stale_since: datetime | None
    """Set while stored rows may predate the SELECT. A refresh of the whole target clears it."""
    on_trial: bool
    """Whether the SELECT is new or edited, and has yet to show that it works for most rows."""
    definition: str | None
    """None until the table is fitted by a release that stores it."""
    source: str | None
    """What gives the target again. None until the table is opened by a release that stores it."""
    edited_at: datetime | None
    """When an edit was first noticed that the table has yet to get."""
    starts_with_rows: bool
    """Whether the SELECT may give rows in a source database to which no change leads."""

    def is_of(self, target: Target) -> bool:
        """Whether the table was fitted to the target as it is declared now."""
        return (self.pipeline, self.fingerprint) == (target.pipeline, target.fingerprint)


def registration(connection: Connection, name: str) -> Registration | None:
    found = connection.execute(f"select {_REGISTRATION} from cdc.targets where name = %s", (name,))
    return next((_registration(*row) for row in found), None)


def registration_and_editions(warehouse: Warehouse, name: str) -> tuple[Registration | None, Editions]:
    """A target's registration and the pipeline's editions, in one round trip if it has a table."""
    query = f"select {FINGERPRINTS}, {_REGISTRATION} from cdc.targets where name = %(name)s"
    for fingerprints, *row in warehouse.execute(query, name=name):
        return _registration(*row), editions_with(warehouse, fingerprints)
    return None, editions_of(warehouse)


def _registration(pipeline: str, layout: str, *rest: Any) -> Registration:
    return Registration(pipeline, msgspec.json.decode(layout, type=TargetLayout), *rest)


def was_curated(connection: Connection, target: Target) -> bool:
    query = "select from cdc.curations where target = %s and error is null limit 1"
    return bool(connection.execute(query, (target.name,)).rowcount)


def registered_names(warehouse: Warehouse) -> list[str]:
    return [name for name in _names(warehouse) if not is_shadow(name)]


def shadow_names(warehouse: Warehouse) -> list[str]:
    return list(filter(is_shadow, _names(warehouse)))


def _names(warehouse: Warehouse) -> list[str]:
    return [name for (name,) in warehouse.execute("select name from cdc.targets where pipeline = %(pipeline)s")]


def readers_of(warehouse: Warehouse, input_: str) -> list[str]:
    """The targets whose stored rows were made of this input, whether or not they run."""
    query = "select name from cdc.targets where pipeline = %(pipeline)s and reads ? %(input)s order by name"
    return [name for (name,) in warehouse.execute(query, input=input_)]


def downstream_of(warehouse: Warehouse, inputs: Iterable[str]) -> list[str]:
    """The targets whose stored rows were made of these inputs, at any remove."""
    found: list[str] = []
    waiting = list(inputs)
    for input_ in waiting:
        new = [name for name in readers_of(warehouse, input_) if name not in found]
        found += new
        waiting += [name_to_read(name, warehouse.pipeline.inputs) for name in new]
    return found


def taken_names(warehouse: Warehouse, among: Iterable[Target] = ()) -> dict[str, str]:
    """The mistake of each target that is named like one of another pipeline's. The one that has the table keeps it."""
    targets = {declared_name(each.name): each for each in among or warehouse.pipeline.targets.values()}
    query = "select name, pipeline from cdc.targets where pipeline <> %(pipeline)s and name = any(%(names)s)"
    found = warehouse.execute(query, names=list(targets))
    expected = "expected a name of its own; pipeline {} has this one"
    return {
        targets[name].name: str(mistake(targets[name].file, "file name", expected.format(owner)))
        for name, owner in found
    }


def undeclared_names(warehouse: Warehouse) -> list[str]:
    """The targets that have a table, but whose files are gone."""
    gone = set(registered_names(warehouse)) - warehouse.pipeline.targets.keys() - warehouse.pipeline.stopped.keys()
    return sorted(name for name in gone if not is_check_name(name))


def removed_checks(warehouse: Warehouse) -> list[str]:
    """The checks that have a table, and no longer run."""
    return sorted(filter(is_check_name, set(registered_names(warehouse)) - warehouse.pipeline.targets.keys()))


def left_behind(warehouse: Warehouse, table: str) -> list[str]:
    """The targets that do not run, and whose rows were made of this source table."""
    made_of_it = {name for name in downstream_of(warehouse, input_names(table)) if not is_shadow(name)}
    return sorted(made_of_it - editions_of(warehouse).running.targets.keys())


def register(warehouse: Warehouse, target: Target, layout: TargetLayout, starts_with_rows: bool) -> None:
    """Record the target as its table is fitted now. It writes nothing if nothing changed."""
    warehouse.execute(
        _sql("register"),
        name=target.name,
        layout=msgspec.json.encode(layout).decode(),
        fingerprint=target.fingerprint,
        definition=target.definition,
        reads=msgspec.json.encode(target.columns_read).decode(),
        starts_with_rows=starts_with_rows,
    )
    record_source(warehouse.connection, target)


def record_source(connection: Connection, target: Target) -> None:
    """Record the text and the options of a target whose table is as declared, for when its files are edited."""
    connection.execute(
        "update cdc.targets set source = %(source)s, edited_at = null where name = %(name)s "
        "and fingerprint = %(fingerprint)s and (source is distinct from %(source)s or edited_at is not null)",
        {"name": target.name, "fingerprint": target.fingerprint, "source": source_of(target)},
    )


def note_edit(connection: Connection, target: Target) -> None:
    statement = "update cdc.targets set edited_at = now() where name = %s and pipeline = %s and edited_at is null"
    connection.execute(statement, (target.name, target.pipeline))


def mark_outdated(connection: Connection, target: Target) -> None:
    """Record that the table fits no declaration, not even the one that it was made for."""
    connection.execute("update cdc.targets set fingerprint = '', definition = '' where name = %s", (target.name,))


def rename(connection: Connection, old: str, new: str) -> None:
    connection.execute("update cdc.targets set name = %s where name = %s", (new, old))


def mark_unbuilt(warehouse: Warehouse, target: Target) -> bool:
    """Record that the rows are yet to be computed. Returns whether that makes it stale: not if staging is empty."""
    [(stale,)] = warehouse.execute(_sql("mark_unbuilt"), name=target.name)
    return bool(stale)


def mark_started(connection: Connection, target: Target, source_databases: list[str]) -> None:
    statement = "update cdc.targets set started_in = started_in || %s::text[] where name = %s"
    connection.execute(statement, (source_databases, target.name))


def begin_trial(connection: Connection, target: Target) -> None:
    connection.execute("update cdc.targets set on_trial = true where name = %s and not on_trial", (target.name,))


def end_trial(connection: Connection, target: Target) -> None:
    statement = "update cdc.targets set on_trial = false where name = %s and fingerprint = %s"
    connection.execute(statement, (target.name, target.fingerprint))


def take_null_scope_doubt(connection: Connection, target: Target) -> bool:
    """Whether the table was filled when a null scope was no part of a target. It is true only once."""
    statement = "update cdc.targets set may_lack_null_scopes = false where name = %s and may_lack_null_scopes"
    return bool(connection.execute(statement, (target.name,)).rowcount)


def description(connection: Connection, target: Target) -> str | None:
    """The target's description, as it was last declared."""
    query = "select description from cdc.targets where name = %s"
    return next((text for (text,) in connection.execute(query, (target.name,))), None)


def record_description(connection: Connection, target: Target) -> None:
    statement = (
        "update cdc.targets set description = %(text)s where name = %(name)s and description is distinct from %(text)s"
    )
    connection.execute(statement, {"text": target.description, "name": target.name})


def unregister(connection: Connection, name: str) -> None:
    connection.execute("delete from cdc.targets where name = %s", (name,))


def mark_stale(connection: Connection, names: list[str]) -> None:
    connection.execute("update cdc.targets set stale_since = now() where name = any(%s)", (names,))


def mark_rebuilt(connection: Connection, target: Target, stale_since: datetime) -> None:
    """Record that the target is no longer stale, unless it has become so again since."""
    statement = "update cdc.targets set stale_since = null where name = %s and stale_since = %s"
    connection.execute(statement, (target.name, stale_since))


def fitting_error(connection: Connection, target: Target) -> str | None:
    """Why the last try to give a new target its table, or to apply an edit, failed, if it did."""
    name = target.name
    if found := registration(connection, name):
        if found.is_of(target) and not found.edited_at:
            return None
        name = shadow_name(name) if found.edited_at else name
    query = "select error from cdc.curations where target = %s and finished_at >= coalesce(%s, finished_at) "
    last = connection.execute(f"{query} order by finished_at desc limit 1", (name, found and found.edited_at))
    return next((error for (error,) in last), None)


def untried_targets(warehouse: Warehouse) -> list[Target]:
    """The targets whose SELECT is new or edited, and has yet to have its table fitted or to pass its trial."""
    tried = dict(warehouse.execute("select name, fingerprint from cdc.targets where not on_trial").fetchall())
    return [target for target in warehouse.pipeline.targets.values() if tried.get(target.name) != target.fingerprint]


def stale_tables(warehouse: Warehouse) -> list[Target]:
    """The targets whose stored rows may not be what their SELECT gives."""
    current = dict(warehouse.execute("select name, fingerprint from cdc.targets where stale_since is null").fetchall())
    edited, targets = editions_of(warehouse).edited, warehouse.pipeline.targets
    return [each for name, each in targets.items() if name in edited or current.get(name) != each.fingerprint]
