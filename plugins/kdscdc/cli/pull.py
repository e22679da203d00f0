"""kdscdc pull."""

import codecs
import difflib
import logging
import os
import shlex
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

import typer

from kdscdc.cli.drafting import left_out_lines, noted_choices, some_of
from kdscdc.cli.options import OnePipeline, Source, chosen_project, configured_database_url, connected, one_name
from kdscdc.cli.terminal import say
from kdscdc.db.quoting import literal
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.files import PipelineFile, read_text, read_yaml
from kdscdc.declarations.pipeline import Pipeline, load_pipeline
from kdscdc.declarations.tables import Input, build_tables
from kdscdc.errors import DeclarationError, KdscdcError
from kdscdc.local import pulled_files
from kdscdc.repair.catching_up import kept_facts
from kdscdc.source.catalog import Catalog, read_catalog
from kdscdc.source.connection import open_source
from kdscdc.source.joining import has_publication, joinings, own_name, planner_of
from kdscdc.source.pulling.pull import Pulled, pull_pipeline
from kdscdc.source.pulling.successors import Numbers
from kdscdc.source.sightings import Numbered, Numbering, read_numbering, sightings_file

logger = logging.getLogger(__name__)

_DIFFERENCE_STYLES = {"+": "green", "-": "red", "@": "dim"}


def pull(
    source: Source = None,
    table: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="Take this table whole, though it or a column was left out. Repeat it for more."
        ),
    ] = None,
    renamed: Annotated[
        list[str] | None,
        typer.Option(
            metavar="OLD=NEW", help="Where it asks: this TABLE or TABLE.COLUMN was renamed. Repeat it for more."
        ),
    ] = None,
    dropped: Annotated[
        list[str] | None,
        typer.Option(metavar="OLD", help="Where it asks: this TABLE or TABLE.COLUMN was dropped. Repeat it for more."),
    ] = None,
    pipeline: OnePipeline = None,
) -> None:
    if not source:
        raise KdscdcError("Give the source database: --source postgresql://user@host/database.")
    if odd := [each for each in renamed or () if not all(each.partition("="))]:
        raise KdscdcError(f"--renamed {odd[0]} gives no new name. Write it as orders.state=status.")
    answers = dict.fromkeys(dropped or ()) | {
        old: new for old, _, new in (each.partition("=") for each in renamed or ())
    }
    [before] = chosen_project(one_name(pipeline)).pipelines
    with open_source(source) as connection:
        catalog = read_catalog(connection)
        numbering = read_numbering(catalog)
        pulled = pull_pipeline(
            catalog, before, numbering, _kept_numbers(before, catalog, numbering), answers, table or ()
        )
        text = pulled_files.pulled_pipeline(before, pulled, catalog)
        _require_valid(before, text)
        is_changed = _write(before, pulled_files.pipeline_file(before), text)
        _replace(before.settings.project_dir / sightings_file(before.name), pulled.sightings.text.encode())
        after = load_pipeline(before.name, before.settings)
        steps = [*_for_the_connector(before, pulled, after), *_for_the_source(catalog, after, pulled)]
    for line in _remarks(pulled):
        say(line, "yellow")
    if broken := list(_broken_selects(before, pulled, after)):
        say("These SELECTs need an edit:", "bold")
        for line in broken:
            say(f"- {line}", "red")
    if is_changed or steps or any(each.reused for each in pulled.followed):
        options = [f" --pipeline {pipeline}"] if pipeline else []
        options += [f" --discard {shlex.quote(each)}" for each in _losses(pulled)]
        upgrade = f"`kdscdc db upgrade --source URL{''.join(options)}`"
        say(" ".join(["Next:", *steps, f"{'Then run' if steps else 'Run'} {upgrade}."]))
    else:
        say(f"{before.name} is up to date.")


def _kept_numbers(pipeline: Pipeline, catalog: Catalog, numbering: Numbering) -> list[Numbers]:
    """The numbers that the warehouse has kept, if one is set and follows this very database."""
    if not configured_database_url():
        return []
    try:
        with connected() as connection:
            kept = kept_facts(Warehouse(connection, pipeline), catalog.connection, numbering)
    except KdscdcError as error:
        logger.warning("The warehouse was not asked for the columns' earlier numbers. %s", error)
        return []
    return [{table: Numbered.of(facts) for (table, _), facts in sorted(kept.items(), reverse=True)}] if kept else []


def _require_valid(pipeline: Pipeline, text: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        (draft := Path(folder, f"{pipeline.name}.yaml")).write_text(text, encoding="utf-8")
        try:
            build_tables(pipeline.name, read_yaml(draft, PipelineFile), draft)
        except DeclarationError as error:
            _show_difference(pipeline, path := pulled_files.pipeline_file(pipeline), read_text(path), text)
            mistakes = str(error).replace(f"{draft}: ", "")
            raise KdscdcError(f"Nothing was changed, since the result is not valid. Edit by hand: {mistakes}") from None


def _write(pipeline: Pipeline, path: Path, text: str) -> bool:
    """Write a file as it was saved, with its line ends, and show what changed. Returns whether anything did."""
    old, saved = (read_text(path), path.read_bytes()) if path.exists() else ("", b"")
    if text == old:
        return False
    _show_difference(pipeline, path, old, text)
    path.parent.mkdir(parents=True, exist_ok=True)
    encoding = "utf-8-sig" if saved.startswith(codecs.BOM_UTF8) else "utf-8"
    _replace(path, text.replace("\n", "\r\n" if b"\r\n" in saved else "\n").encode(encoding))
    return True


def _replace(path: Path, content: bytes) -> None:
    """Write a file whole or not at all. A task may read it at any moment, and a kill must not leave it empty."""
    path = path.resolve()
    (draft := path.with_name(f".{path.name}.new")).write_bytes(content)
    if path.exists():
        draft.chmod(path.stat().st_mode)
    draft.replace(path)


def _show_difference(pipeline: Pipeline, path: Path, old: str, new: str) -> None:
    say(path.relative_to(pipeline.settings.project_dir), "bold")
    for line in list(difflib.unified_diff(old.splitlines(), new.splitlines(), lineterm=""))[2:]:
        say(line, _DIFFERENCE_STYLES.get(line[:1]))
    say("")


def _for_the_connector(before: Pipeline, pulled: Pulled, after: Pipeline) -> Iterator[str]:
    if all(queue.transport == "postgres" for queue in after.file.queues.values()):
        return
    if (file := pulled_files.properties_file(before)).is_file():
        if _write(before, file, pulled_files.pulled_properties(before, pulled)):
            yield f"Restart the connector with the new {file.name}."
    elif pulled.sources:
        yield f"See that the connector's table.include.list takes {', '.join(pulled.sources.values())}, and restart it."


def _for_the_source(catalog: Catalog, pipeline: Pipeline, pulled: Pulled) -> Iterator[str]:
    planner, file = planner_of(catalog, pipeline), pulled_files.changes_file(pipeline)
    needed = list(joinings(planner, pipeline))
    if not has_publication(planner):
        # This environment does not stream, so only the pull tells what others lack.
        needed = [each for each in needed if each.table in {draft.source for draft in pulled.new}]
    elif not needed:
        file.unlink(missing_ok=True)
    if needed:
        _write(pipeline, file, pulled_files.source_changes(needed))
        can_wait = planner.own.name == own_name(pipeline.name) and not any(each.is_published for each in needed)
        unless = ", unless you upgrade as that role" if can_wait else ""
        yield f"Have the source's owner run {file.relative_to(pipeline.settings.project_dir)}{unless}."


def _remarks(pulled: Pulled) -> Iterator[str]:
    yield from noted_choices(pulled.drafts)
    for each in pulled.followed:
        yield from (f"{each.table.name}: {remark}" for remark in each.remarks)
        for name, earlier in each.reused.items():
            what = f"the column that was {earlier}" if earlier else "a new column of the same name"
            yield f"{each.table.name}.{name} is now {what}. SELECTs go by the name, and so get its values."
    yield from left_out_lines("tables", pulled.left_out)
    yield from left_out_lines(
        "columns", {f"{draft.name}.{name}": why for draft in pulled.drafts for name, why in draft.left_out.items()}
    )
    columns = [f"{each.table.name}.{name}" for each in pulled.followed for name in each.passed_over]
    if passed_over := [*columns, *pulled.passed_over]:
        yield f"Still left out: {some_of(passed_over)}. --table takes a table whole."


def _losses(pulled: Pulled) -> list[str]:
    """What `db upgrade --source` does not give up by itself."""
    losses = [table.name for table in pulled.dropped]
    for each in pulled.followed:
        if each.is_rekeyed or each.is_rerouted:
            losses.append(each.table.name)
        elif each.table.history or each.table.versions:
            losses += [f"{each.table.name}.{name}" for name in each.dropped]
    return losses


def _broken_selects(before: Pipeline, pulled: Pulled, after: Pipeline) -> Iterator[str]:
    """A line for each SELECT that worked, and now fails or gives other columns."""
    for name, target in {**before.targets, **before.unstored}.items():
        read = {
            (each.table.name, column)
            for each, columns in target.reads.items()
            if isinstance(each, Input)
            for column in columns
        }
        causes = [*_lost_columns(pulled, read), *_lost_labels(before, after, read, target.select.text)]
        now = after.targets.get(name) or after.unstored.get(name)
        if not now:
            causes = causes or list(after.stopped[name].mistakes if name in after.stopped else ["it no longer fits"])
        elif lost := [column for column in target.columns if column not in now.columns]:
            causes.insert(0, f"its table would lose {', '.join(lost)}")
        if causes:
            yield f"{os.path.relpath(target.file, before.settings.project_dir)}: {'; '.join(causes)}"


def _lost_columns(pulled: Pulled, read: set[tuple[str, str]]) -> Iterator[str]:
    yield from (
        f"table {table.name} is gone" for table in pulled.dropped if any(table.name == each for each, _ in read)
    )
    for each in pulled.followed:
        for name in (name for name in each.table.declared_columns if (each.table.name, name) in read):
            column, there = f"{each.table.name}.{name}", each.at_source.get(name)
            if not there:
                yield f"{column} is gone"
            elif new := each.renamed.get(name):
                yield f"{column} is now {new}, and `{new} as {name}` keeps a result's name"
            elif (now := each.draft.columns[there]).family != each.were[there].family:
                yield f"{column} is now {now.spelling(now.collation)}, so see that it still fits"


def _lost_labels(before: Pipeline, after: Pipeline, read: set[tuple[str, str]], select: str) -> Iterator[str]:
    for table, name in sorted(read):
        was = before.tables[table].columns.get(name)
        now = after.tables[table].columns.get(name) if table in after.tables else None
        gone: Sequence[str] = (
            [each for each in was.labels if each not in now.labels] if was and now and now.enum else []
        )
        yield from (f"{table}.{name} no longer has the label {label!r}" for label in gone if literal(label) in select)
