"""The source's views as targets: which are taken, under which names, and what their SELECTs need here."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from kdscdc.declarations.targets import MAX_NAME_LENGTH
from kdscdc.errors import DeclarationError, KdscdcError
from kdscdc.lineage.rewriting.renaming import with_declared_names, with_subqueries
from kdscdc.lineage.tables import quoted
from kdscdc.source.catalog import Catalog, SourceTable
from kdscdc.source.drafting.draft_tables import Choice, DraftTable, Note, free_name, tables_named
from kdscdc.source.views import SourceView, generating_expressions, read_views

ALL_VIEWS = "*"


@dataclass(frozen=True)
class DraftView:
    source: SourceView
    name: str
    select: str
    is_stored: bool
    notes: list[Note] = field(default_factory=list)


class Views:
    """The chosen views, and those that they read."""

    def __init__(self, catalog: Catalog, chosen: Sequence[str]) -> None:
        self._catalog = catalog
        self._all = read_views(catalog) if chosen else {}
        self._chosen = {view for text in chosen for view in self._named(text)}
        self.needed: dict[SourceTable, SourceView] = {}
        """Each after those that it reads."""
        for view in (each for each in self._all if each in self._chosen):
            self._add(view, set())
        self.left_out: dict[SourceTable, str] = {}
        """Why, for each. `draft` fills it."""

    @property
    def tables(self) -> set[SourceTable]:
        """The tables that they read."""
        return {table for view in self.needed.values() for table in view.reads if not table.is_view}

    @property
    def types(self) -> set[int]:
        return {oid for view in self.needed.values() for oid in view.types}

    def draft(self, tables: Sequence[DraftTable]) -> list[DraftView]:
        """The views that can be computed from these tables."""
        declared = {each.source: each for each in tables}
        for relation, view in self.needed.items():
            if why := next(self._obstacles(view, declared), None):
                self.left_out[relation] = why
        names = self._names([each for each in self.needed if each not in self.left_out], tables)
        return [
            DraftView(
                view := self.needed[relation],
                name,
                self._select(view, declared, names),
                is_stored=relation in self._chosen or relation.kind == "m",
                notes=list(_notes(view, declared)),
            )
            for relation, name in names.items()
        ]

    def _named(self, text: str) -> list[SourceTable]:
        if text == ALL_VIEWS:
            return [each for each in self._all if not each.in_extension]
        try:
            return tables_named(list(self._all), text)
        except KdscdcError:
            raise KdscdcError(f"The source has no view {text}. Give it as VIEW or SCHEMA.VIEW.") from None

    def _add(self, relation: SourceTable, readers: set[SourceTable]) -> None:
        if relation not in self.needed and relation not in readers:
            for read in (each for each in self._all[relation].reads if each.is_view):
                self._add(read, readers | {relation})
            self.needed[relation] = self._all[relation]

    def _obstacles(self, view: SourceView, declared: Mapping[SourceTable, DraftTable]) -> Iterator[str]:
        if view.reads_the_catalog:
            yield "it reads PostgreSQL's own catalog, which no log has"
        for table, columns in view.reads.items():
            if table.partition_of:
                yield f"it reads the partition {table}, and only {table.partition_of} as a whole is streamed"
            elif table in self.left_out or not (table.is_view or table in declared):
                yield f"it reads {table}, which is left out"
            elif draft := declared.get(table):
                for name in columns:
                    if name in draft.excluded:
                        yield (
                            f"it reads {table}.{name}, which looks like a secret. To take it anyway, move that from "
                            "excluded_columns to columns, and paste the view's SELECT into a file"
                        )
                    elif name not in table.columns:
                        yield f"it reads the system column {name}, which no log has"
                    elif name in _lacking(draft):
                        yield f"it reads {table}.{name}, which is left out"
                    elif view.functions and _is_only_text_here(draft, name):
                        kind = table.columns[name].spelling
                        yield f"it calls {view.functions[0]} and reads {table}.{name}, whose type {kind} is text here"

    def _names(self, views: Sequence[SourceTable], tables: Sequence[DraftTable]) -> dict[SourceTable, str]:
        """A name for each target. A view keeps its own, unless that would hide another table or view."""
        relations, names = self._catalog.tables, dict[SourceTable, str]()
        for view in views:
            rivals = [each for each in relations if each.name == view.name and each is not view]
            wanted = view.name if view.schema == "public" or not rivals else f"{view.schema}_{view.name}"
            taken = {each.name for each in relations if each.name != view.name}
            taken |= {*names.values(), *(each.name for each in tables)}
            names[view] = free_name(wanted, taken, MAX_NAME_LENGTH)
        return names

    def _select(
        self, view: SourceView, declared: Mapping[SourceTable, DraftTable], names: Mapping[SourceTable, str]
    ) -> str:
        """The view's text, with the targets' names for other views, and a subquery for a table that differs here."""
        renamed, subqueries = dict[str, str](), {}
        for table in view.reads:
            written = table.name if table.schema == "public" else f"{table.schema}.{table.name}"
            if table.is_view:
                renamed |= {written: names[table]} if names[table] != written else {}
            elif subquery := self._as_at_the_source(declared[table], _used(view, declared[table])):
                subqueries[written] = subquery
        try:
            select = with_subqueries(view.select, subqueries) if subqueries else view.select
            return with_declared_names(select, renamed).strip().removesuffix(";")
        except DeclarationError as error:
            raise KdscdcError(f"View {view.relation} cannot be written: {error}. Choose the others.") from None

    def _as_at_the_source(self, draft: DraftTable, columns: Sequence[str]) -> str | None:
        """A SELECT of these columns under the source's names, if any of them is renamed or generated."""
        generated = generating_expressions(self._catalog, draft.source)
        values = generated | {name: quoted(declared) for name, declared in draft.renamed.items()}
        if values.keys().isdisjoint(columns):
            return None
        listed = ((values.get(name), draft.source.columns[name].in_sql) for name in columns)
        outputs = ", ".join(f"{value} AS {name}" if value else name for value, name in listed)
        return f"SELECT {outputs} FROM {quoted(draft.name)}"


def _used(view: SourceView, draft: DraftTable) -> list[str]:
    """The columns of a table that the view may use. A whole row has all that can be had here."""
    if not view.has_whole_rows:
        return view.reads[draft.source]
    return [name for name in draft.source.columns if name not in _lacking(draft)]


def _is_only_text_here(draft: DraftTable, name: str) -> bool:
    """Whether a column of another type is declared as text. The source's functions for that type cannot take it."""
    return name in draft.columns and draft.columns[name].kind == "text" and draft.source.columns[name].base != "text"


def _lacking(draft: DraftTable) -> list[str]:
    return [*draft.excluded, *(name for name in draft.left_out if not draft.source.columns[name].is_generated)]


def _notes(view: SourceView, declared: Mapping[SourceTable, DraftTable]) -> Iterator[Note]:
    if view.functions:
        yield Note(
            f"It calls {', '.join(view.functions)}, which the warehouse must have too, as IMMUTABLE.",
            Choice.OWN_FUNCTIONS,
        )
    for draft in (declared[table] for table in view.reads if table in declared and view.has_whole_rows):
        if lacking := _lacking(draft):
            text = f"If it uses a whole row of {draft.source}, that lacks {', '.join(lacking)} here."
            yield Note(text, Choice.WHOLE_ROWS)
