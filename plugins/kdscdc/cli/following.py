"""kdscdc up --source: from a database to live tables."""

import json
import re
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from kdscdc import flow
from kdscdc.cli.drafting import report_draft
from kdscdc.cli.ingest import show_report
from kdscdc.cli.options import left_out
from kdscdc.cli.refresh import rebuild_stale
from kdscdc.cli.snapshot import apply_read, read_source
from kdscdc.cli.terminal import confirm, say, track
from kdscdc.db.connection import connect, translated_errors
from kdscdc.db.losses import refusal_of
from kdscdc.db.runs import Run
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.files import files_under, state_of
from kdscdc.declarations.pipeline import Pipeline, Project, load_pipeline, load_project, pipeline_names
from kdscdc.errors import DeclarationError, KdscdcError, LossError
from kdscdc.inspection.health import find_problems
from kdscdc.inspection.source_pairs import SourceChoice
from kdscdc.inspection.status import read_status
from kdscdc.local.addresses import warehouse_fields
from kdscdc.local.follower import Follower, following
from kdscdc.local.scaffold import LONGEST_PIPELINE_NAME, check_pipeline_name, write_drafted_project
from kdscdc.repair import catching_up
from kdscdc.repair.replay import curate_replayed
from kdscdc.schema.upgrade import upgrade
from kdscdc.settings import Settings, load_settings
from kdscdc.source.catalog import Catalog, read_catalog
from kdscdc.source.checking.findings import quoted
from kdscdc.source.connection import open_source
from kdscdc.source.drafting.draft import Draft, DraftedTransport, draft_pipeline
from kdscdc.source.drafting.draft_tables import free_name
from kdscdc.source.drafting.draft_views import ALL_VIEWS
from kdscdc.source.preparing import Preparation, plan_preparation, prepare_to_follow
from kdscdc.staging.store.enums import require_current_enums
from kdscdc.staging.store.layout import current_layouts

_LOOK_SECONDS = 10
_RETRY_SECONDS = 30
_PATIENCE_SECONDS = 5
_STANDING_IN_SECONDS = 120
"""After a save, how long this process curates too. A new target's task comes only with a later run of Airflow's."""


def declare_and_ask(
    url: str, name: str | None, tenant: str | None, tables: Sequence[str], views: Sequence[str], yes: bool
) -> "LiveSource":
    """Write a project unless the folder has one, and prepare the source once the user agrees."""
    settings = load_settings()
    if "project_dir" not in settings.model_fields_set:
        settings = settings.model_copy(update={"project_dir": Path.cwd()})
    with open_source(url) as source, tempfile.TemporaryDirectory() as folder:
        catalog, draft = read_catalog(source), None
        if not (pipeline := _existing(settings, name)):
            name = name or free_name(source.info.dbname.lower(), ["strategies"], LONGEST_PIPELINE_NAME)
            check_pipeline_name(name)
            draft = draft_pipeline(
                source, name, tenant, tables, views or ([] if tables else [ALL_VIEWS]), DraftedTransport.postgres
            )
            write_drafted_project(Path(folder), draft)
            pipeline = load_pipeline(name, settings.model_copy(update={"project_dir": Path(folder)}))
        catching_up.require_declared(pipeline, catalog)
        planned = plan_preparation(catalog, pipeline)
        _agree(catalog, pipeline, planned, draft, yes)
        if draft:
            write_drafted_project(settings.project_dir, draft)
            pipeline = load_pipeline(draft.name, settings)
            report_draft(draft, pipeline)
        if not planned.obstacles:
            prepare_to_follow(catalog, planned)
    return LiveSource(url, pipeline, planned, yes)


def _existing(settings: Settings, name: str | None) -> Pipeline | None:
    """The folder's pipeline for this source. None if it is yet to be written."""
    try:
        names = pipeline_names(settings)
    except DeclarationError:
        return None
    if name and name not in names:
        return None
    if not name and names[1:]:
        raise KdscdcError(f"Choose a pipeline with --pipeline: {', '.join(names)}.")
    pipeline = load_pipeline(name or names[0], settings)
    if not pipeline.file.slot_queue:
        raise KdscdcError(
            f"Pipeline {pipeline.name} has no queue with `transport: postgres`, so it reads no source's log. "
            "Leave --source out, or name a new pipeline with --pipeline, or start in an empty folder."
        )
    return pipeline


def _agree(catalog: Catalog, pipeline: Pipeline, planned: Preparation, draft: Draft | None, yes: bool) -> None:
    """Say what will be made at the source, and ask. A later start asks only about what stays."""
    if planned.obstacles:
        _say_obstacles(planned)
        return
    slot, database = pipeline.file.replication_slot, catalog.connection.info.dbname
    lines = [f"In the database {database}, kdscdc changes no row."]
    if planned.statements:
        lines += ["It runs this. That stays, and holds none of the log:", *(f"  {each}" for each in planned.statements)]
        lines.append(_cost_of_publication(planned))
    if planned.has_lasting_slot:
        lines.append(
            f"It reads the slot {slot}, which is there already. That stays, and holds the log while nothing reads it. "
            "Any other deployment that reads this slot would miss the changes that are taken here."
        )
    else:
        lines.append(
            f"It makes the temporary replication slot {slot}. That goes when this command ends, however it ends."
        )
    if draft or planned.statements or planned.has_lasting_slot:
        confirm("\n".join(lines), yes)


def _cost_of_publication(planned: Preparation) -> str:
    name = quoted(planned.publication)
    return (
        f"While publication {name} stays, a table in it that loses its primary key refuses UPDATE and DELETE. "
        f"Once nothing reads it, `drop publication {name}` removes it."
    )


def _say_obstacles(planned: Preparation) -> None:
    say("The source's log cannot be followed, so the tables are loaded once. To keep them live:", "bold")
    for obstacle in planned.obstacles:
        say(f"- {obstacle}", "yellow")


class LiveSource:
    """One source, for as long as the stack runs."""

    _follower: Follower

    def __init__(self, url: str, pipeline: Pipeline, planned: Preparation, yes: bool) -> None:
        self._url, self.pipeline, self._planned, self._yes = url, pipeline, planned, yes
        self._warehouse_url, self._before = "", catching_up.Before()
        self._files = _state_of_files(pipeline.settings)
        self._said: set[str] = set()
        self._compare_at = self._look_at = self._stands_in_until = 0.0

    @property
    def airflow_variables(self) -> dict[str, str]:
        """The source's connections for Airflow. They are only in its environment, so that no file has the password."""
        fields = warehouse_fields(self._url, with_libpq_variables=True)
        connection = json.dumps({"conn_type": "postgres", "schema": fields.pop("database"), **fields})
        file = self.pipeline.file
        names = filter(None, (file.source_connection, file.queues[str(file.slot_queue)].connection))
        return {f"AIRFLOW_CONN_{name.upper()}": connection for name in names}

    @contextmanager
    def loaded(self, warehouse_url: str) -> Iterator[None]:
        """Upgrade the warehouse, start to follow the log, and load the tables or catch up."""
        self._warehouse_url, is_upgraded = warehouse_url, True
        with open_source(self._url) as source, self._warehouse() as warehouse:
            self._before = catching_up.before_upgrade(warehouse, read_catalog(source), None)
        try:
            self._upgrade(load_project(self.pipeline.settings), self._before.replaceable)
        except LossError as loss:
            # The command that it advises needs a stack that runs.
            self._say_once(str(refusal_of(loss.refused, (), "--source URL")))
            is_upgraded = False
        temporary = not self._planned.has_lasting_slot
        with following(warehouse_url, self.pipeline, self._url, temporary=temporary, report=_warn) as self._follower:
            if not self._planned.obstacles:
                self._follower.start()
                if not self._follower.has_tried.wait(_PATIENCE_SECONDS):
                    say("The slot waits for the source's open transactions to end.")
                    self._follower.has_tried.wait()
            with nullcontext() if is_upgraded else self._shown():
                self._compare()
            try:
                yield
            finally:
                if temporary and not self._planned.obstacles:
                    say(_cost_of_publication(self._planned))

    def say_how_to_go_on(self) -> None:
        if self._planned.obstacles:
            _say_obstacles(self._planned)
        say(f"Save a SELECT as include/sql/{self.pipeline.name}/NAME.sql, and it becomes the table curated.NAME.")

    def keep_up(self, parse_again: Callable[[str], None]) -> None:
        """Mend a gap, apply saved files, and show what has gone wrong. `parse_again` is told the live DAG's id."""
        if self._do_what_is_due(parse_again) or time.monotonic() > self._look_at:
            self._look_at = time.monotonic() + _LOOK_SECONDS
            if time.monotonic() < self._stands_in_until:
                # Whatever fails here is among the problems below.
                with suppress(KdscdcError), self._warehouse() as warehouse:
                    flow.stage_and_curate(warehouse, Run(), flow.Report())
            with self._shown(), self._warehouse() as warehouse:
                for problem in find_problems(warehouse, read_status(warehouse)):
                    if problem.unhealthy:
                        self._say_once(problem.text, problem.remedy)

    def _do_what_is_due(self, parse_again: Callable[[str], None]) -> bool:
        """Mend a gap, or apply the files that were saved. Returns whether either was due."""
        self._follower.check()
        if self._follower.has_gap.is_set() and time.monotonic() > self._compare_at:
            with self._shown():
                self._compare()
            return True
        if (files := _state_of_files(self.pipeline.settings)) == self._files:
            return False
        self._files, self._said = files, set()
        self._stands_in_until = time.monotonic() + _STANDING_IN_SECONDS
        # Airflow would notice only after a minute. If it has not parsed the DAG yet, it is about to.
        with suppress(KdscdcError):
            parse_again(self.pipeline.live_dag_id)
        with self._shown():
            self._apply_files()
        return True

    def _compare(self) -> None:
        """Make the tables equal the source. A failure is tried again, since no event would mend the gap."""
        say("Reading the source: all rows the first time, and later those that differ")
        choice, run = SourceChoice(), Run()
        self._follower.has_gap.clear()
        with self._warehouse() as warehouse, connect(self._warehouse_url) as spare:
            try:
                with translated_errors(), open_source(self._url) as source:
                    done = read_source(warehouse, source, spare, choice, run, self._yes)
            except KdscdcError:
                self._compare_at = time.monotonic() + _RETRY_SECONDS
                self._follower.has_gap.set()
                raise
            with self._shown():
                apply_read(warehouse, spare, choice, run, done)
            before, self._before = self._before, catching_up.Before()
            with self._shown():
                if catching_up.replay_waiting(warehouse, before, replay := Run(), track).messages:
                    show_report(curate_replayed(warehouse, replay, track))

    def _apply_files(self) -> None:
        project = load_project(self.pipeline.settings)
        for line in (*left_out(project), *_harmless(project)):
            self._say_once(line)
        if not (pipeline := next((each for each in project.pipelines if each.name == self.pipeline.name), None)):
            return
        self.pipeline = self._follower.pipeline = pipeline
        with self._warehouse() as warehouse:
            try:
                current_layouts(warehouse)
                require_current_enums(warehouse)
            except KdscdcError:
                say("The declared tables have changed. Run `kdscdc db upgrade --source URL` beside this.", "yellow")
                return
        with self._shown():
            self._upgrade(project, ())
        with self._warehouse() as warehouse:
            rebuild_stale(warehouse)

    def _upgrade(self, project: Project, discard: Sequence[str]) -> None:
        pipelines = upgrade(self._warehouse_url, project.pipelines, discard if len(project.pipelines) == 1 else ())
        for line in left_out(Project(pipelines, project.unreadable)):
            self._say_once(line)
        self.pipeline = next(each for each in pipelines if each.name == self.pipeline.name)

    @contextmanager
    def _warehouse(self) -> Iterator[Warehouse]:
        with translated_errors(), connect(self._warehouse_url) as connection:
            yield Warehouse(connection, self.pipeline)

    @contextmanager
    def _shown(self) -> Iterator[None]:
        """Print the block's error, and go on."""
        try:
            with translated_errors():
                yield
        except KdscdcError as error:
            self._say_once(str(error))

    def _say_once(self, text: str, remedy: str = "") -> None:
        """Print an error, unless its cause has been printed since the last save. Other figures are no other cause."""
        gist = re.sub(r"^(Target \w+ is stopped:|Stopped: [^.]*\.) |[\d,.]+ ?(s|min|h|d)?\b", "", text)
        if gist not in self._said:
            self._said.add(gist)
            say(f"Error: {_with_source(text)}", "red")
            if remedy:
                say(f"  {_with_source(remedy)}")


def _with_source(advice: str) -> str:
    """The advice for one who has the source at hand. An upgrade without it would not load what is new."""
    return re.sub(r"`(kdscdc db upgrade)(?![^`]*--source)", r"`\1 --source URL", advice)


def _harmless(project: Project) -> list[str]:
    return [mistake for each in project.pipelines for mistake in each.harmless_mistakes]


def _warn(text: str) -> None:
    say(text, "yellow")


def _state_of_files(settings: Settings) -> object:
    return state_of(files_under(settings.project_dir / "include"))
