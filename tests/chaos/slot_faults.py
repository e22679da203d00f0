"""The jobs and the faults of a run through a slot."""

import contextlib
import functools
import time
from unittest import mock

from kdscdc.db.runs import Run
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.pipeline import load_pipeline
from kdscdc.errors import BusyError
from kdscdc.inspection import source_comparison
from kdscdc.intake import landing
from kdscdc.intake.slot import open_slot
from kdscdc.settings import Settings
from kdscdc.source.connection import open_source
from tests.chaos.bags import STEADY
from tests.chaos.faults import Faults
from tests.chaos.jobs import LIMITS, CommandFailedError, Jobs
from tests.support.warehouse import run_command


def current_pipeline(project):
    """The pipeline as its file is now, which `pull` edits."""
    return _loaded(project, (project / "include" / "pipelines" / "kds.yaml").read_text())


@functools.lru_cache(1)
def _loaded(project, _text):
    return load_pipeline("kds", Settings.model_construct(project_dir=project))


class SlotJobs(Jobs):
    def micro_batch(self):
        run = Run("micro_batch")
        with self._task("idle") as connection, contextlib.suppress(BusyError):
            warehouse = Warehouse(connection, self.pipeline)
            with open_source(self.world.source_url) as source, open_slot(warehouse, source, wait=1) as slot:
                slot.receive = self._shown("receive", slot.receive)
                slot.acknowledge = self._shown("acknowledge", slot.acknowledge)
                with mock.patch.object(landing, "land", self._shown("land", landing.land)):
                    landing.land_from(warehouse, slot.queue, slot, LIMITS, run)
        self._stage_and_curate(run)

    def commands(self):
        """The commands that follow a migration, or else a snapshot that is wanted, until they have succeeded."""
        world, made, wanted = self.world, self.world.migrations_made.value, self.world.snapshots_wanted.value
        if world.is_migrating:
            self._run("migrate", ["pull"], ["db", "upgrade", "--yes"])
            world.migrations_followed.value = made
        elif world.wants_snapshot:
            self._run("snapshot", ["snapshot", "--table", STEADY, "--yes"])
            world.snapshots_taken.value = wanted
        else:
            time.sleep(0.2)

    def _run(self, stage, *commands):
        env = {"KDSCDC_PROJECT_DIR": str(self.world.project), "KDSCDC_DATABASE_URL": self.world.url}
        with self._task(stage), mock.patch.object(source_comparison, "QUIET_SECONDS", 0):
            for command in commands:
                done = run_command(*command, "--source", self.world.source_url, "--pipeline", "kds", env=env)
                if done.code:
                    raise CommandFailedError(done.output)


class SlotFaults(Faults):
    def __init__(self, world, postgres, source_server, workers, random):
        super().__init__(world, postgres, workers, random)
        self._source_server = source_server

    def _odds(self):
        return {self._kill: 86, self._stop_a_lander: 6, self._restart: 4, self._restart_source: 4}

    def _restart_source(self):
        # A shutdown waits for the slot's reader.
        self.resume_all()
        self._restart(self._source_server, "source")
