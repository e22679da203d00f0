"""A project's files after a pull."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kdscdc.declarations.editing import EditedYaml
from kdscdc.declarations.files import RouteFile, read_text
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.declarations.source_names import is_pattern, split_source
from kdscdc.local.drafted_files import as_comment, source_folder, table_fields
from kdscdc.source.catalog import Catalog
from kdscdc.source.drafting.connector_lists import (
    column_pattern,
    lists,
    read_property,
    table_pattern,
    with_property,
)
from kdscdc.source.drafting.draft_tables import DraftTable
from kdscdc.source.joining import Joining
from kdscdc.source.pulling.declared_tables import Followed
from kdscdc.source.pulling.pull import Pulled

_INCLUDED, _EXCLUDED = "table.include.list", "column.exclude.list"


def pipeline_file(pipeline: Pipeline) -> Path:
    return pipeline.settings.project_dir / "include" / "pipelines" / f"{pipeline.name}.yaml"


def properties_file(pipeline: Pipeline) -> Path:
    return pipeline.settings.project_dir / source_folder(pipeline.name) / "application.properties"


def changes_file(pipeline: Pipeline) -> Path:
    return pipeline.settings.project_dir / source_folder(pipeline.name) / "source_changes.sql"


def pulled_pipeline(pipeline: Pipeline, pulled: Pulled, catalog: Catalog) -> str:
    """The text of the pipeline's file."""
    file, edited = pipeline.file, EditedYaml(read_text(pipeline_file(pipeline)))
    for name, labels in pulled.enums.items():
        if file.enums.get(name) != labels:
            edited.set(["enums", name], labels, before="tables")
    for name, kind in pulled.source_types.items():
        edited.set(["source_types", name], kind, before="tables")
    if pulled.ignored_tables != file.ignored_tables:
        edited.set(["ignored_tables"], pulled.ignored_tables, before="tables")
    for each in pulled.followed:
        _edit_table(edited, pipeline, each, table_fields(each.draft, file.collation or catalog.collation))
        if source := pulled.sources.get(each.table.name):
            edited.set(["tables", each.table.name, "source"], source, before="key")
        if (former := pulled.former_sources[each.table.name]) != each.table.former_sources:
            at = ["tables", each.table.name, "former_sources"]
            if former:
                edited.set(at, former, before="key")
            else:
                edited.remove(at)
    for draft in pulled.new:
        fields = table_fields(draft, file.collation or catalog.collation) | {"source": pulled.sources[draft.name]}
        left_out = [f"Left out {name}: {why}." for name, why in draft.left_out.items()]
        edited.set(["tables", draft.name], fields, comments=[as_comment(each) for each in (*draft.notes, *left_out)])
    for table in pulled.dropped:
        edited.remove(["tables", table.name])
    return edited.text


def _edit_table(edited: EditedYaml, pipeline: Pipeline, followed: Followed, fields: dict[str, Any]) -> None:
    """Edit what has changed of one table. `fields` are as `init` would write them."""
    table, draft, renamed = followed.table, followed.draft, followed.renamed
    at = ["tables", table.name]
    for name in map(followed.declared_as, (*followed.retyped, *followed.new)):
        old = next((old for old, new in renamed.items() if new == name), name)
        edited.set([*at, "columns", old], fields["columns"][name])
    for name in set(followed.dropped) - fields["columns"].keys():
        edited.remove([*at, "columns", name])
    for old, new in renamed.items():
        edited.rename([*at, "columns", old], new)
    if tuple(map(followed.declared_as, draft.key)) != table.declared_key:
        edited.set([*at, "key"], fields["key"])
    if route := pipeline.file.tables[table.name].route:
        was, now = route.model_dump(exclude_none=True), _route(followed, route, fields["route"])
        for field, value in now.items():
            if was.get(field) != (tuple(value) if isinstance(value, list) else (value,) if field == "link" else value):
                edited.set([*at, "route", field], value)
        for field in was.keys() - now.keys():
            edited.remove([*at, "route", field])
    links = pipeline.file.tables[table.name].links
    kept = [[renamed.get(name, name) for name in each] for each in links if followed.at_source.keys() >= set(each)]
    if links and not kept:
        edited.remove([*at, "links"])
    elif tuple(map(tuple, kept)) != links:
        edited.set([*at, "links"], [each if each[1:] else each[0] for each in kept])
    for name, former in followed.former_names.items():
        if table.former_names.get(name) != former:
            edited.set([*at, "former_names", name], former if former[1:] else former[0], before="columns")
    for name in table.former_names.keys() - followed.former_names.keys():
        edited.remove([*at, "former_names", name])
    if tuple(draft.excluded) != table.excluded_columns:
        edited.set([*at, "excluded_columns"], draft.excluded, before="columns")


def _route(followed: Followed, declared: RouteFile, drafted: dict[str, Any]) -> dict[str, Any]:
    """A route's fields: the drafted ones, and what the user added that still applies."""
    route = dict(drafted)
    if "tenant" in route and (dating := followed.at_source.get(declared.business_date or "")):
        route["business_date"] = followed.declared_as(dating)
    if declared.when_null and not followed.is_rerouted:
        route["when_null"] = declared.when_null
    return route


def pulled_properties(pipeline: Pipeline, pulled: Pulled) -> str:
    """The text of the connector's file, with its lists of tables and columns brought up to date."""
    text = read_text(properties_file(pipeline))
    sources = {name: table.source for name, table in pipeline.tables.items()} | pulled.sources

    def schema_of(draft: DraftTable) -> tuple[str, bool]:
        is_any = is_pattern(sources[draft.name])
        return str(split_source(sources[draft.name])[0]) if is_any else draft.source.schema, is_any

    if included := read_property(text, _INCLUDED):
        added = [
            table_pattern(schema, draft.source.name, any_schema=is_any)
            for draft in pulled.drafts
            if not draft.why_not_streamed and not lists(included, f"{draft.source.schema}.{draft.source.name}")
            for schema, is_any in [schema_of(draft)]
        ]
        text = with_property(text, _INCLUDED, ",".join([included, *added]), _INCLUDED) if added else text
    listed = read_property(text, _EXCLUDED)
    patterns = dict.fromkeys(filter(None, listed.split(",")))
    for draft in pulled.drafts:
        (schema, is_any), found = schema_of(draft), draft.source
        for column in (*draft.excluded, *draft.left_out):
            if not lists(listed, f"{found.schema}.{found.name}.{column}"):
                patterns[column_pattern(schema, found.name, column, any_schema=is_any)] = None
        for column in draft.columns:
            patterns.pop(column_pattern(schema, found.name, column, any_schema=is_any), None)
    return text if ",".join(patterns) == listed else with_property(text, _EXCLUDED, ",".join(patterns), _INCLUDED)


def source_changes(joinings: Sequence[Joining]) -> str:
    """The text of the statements that the source needs."""
    head = (
        "-- What the source needs, after source.sql, for the tables as they are declared now.\n"
        "-- Run it as an administrator who owns the tables and the publication.\n"
    )
    return head + "".join(f"\n{each.script}\n" for each in joinings)
