"""The faults, and a count of those that took place."""

import time
from collections import Counter

from tests.chaos.jobs import VISIBILITY_SECONDS

_LIVE_STAGES = ("receive", "land", "acknowledge", "upsert_relations", "resolve_tenants", "curate", "curate")
_PATIENCE_SECONDS = 0.25


class Faults:
    def __init__(self, world, postgres, workers, random):
        self._world, self._postgres, self._workers, self._random = world, postgres, workers, random
        self._landers = [worker for worker in workers if worker.job == "micro_batch"]
        self._counts = Counter()

    @property
    def counts(self):
        return self._counts + Counter({"failed delete": sum(each.shared.deletes_failed for each in self._landers)})

    def inject(self):
        kinds = self._odds()
        [fault] = self._random.choices(list(kinds), list(kinds.values()))
        fault()

    def wait(self, seconds):
        self._worker_in((), seconds)

    def resume_all(self):
        """A stopped worker may hold a lock."""
        while any(worker.paused_until for worker in self._landers):
            self.wait(0.1)

    def _odds(self):
        return {self._kill: 72, self._fail_a_delete: 14, self._stop_a_lander: 8, self._restart: 6}

    def _kill(self):
        # Short stages would seldom be hit by chance, so wait a little for a chosen one.
        others = [worker.job for worker in self._workers if worker.job in ("reevaluate", "replay", "refresh")]
        # A command takes long, and must get to its end now and then.
        commands = [worker.stage for worker in self._workers if worker.stage in ("migrate", "snapshot")]
        others += commands if commands and self._random.random() < 0.2 else []
        stages = [*_LIVE_STAGES, *others]
        worker = self._worker_in([self._random.choice(stages)], _PATIENCE_SECONDS) or self._worker_in(stages, 0)
        if worker:
            time.sleep(self._random.choice([0, 0.005, 0.05]) * self._random.random())
            worker.kill()
            if worker.stage != "idle":
                self._counts[f"SIGKILL in {worker.stage}"] += 1
            worker.start()

    def _fail_a_delete(self):
        self._random.choice(self._landers).shared.deletes_to_fail += 1

    def _stop_a_lander(self):
        """For longer than SQS keeps its messages from other readers."""
        if not any(worker.paused_until for worker in self._landers) and (
            worker := self._worker_in(("receive", "land"), _PATIENCE_SECONDS)
        ):
            worker.pause(VISIBILITY_SECONDS + 1)
            self._counts["lander stopped for seconds"] += 1

    def _restart(self, server=None, name="PostgreSQL"):
        immediate = self._random.random() < 0.5
        self._world.outages_begun.value += 1
        (server or self._postgres).restart(immediate)
        self._world.outages_ended.value += 1
        self._counts[f"{name} restart, {'immediate' if immediate else 'fast'}"] += 1

    def _worker_in(self, stages, seconds):
        deadline = time.monotonic() + seconds
        while True:
            for worker in self._landers:
                worker.resume_if_due()
            if found := [worker for worker in self._workers if worker.stage in stages and not worker.paused_until]:
                return self._random.choice(found)
            if time.monotonic() >= deadline:
                return None
            time.sleep(0.002 if stages else 0.05)
