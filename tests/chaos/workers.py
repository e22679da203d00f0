"""Worker processes. They are forked from a warm parent, so that a kill meets work and not imports."""

import ctypes
import faulthandler
import multiprocessing
import os
import signal
import time
import traceback
from random import Random

import psycopg
import psycopg2

from kdscdc.errors import KdscdcError
from tests.chaos.jobs import CommandFailedError, DroppedDeleteError

FORK = multiprocessing.get_context("fork")
_SERVER_GONE = {None, "57P01", "57P02", "57P03"}


class Shared(ctypes.Structure):
    """What a worker and its parent both see. It has no lock, which a killed worker would keep."""

    _fields_ = (
        ("stage", ctypes.c_char * 32),
        ("runs", ctypes.c_int),
        ("deletes_to_fail", ctypes.c_int),
        ("deletes_failed", ctypes.c_int),
    )


class Worker:
    """Runs one job over and over. `world.errors` gets a file for each failure that no fault explains."""

    def __init__(self, job, world, random):
        self.job, self._world, self._random = job, world, random
        self.shared = FORK.RawValue(Shared)
        self.paused_until = None
        self._process = None

    @property
    def stage(self):
        return self.shared.stage.decode(errors="replace")

    def start(self):
        self.shared.stage, self.paused_until = b"idle", None
        self._process = FORK.Process(target=self._work, args=(self._random.random(),), daemon=True)
        self._process.start()

    def kill(self):
        if self._process:
            process, self._process = self._process, None
            if not process.is_alive():
                self._report(f"The {self.job} worker ended by itself, with code {process.exitcode}.")
            process.kill()
            process.join()
            process.close()

    def pause(self, seconds):
        self._signal(signal.SIGSTOP)
        self.paused_until = time.monotonic() + seconds

    def resume_if_due(self):
        if self.paused_until and time.monotonic() >= self.paused_until:
            self._signal(signal.SIGCONT)
            self.paused_until = None

    def _signal(self, number):
        if self._process.is_alive():
            os.kill(self._process.pid, number)

    def _work(self, seed):
        faulthandler.enable()
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        job, parent = getattr(self._world.jobs(self._world, self.shared, Random(seed)), self.job), os.getppid()
        while os.getppid() == parent:
            outages_ended, was_migrating = self._world.outages_ended.value, self._world.is_migrating
            try:
                job()
                self.shared.runs += 1
            except Exception as error:
                outage = self._world.outages_begun.value > outages_ended
                if not _explained(error, outage, migration=was_migrating or self._world.is_migrating):
                    self._report("".join(traceback.format_exception(_cause(error))))
                time.sleep(0.2)

    def _report(self, text):
        (self._world.errors / f"{time.time_ns()}-{self.job}").write_text(text)


def _cause(error):
    """The engine rewords a driver's error, and hides the original from tracebacks."""
    while isinstance(error, KdscdcError) and error.__context__:
        error = error.__context__
    return error


def _explained(error, outage, migration):
    """A deadlock or a serialization failure never is: the engine must retry those itself."""
    cause = _cause(error)
    if isinstance(cause, psycopg.OperationalError):
        return outage and cause.sqlstate in _SERVER_GONE
    if isinstance(cause, psycopg2.Error):
        return outage and cause.pgcode in _SERVER_GONE
    if isinstance(cause, CommandFailedError):
        return outage
    # Landed messages wait from the edit of the pipeline's file until the upgrade.
    return isinstance(cause, DroppedDeleteError) or (migration and "Run `kdscdc db upgrade`" in str(error))
