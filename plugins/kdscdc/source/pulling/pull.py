"""What a pipeline's declaration becomes after the source's migrations. What the user chose stays while it is valid."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from kdscdc.declarations.columns import MAX_NAME_BYTES
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.declarations.source_names import split_source
from kdscdc.declarations.tables import Table
from kdscdc.errors import KdscdcError
from kdscdc.source.catalog import Catalog, SourceTable
from kdscdc.source.drafting.draft import finish, fit_link, give_tenants_one_type, leave_out_unfit, with_ancestors
from kdscdc.source.drafting.draft_routes import Routes
from kdscdc.source.drafting.draft_tables import (
    DraftRoute,
    DraftTable,
    draft_tables,
    free_name,
    name_tables,
    named_one_by_one,
    tables_named,
)
from kdscdc.source.joining import planner_of
from kdscdc.source.pulling.declared_tables import (
    Followed,
    finish_columns,
    follow_columns,
    follow_key,
    follow_reused_names,
    follow_types,
    note_what_a_person_must_mend,
)
from kdscdc.source.pulling.enums import follow_enums
from kdscdc.source.pulling.successors import Numbers, Successors
from kdscdc.source.pulling.undeclared_tables import Census
from kdscdc.source.sightings import Numbering, SeenTable, Sightings
from kdscdc.source.views import read_types


@dataclass(frozen=True)
class Pulled:
    followed: list[Followed]
    dropped: list[Table]
    ignored_tables: tuple[str, ...]
    """With the dropped ones, whose last messages may still be on their way."""
    new: list[DraftTable]
    """Parents come before their children."""
    sources: dict[str, str]
    """The `source` of each table that is new or renamed."""
    former_sources: dict[str, tuple[str, ...]]
    left_out: dict[str, str]
    """Why, for each new table that cannot be declared."""
    passed_over: list[str]
    """The tables that the user had left out, and that stay out."""
    enums: dict[str, tuple[str, ...]]
    source_types: dict[str, str]
    sightings: Sightings

    @property
    def drafts(self) -> list[DraftTable]:
        return [*(each.draft for each in self.followed), *self.new]


def pull_pipeline(
    catalog: Catalog,
    pipeline: Pipeline,
    numbering: Numbering,
    kept_numbers: Sequence[Numbers],
    answers: Mapping[str, str | None],
    chosen: Sequence[str],
) -> Pulled:
    """Follow the source. `kept_numbers` are the warehouse's, and `chosen` tables are taken whole, even if seen."""
    census = Census(catalog, pipeline)
    sightings = census.sightings
    successors = Successors(numbering, [sightings.numbers.get(numbering.database, {}), *kept_numbers], answers)
    places, undeclared = _find_tables(census, successors)
    wanted = {table for text in chosen for table in tables_named([*places.values(), *undeclared], text)}
    seen = {table: sightings.tables.get(_seen_as(table)) for table in places}
    followed = [
        follow_columns(pipeline, table, found, None if found in wanted else seen[table], successors)
        for table, found in places.items()
    ]
    successors.raise_if_in_doubt()
    planner, exact = planner_of(catalog, pipeline), bool(pipeline.file.slot_queue)
    for each in followed:
        follow_reused_names(each, successors)
        follow_types(planner, pipeline, each)
        if why := follow_key(planner, each, seen[each.table], is_parent=bool(each.table.relation)):
            raise KdscdcError(f"Nothing was changed. Table {each.table.name} has lost its key, and {why}.")
        note_what_a_person_must_mend(planner, each)

    wanted |= set(filter(census.is_new, undeclared))
    tried = draft_tables(planner, undeclared, exact, asked=named_one_by_one([*places.values(), *undeclared], chosen))
    reasons = {table: why for table, why in tried.items() if isinstance(why, str)}
    drafts = {table: draft for table, draft in tried.items() if isinstance(draft, DraftTable)}
    reasons |= _route(catalog, followed, drafts)
    new = _needed(followed, [drafts[table] for table in undeclared if table in wanted and table not in reasons])
    _name(catalog, pipeline, new)
    for draft in new:
        leave_out_unfit(planner, draft, exact)
    everything = [*(each.draft for each in followed), *new]
    parents = {draft.route.parent for draft in everything if draft.route}
    for each in followed:
        finish_columns(planner, each, each.draft in parents)
    enums, source_types = follow_enums(pipeline, read_types(catalog), followed, everything)
    give_tenants_one_type(everything)
    for draft in new:
        finish(draft, draft in parents, has_tenants=bool(pipeline.roots))
    for each in followed:
        fit_link(each.draft)

    left_out = [table for table in undeclared if table in wanted and table in reasons]
    out = [table for table in undeclared if table not in left_out and table not in {draft.source for draft in new}]
    moved = [each.draft for each in followed if not census.matches[each.table]]
    sources = {draft.name: census.source_of(draft.source) for draft in (*moved, *new)}
    now = _seen_now(pipeline, sightings, followed, sources) | {
        sources[each.name]: SeenTable.of(each.source) for each in new
    }
    now |= {census.source_of(table): SeenTable([], []) for table in out}
    dropped = [table for table in pipeline.tables.values() if table not in places]
    unheard = [".".join(map(str, split_source(_seen_as(table)))) for table in dropped]
    back = {f"{each.source.schema}.{each.source.name}" for each in new} | set(sources.values())
    ignored = [each for each in dict.fromkeys([*pipeline.file.ignored_tables, *unheard]) if each not in back]
    kept = Sightings(dict(sorted(now.items())), sorted({*sightings.dropped, *unheard} - back), sightings.numbers)
    return Pulled(
        followed=followed,
        dropped=dropped,
        ignored_tables=tuple(ignored),
        new=new,
        sources=sources,
        former_sources=_former_sources(followed, sources, [census.source_of(each) for each in (*left_out, *out)]),
        left_out={str(table): reasons[table] for table in left_out},
        passed_over=[str(table) for table in out if table not in reasons and not census.is_ignored(table)],
        enums=enums,
        source_types=source_types,
        sightings=kept.with_numbers(numbering, {draft.name: draft.source for draft in everything}),
    )


def _find_tables(census: Census, successors: Successors) -> tuple[dict[Table, SourceTable], list[SourceTable]]:
    """Where each declared table is now, if anywhere, and the tables that are not declared."""
    places, undeclared = {}, list(census.undeclared)
    for table, matches in census.matches.items():
        if odd := next((each for each in matches if _columns(each) != _columns(matches[0])), None):
            raise KdscdcError(f"Nothing was changed: {odd} and {matches[0]} differ. Migrate every schema first.")
        if found := matches[0] if matches else successors.of_table(table, undeclared):
            if table.is_streamed and (why := found.why_not_streamed):
                raise KdscdcError(f"Nothing was changed: {found} is not streamed, because {why}. See `check --source`.")
            places[table] = found
            undeclared = [each for each in undeclared if each is not found]
    if not places:
        raise KdscdcError("The source has none of the declared tables, so nothing was changed. Is it the right one?")
    return places, undeclared


def _former_sources(
    followed: Sequence[Followed], sources: Mapping[str, str], undeclared: Sequence[str]
) -> dict[str, tuple[str, ...]]:
    """Each table's former names. A name stays with the last table to lose it, unless an undeclared one has it now."""
    lost = {_seen_as(each.table) for each in followed if each.table.name in sources}
    found = {}
    for table in (each.table for each in followed):
        names = [_seen_as(table)] if table.name in sources else []
        names += [name for name in table.former_sources if name not in lost]
        found[table.name] = tuple(name for name in names if name not in (sources.get(table.name), *undeclared))
    return found


def _columns(table: SourceTable) -> dict[str, str]:
    return {name: "enum" if column.enum_oid else column.base_spelling for name, column in table.columns.items()}


def _seen_as(table: Table) -> str:
    return table.source if table.source_schema else f"public.{table.source}"


def _route(
    catalog: Catalog, followed: Sequence[Followed], others: Mapping[SourceTable, DraftTable]
) -> dict[SourceTable, str]:
    """Route the other tables, and the declared ones whose route is gone. Returns why, for those that are stranded."""
    by_table = {each.table: each for each in followed}
    kept: dict[DraftTable, DraftRoute | None] = {}
    for each in followed:
        table, parent = each.table, by_table.get(each.table.parent) if each.table.parent else None
        has_columns = all(name in each.at_source for name in table.route_columns)
        each.is_rerouted = not has_columns or bool(table.parent and (not parent or parent.is_rekeyed))
        if not each.is_rerouted:
            columns = tuple(each.at_source[name] for name in table.route_columns)
            each.draft.route = kept[each.draft] = (
                DraftRoute(columns, parent.draft if parent else None) if columns else None
            )
    roots = [(draft, route.columns) for draft, route in kept.items() if route and not route.parent]
    stranded = {}
    if roots:
        root, (column,) = min(roots, key=lambda each: each[0].key != each[1])
        drafts = {each.draft.source: each.draft for each in followed} | dict(others)
        routes = Routes(catalog, drafts, (root.source, column), kept)
        routes.assign()
        stranded = routes.stranded()
    for each in followed:
        if each.table.routed and not each.draft.route:
            raise KdscdcError(
                f"Nothing was changed. The route of {each.table.name} is gone, and no foreign key gives another. "
                "Declare its new route, with the columns of that, and pull again."
            )
    return stranded


def _needed(followed: Sequence[Followed], wanted: Sequence[DraftTable]) -> list[DraftTable]:
    """The wanted tables, and the undeclared parents of any table, parents first."""
    declared = [each.draft for each in followed]
    return [draft for draft in with_ancestors([*declared, *wanted]) if draft not in declared]


def _name(catalog: Catalog, pipeline: Pipeline, new: Sequence[DraftTable]) -> None:
    longest, taken = MAX_NAME_BYTES - len(f"{pipeline.name}__relations"), set(pipeline.inputs)
    name_tables(new, catalog, longest)
    for draft in new:
        draft.name = free_name(draft.name, taken, longest)
        taken.add(draft.name)


def _seen_now(
    pipeline: Pipeline, sightings: Sightings, followed: Sequence[Followed], sources: Mapping[str, str]
) -> dict[str, SeenTable]:
    """What is seen of the declared tables. What was left out stays so, though this environment may lack it."""
    declared = set(map(_seen_as, pipeline.tables.values()))
    now = {name: seen for name, seen in sightings.tables.items() if name not in declared}
    for each in followed:
        table, seen = each.table, SeenTable.of(each.draft.source)
        taken = {*seen.columns, *table.excluded_columns, *(n for c in table.columns for n in table.source_names_of(c))}
        if before := sightings.tables.get(_seen_as(table)):
            seen.columns += [name for name in before.columns if name not in taken]
            had = {*before.columns, *before.former_secrets}
            seen.former_secrets = [name for name in table.excluded_columns if name in had - set(seen.columns)]
        now[sources.get(table.name, _seen_as(table))] = seen
    return now
