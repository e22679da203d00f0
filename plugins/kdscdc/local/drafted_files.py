"""The files for a pipeline that was drafted from its source. Any name there may hold any character."""

import itertools
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import jinja2
import yaml
from psycopg import sql

from kdscdc.declarations.editing import needs_no_quotes
from kdscdc.declarations.source_names import join_source
from kdscdc.events.collations import Collation
from kdscdc.events.refusals import printable
from kdscdc.source.checking.check_replication import WAITS_FOR_THE_CONNECTOR
from kdscdc.source.drafting.connector_lists import as_property, column_pattern, included_tables
from kdscdc.source.drafting.draft import MODES, Draft
from kdscdc.source.drafting.draft_tables import SIGNAL_TABLE, DraftTable
from kdscdc.source.drafting.draft_views import DraftView
from kdscdc.source.plans import LOCK_TIMEOUT
from kdscdc.source.sightings import sightings_file

_TEMPLATES = Path(__file__).with_name("drafted")


def source_folder(pipeline: str) -> str:
    """Where a project keeps what the source and the connector need."""
    return f"debezium/{pipeline}"


def drafted_files(draft: Draft) -> dict[str, str]:
    environment = _environment(
        draft=draft,
        collation=draft.collation,
        modes=MODES,
        own=draft.setup.name,
        signals=f"public.{SIGNAL_TABLE}",
        quotes=_dollar_quotes(draft),
        lock_timeout=LOCK_TIMEOUT,
        waits_for_the_connector=WAITS_FOR_THE_CONNECTOR,
        included_tables=_included_tables(draft),
        excluded_columns=",".join(excluded_patterns(draft.streamed)),
    )
    places = {
        "pipeline.yaml": f"include/pipelines/{draft.name}.yaml",
        "source.sql": f"{source_folder(draft.name)}/source.sql",
        "application.properties": f"{source_folder(draft.name)}/application.properties",
    }
    if draft.is_slot:
        del places["application.properties"]
    files = {place: environment.get_template(f"{name}.jinja").render() for name, place in places.items()}
    files[sightings_file(draft.name)] = draft.sightings.text
    for view in draft.views:
        files |= {f"include/sql/{draft.name}/{view.name}.{suffix}": text for suffix, text in _view_files(view)}
    return files


def table_fields(table: DraftTable, collation: Collation | None) -> dict[str, Any]:
    """A table's fields, as `init` writes them in a pipeline with this collation."""
    text = _environment(collation=collation, table=table).get_template("table.yaml.jinja").render()
    [fields] = yaml.safe_load(text).values()
    return dict(fields)


def _environment(**values: object) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        yaml=_yaml,
        names=_names,
        comment=as_comment,
        property=as_property,
        name=lambda name: sql.Identifier(name).as_string(),
    )
    environment.globals.update(values, join_source=join_source)
    return environment


def _view_files(view: DraftView) -> Iterator[tuple[str, str]]:
    """The suffix and the text of a view's SELECT, and of its YAML if it has anything to say."""
    kind = "materialized view" if view.source.relation.kind == "m" else "view"
    comments = [f"The source's {kind} {view.source.relation}.", *view.notes]
    yield "sql", "".join(f"-- {as_comment(each)}\n" for each in comments) + f"{view.select}\n"
    options = f"description: {_yaml(view.source.comment)}\n" if view.source.comment else ""
    if options := options + ("" if view.is_stored else "stored: false\n"):
        yield "yaml", options


def _yaml(value: object) -> str:
    """Text that stays text, on one line, in a block or in brackets."""
    text = str(value)
    if needs_no_quotes(text):
        return text
    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=sys.maxsize).strip()


def _names(columns: Iterable[str], renamed: dict[str, str]) -> str:
    names = [_yaml(renamed.get(column, column)) for column in columns]
    return names[0] if len(names) == 1 else f"[{', '.join(names)}]"


def as_comment(text: object) -> str:
    return "".join(map(printable, str(text)))


def _dollar_quotes(draft: Draft) -> str:
    """Quotes for a block of SQL that names the tables. No name holds them."""
    names = " ".join(str(table.source) for table in draft.tables)
    return next(quotes for length in itertools.count() if (quotes := f"${'_' * length}$") not in names)


def _included_tables(draft: Draft) -> str:
    tables = [(each.source.schema, each.source.name) for each in draft.streamed]
    others = [table for table in draft.undeclared if table.name != SIGNAL_TABLE]
    return included_tables([*tables, ("public", SIGNAL_TABLE)], others)


def excluded_patterns(tables: Iterable[DraftTable]) -> list[str]:
    """The patterns of the connector's column.exclude.list. Partitions are published as their table, and need none."""
    return [
        column_pattern(table.source.schema, table.source.name, column)
        for table in tables
        for column in (*table.excluded, *table.left_out)
    ]
