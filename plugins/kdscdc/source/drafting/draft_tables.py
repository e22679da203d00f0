"""Which of the source's tables can be declared, with which columns and key, and under which names."""

import fnmatch
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum

from kdscdc.declarations.columns import KEY_KINDS
from kdscdc.declarations.source_names import join_source
from kdscdc.errors import KdscdcError
from kdscdc.events.types import ColumnType
from kdscdc.source.catalog import Catalog, SourceTable
from kdscdc.source.catalog_types import odd_arrays, type_of, why_undeclarable
from kdscdc.source.drafting.secret_names import looks_secret
from kdscdc.source.plans import Need, Planner

SIGNAL_TABLE = "debezium_signal"


class Choice(Enum):
    """What a person should check, the weightiest first. Each value is what to tell them, with `{}` for the names."""

    SHARED = "No foreign key leads from these to the tenant, so all tenants share them: {}. Route any that are theirs."
    BY_NAME = "Only a column's name says which tenant these belong to: {}."
    OTHER_ROUTES = "These have several routes, which could lead to different tenants: {}."
    NULL_ROUTE = (
        "A row of these can have no tenant, and is then hidden: {}. "
        "Put `when_null: shared` or `when_null: ignored` in each route."
    )
    NOT_STREAMED = "These cannot be streamed, so each is read whole, some minutes after any write to it: {}."
    STORED_SECRET = "These look like secrets, but are stored, because each is a key or a link: {}."
    SECRETS = "These look like secrets, and are in excluded_columns: {}. Add any that are missing."
    DEFERRABLE = "These have a deferrable key, so a swap of keys loses a row: {}."
    ON_UPGRADE = (
        "After an upgrade to PostgreSQL 18 these refuse UPDATE and DELETE, unless you follow their comments: {}."
    )
    OWN_FUNCTIONS = "These views call functions that the warehouse must have too: {}. Each must be IMMUTABLE."
    WHOLE_ROWS = "These views use a whole row, which may lack columns here: {}."


@dataclass(frozen=True)
class Note:
    """A comment for the file that is written."""

    text: str
    choice: Choice | None = None
    columns: Sequence[str] = ()
    """Those that the choice concerns, if it is not the whole table."""

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class DraftRoute:
    columns: tuple[str, ...]
    """The tenant's column, or the link."""
    parent: "DraftTable | None" = None


@dataclass(eq=False)
class DraftTable:
    """A table as it will be declared. Its columns go by their names at the source."""

    source: SourceTable
    columns: dict[str, ColumnType]
    left_out: dict[str, str]
    keys: list[tuple[str, ...]]
    """Those that could be declared. The first one is. A bag has only the empty one."""
    name: str = ""
    route: DraftRoute | None = None
    links: list[tuple[str, ...]] = field(default_factory=list)
    """The other columns that hold the key of a tenant's row."""
    renamed: dict[str, str] = field(default_factory=dict)
    excluded: list[str] = field(default_factory=list)
    """The columns that look like secrets."""
    notes: list[Note] = field(default_factory=list)
    why_not_streamed: str | None = None

    def note(self, text: str, choice: Choice | None = None, columns: Sequence[str] = ()) -> None:
        self.notes.append(Note(text, choice, columns))

    @property
    def key(self) -> tuple[str, ...]:
        return self.keys[0]

    def need(self, key: tuple[str, ...]) -> Need:
        """What the stream must carry of it, under this key."""
        return Need(frozenset(key), frozenset(self.columns), is_bag=not key)


def draft_table(planner: Planner, table: SourceTable, exact: bool) -> DraftTable | str:
    """A table's draft, or why it cannot be declared. An `exact` stream, as a slot's is, carries any type."""
    if not table.can_be_read_again:
        return str(table.why_not_streamed)
    if not table.is_readable:
        return "this role may not read it. Grant it SELECT, and USAGE on the schema"
    if filled := planner.catalog.filled_heir(table):
        return f"a SELECT from it also reads {filled}, which inherits from it and is streamed as a table of its own"
    left_out = {name: why for name, column in table.columns.items() if (why := why_undeclarable(column, exact))}
    columns = {name: type_of(column, exact) for name, column in table.columns.items() if name not in left_out}

    def can_be_in_key(name: str) -> bool:
        column = columns.get(name)
        return bool(column and table.columns[name].not_null and column.kind in KEY_KINDS and not column.array)

    if not table.unique_keys and all(looks_secret(table, table.columns[name]) for name in columns):
        return "it has no key, and no column that can be stored"
    keys = [key.columns for key in table.unique_keys if all(map(can_be_in_key, key.columns))]
    draft = DraftTable(table, columns, left_out, keys or [()])
    if why := table.why_not_streamed or (None if keys or exact else _why_debezium_needs_a_key(table)):
        return replace(draft, why_not_streamed=why)
    plans = {key: planner.plan(table, draft.need(key)) for key in draft.keys}
    if safe_keys := [key for key, plan in plans.items() if not isinstance(plan, str)]:
        return replace(draft, keys=safe_keys)
    return replace(draft, why_not_streamed=str(plans[draft.key]))


def _why_debezium_needs_a_key(table: SourceTable) -> str:
    if table.unique_keys:
        return "each of its unique keys has a column that can be null, is generated, or has a type unfit for a key"
    return "it has no primary key, so Debezium's messages cannot tell its rows apart"


def draft_tables(
    planner: Planner, tables: Iterable[SourceTable], exact: bool, asked: Collection[SourceTable]
) -> dict[SourceTable, DraftTable | str]:
    """Each table's draft, or why it has none. One that cannot be streamed has one only if it was `asked` for."""
    tried = {table: draft_table(planner, table, exact) for table in tables}
    for table, draft in tried.items():
        if isinstance(draft, DraftTable) and (why := draft.why_not_streamed):
            draft.note(f"It is not streamed: {why}.", Choice.NOT_STREAMED)
            if table not in asked:
                tried[table] = f"{why}. `--table` with its name has it read whole after each write instead"
    return tried


def named_one_by_one(tables: Sequence[SourceTable], chosen: Iterable[str]) -> set[SourceTable]:
    """The tables that were chosen by their names, and not by a pattern."""
    return {table for text in chosen if set(text).isdisjoint("*?[") for table in tables_named(tables, text)}


def exclude_secrets(draft: DraftTable) -> None:
    """Exclude what looks like a secret. A key or a link stays, because rows are told apart and joined by it."""
    table = draft.source
    needed = {*draft.key, *(draft.route.columns if draft.route else ())}
    needed |= table.referenced | {name for key in table.foreign_keys for name in key.references}
    needed |= {name for key in table.unique_keys if key.is_primary for name in key.columns}
    for name, column in table.columns.items():
        if looks_secret(table, column):
            if name in needed and name in draft.columns:
                text = f"Column {name} looks like a secret, but is stored, because it is a key or a link."
                draft.note(text, Choice.STORED_SECRET, [name])
            else:
                draft.excluded.append(name)
                draft.columns.pop(name, None)
                draft.left_out.pop(name, None)
    if draft.excluded:
        text = f"These look like secrets, and are in excluded_columns: {', '.join(draft.excluded)}."
        draft.note(text, Choice.SECRETS, draft.excluded)


def leave_out_odd_arrays(catalog: Catalog, draft: DraftTable) -> None:
    """Leave out the arrays that the stream gets wrong. No type limits dimensions or nulls, so only rows tell."""
    for name, column in draft.source.columns.items():
        if name in draft.columns and (odd := odd_arrays(catalog, draft.source, column)):
            del draft.columns[name]
            draft.left_out[name] = f"it holds {odd}"


def tables_named(tables: Sequence[SourceTable], text: str) -> list[SourceTable]:
    """The tables that `table` or `schema.table` names: as it is, or else as a pattern, or else in any case."""

    def spellings(table: SourceTable) -> tuple[str, ...]:
        return table.name, f"{table.schema}.{table.name}", table.in_sql, join_source(table.schema, table.name)

    ways: list[Callable[[str], bool]] = [
        lambda spelling: spelling == text,
        lambda spelling: fnmatch.fnmatchcase(spelling, text),
        lambda spelling: spelling.lower() == text.replace('"', "").lower(),
    ]
    for matches in ways:
        if found := [table for table in tables if any(map(matches, spellings(table)))]:
            # A bare name is the default schema's table, as in SQL.
            return [table for table in found if (table.schema, table.name) == ("public", text)] or found
    raise KdscdcError(f"The source has no table {text}. Give it as TABLE or SCHEMA.TABLE.")


def free_name(wanted: str, taken: Iterable[str], longest: int) -> str:
    """A name like `wanted` that is not taken, of letters, digits and underscores."""
    plain = re.sub(r"[^A-Za-z0-9_]+", "_", unicodedata.normalize("NFKD", wanted).encode("ascii", "ignore").decode())
    plain = plain if plain[:1].isalpha() else f"t_{plain.lstrip('_')}"
    name, number, taken = plain[:longest], 1, set(taken)
    while name in taken:
        number += 1
        name = f"{plain[: longest - len(str(number)) - 1]}_{number}"
    return name


def name_tables(drafts: Sequence[DraftTable], catalog: Catalog, longest: int) -> None:
    """Name each draft, by its own name where it can. No made-up name is that of any table at the source."""
    taken = {table.name for table in catalog.tables}
    for draft in drafts:
        table = draft.source
        rivals = [each for each in catalog.tables if each.name == table.name and each is not table]
        owns_name = table.schema == "public" or not rivals
        if owns_name and free_name(table.name, (), longest) == table.name:
            draft.name = table.name
        else:
            draft.name = free_name(table.name if owns_name else f"{table.schema}_{table.name}", taken, longest)
            taken.add(draft.name)
