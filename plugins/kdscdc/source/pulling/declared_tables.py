"""What a declared table becomes: its columns, their types and its key."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from kdscdc.declarations.columns import enum_name
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.declarations.tables import Table
from kdscdc.errors import KdscdcError
from kdscdc.events.types import ColumnType
from kdscdc.source.catalog import SourceTable
from kdscdc.source.catalog_types import type_of, why_undeclarable
from kdscdc.source.checking.check_columns import check_columns
from kdscdc.source.drafting.draft import name_freely
from kdscdc.source.drafting.draft_tables import DraftTable, draft_table, exclude_secrets, leave_out_odd_arrays
from kdscdc.source.plans import Planner
from kdscdc.source.pulling.successors import Successors
from kdscdc.source.sightings import SeenTable


@dataclass
class Followed:
    """A declared table, and its draft as the source has it now."""

    table: Table
    draft: DraftTable
    at_source: dict[str, str]
    """The source's present name for each declared column that stays."""
    were: dict[str, ColumnType]
    """Their declared types, by those names."""
    exact: bool
    """Whether its stream carries values of any type, as a slot's does."""
    new: list[str] = field(default_factory=list)
    """The columns that the source has gained."""
    passed_over: list[str] = field(default_factory=list)
    """The columns that the user had left out, and that stay out."""
    is_rerouted: bool = False
    remarks: list[str] = field(default_factory=list)
    reused: dict[str, str] = field(default_factory=dict)
    """The declared names that another column has taken, with that column's earlier name if it had one."""

    def declared_as(self, column: str) -> str:
        """The name to declare for a column of the source."""
        return self.draft.renamed.get(column, column)

    @property
    def dropped(self) -> list[str]:
        return [name for name in self.table.declared_order if name not in self.at_source]

    @property
    def renamed(self) -> dict[str, str]:
        """The new name of each declared column that gets one."""
        return {old: new for old, there in self.at_source.items() if (new := self.declared_as(there)) != old}

    @property
    def retyped(self) -> list[str]:
        return [name for name, was in self.were.items() if self.draft.columns[name].spelling() != was.spelling()]

    @property
    def is_rekeyed(self) -> bool:
        return self.draft.key != tuple(self.at_source.get(name) for name in self.table.declared_key)

    @property
    def former_names(self) -> dict[str, tuple[str, ...]]:
        """For each column, the newest first. A name that another column has taken is no longer among them."""
        olds = {there: self.table.source_names_of(old) for old, there in self.at_source.items()}
        taken = {*map(self.declared_as, self.draft.columns), *self.draft.source.columns, *self.draft.excluded}
        found = {}
        for there in self.draft.columns:
            names, declared = olds.get(there, ()), self.declared_as(there)
            names = names if there in names else (there, *names)
            if former := tuple(name for name in names if name != declared and (name == there or name not in taken)):
                found[declared] = former
        return found


def follow_columns(
    pipeline: Pipeline, table: Table, found: SourceTable, seen: SeenTable | None, successors: Successors
) -> Followed:
    """Match the declared columns with the source's. With nothing `seen`, all the others are new."""
    excluded = list(table.excluded_columns)
    at_source = {name: name for name in table.declared_order if name in found.columns}
    undeclared = [name for name in found.columns if name not in (*at_source, *excluded)]
    # One that may go by a former name is first, so that it is not taken for another's successor.
    lost = sorted(table.declared_columns.keys() - at_source, key=lambda name: (name not in table.former_names, name))
    renamed = {}
    for name in lost:
        if there := successors.of_column(table, table.source_names_of(name), found, undeclared):
            at_source[name] = there
            undeclared = [each for each in undeclared if each != there]
            if there in table.source_names_of(name) and successors.renamed(name, found) != there:
                renamed[there] = name
    for name in table.excluded_columns:
        is_lost = name not in found.columns and (not seen or name in seen.columns)
        if is_lost and (there := successors.of_column(table, [name], found, undeclared)):
            excluded.append(there)
            undeclared.remove(there)
    known = {successors.renamed(name, found) or name for name in seen.columns} if seen else set()
    were = {at_source[name]: _as_declared(pipeline, table.columns[name]) for name in table.columns if name in at_source}
    key = tuple(at_source.get(name, name) for name in table.declared_key)
    draft = DraftTable(found, dict(were), {}, [key], table.name, renamed=renamed, excluded=excluded)
    draft.why_not_streamed = None if table.is_streamed else "its declaration says so"
    new = [name for name in undeclared if name not in known]
    exact = bool(pipeline.file.slot_queue)
    passed_over = [name for name in undeclared if name in known and not why_undeclarable(found.columns[name], exact)]
    return Followed(table, draft, at_source, were, exact, new, passed_over)


def follow_reused_names(followed: Followed, successors: Successors) -> None:
    """Note the declared names that mean another column now. Raises if that is an excluded one."""
    table = followed.table
    for name, there in followed.at_source.items():
        if (earlier := successors.earlier_name(there, followed.draft.source)) in table.excluded_columns:
            raise KdscdcError(
                f"Nothing was changed. {table.name}.{name} is now the column that was {earlier}, which is excluded. "
                f"Move {name} to `excluded_columns`, or take {earlier} out of that, and pull again."
            )
        if earlier != there:
            followed.reused[name] = earlier


def follow_types(planner: Planner, pipeline: Pipeline, followed: Followed) -> None:
    """Give the new columns their types, and the source's to those whose declared type no longer reads it rightly."""
    draft, found = followed.draft, followed.draft.source
    aliases = {name: (there,) for name, there in followed.at_source.items()}
    stay = replace(
        followed.table, columns={name: followed.table.columns[name] for name in aliases}, former_names=aliases
    )
    wrong = {each.subject for each in check_columns(planner.catalog, pipeline, stay, found) if each.is_error}
    misread = [there for there in followed.were if f"{found}.{found.columns[there].in_sql}" in wrong]
    for there in (*misread, *followed.new):
        column, was = found.columns[there], followed.were.get(there)
        if why := why_undeclarable(column, followed.exact):
            draft.left_out[there] = why
            draft.columns.pop(there, None)
            followed.were.pop(there, None)
        elif not (was and was.enum and column.enum_oid and was.array == bool(column.dimensions)):
            draft.columns[there] = type_of(column, followed.exact)
    followed.at_source = {name: there for name, there in followed.at_source.items() if there in followed.were}


def follow_key(planner: Planner, followed: Followed, seen: SeenTable | None, is_parent: bool) -> str | None:
    """Give it the source's key, if its own is no longer one. Returns why, if it is left with none."""
    draft, found = followed.draft, followed.draft.source
    is_whole = all(name in followed.at_source for name in followed.table.declared_key)
    is_unique = is_whole and found.unique_keys_within(draft.key)
    was_primary = bool(seen and seen.primary_key) and _is_same_key(followed.table, seen.primary_key if seen else ())
    # A parent keeps a key that still is one, since its children's links hold it.
    if is_unique and (is_parent or not was_primary or set(SeenTable.of(found).primary_key) in (set(draft.key), set())):
        return None
    if isinstance(fresh := draft_table(planner, found, followed.exact), str):
        return None if is_whole else fresh
    if fresh.why_not_streamed and followed.table.is_streamed:
        return None if is_whole else fresh.why_not_streamed
    # A key that was never the primary one may be the user's own choice.
    needs_key = is_parent or followed.table.history or followed.table.has_ledger
    if not fresh.key and (needs_key or (is_whole and not was_primary)):
        return None if is_whole else "the source has no other, which a parent, a history and versions need"
    if fresh.key != draft.key and set(fresh.key).isdisjoint(draft.excluded):
        draft.keys = [fresh.key]
        followed.new += [name for name in fresh.key if name not in draft.columns]
        draft.columns = {name: fresh.columns[name] for name in fresh.key} | draft.columns
    return None


def note_what_a_person_must_mend(planner: Planner, followed: Followed) -> None:
    draft, found = followed.draft, followed.draft.source
    if draft.key and not found.unique_keys_within(draft.key):
        followed.remarks.append("Nothing keeps its key unique. `kdscdc check --source URL` says what to do.")
    if draft.why_not_streamed and not isinstance(fresh := draft_table(planner, found, followed.exact), str):
        followed.remarks += [] if fresh.why_not_streamed else ["It can be streamed now. Take `streamed: false` out."]


def finish_columns(planner: Planner, followed: Followed, is_parent: bool) -> None:
    """Treat the new columns as `init` would, and name them and the renamed ones."""
    draft = followed.draft
    new = {name: kind for name, kind in draft.columns.items() if name in followed.new}
    alone = replace(draft.source, columns={name: draft.source.columns[name] for name in followed.new})
    trial = replace(draft, source=alone, columns=dict(new), excluded=[])
    exclude_secrets(trial)
    if not followed.exact:
        leave_out_odd_arrays(planner.catalog, trial)
    draft.excluded += trial.excluded
    draft.columns = {name: kind for name, kind in draft.columns.items() if name in trial.columns or name not in new}
    followed.new = list(trial.columns)
    named = {*followed.table.columns, *draft.renamed}
    name_freely(draft, [name for name in draft.columns if name not in named], is_parent, followed.table.history)


def _is_same_key(table: Table, at_source: Collection[str]) -> bool:
    names: Mapping[str, str] = {name: column for column in table.key for name in table.source_names_of(column)}
    return {names.get(name) for name in at_source} == set(table.key)


def _as_declared(pipeline: Pipeline, column: ColumnType) -> ColumnType:
    """The type with the name that its enum has in the pipeline's file."""
    return replace(column, enum=column.enum.removeprefix(enum_name(pipeline.name, ""))) if column.enum else column
