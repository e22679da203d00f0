"""The local stack with a copy of the project on it, driven through Airflow's REST API as on-call would."""

import json
import shutil
import time
import uuid
from contextlib import contextmanager
from urllib.parse import quote

import psycopg
import pytest

from kdscdc.declarations.pipeline import load_pipelines
from kdscdc.local.demo import project_stack, wait_until_drained
from kdscdc.settings import Settings, shipped_project
from tests.support.warehouse import DrivenWarehouse

DEADLINE_SECONDS = 300
LIVE = "kds_cdc_micro_batch"
FINISHED = ("success", "failed")


def eventually(probe, what="the condition"):
    """The probe's first true result."""
    deadline = time.monotonic() + DEADLINE_SECONDS
    while not (found := probe()):
        if time.monotonic() > deadline:
            pytest.fail(f"Waited {DEADLINE_SECONDS} s for {what}.")
        time.sleep(0.3)
    return found


class DagRun:
    def __init__(self, airflow, dag_id, run_id):
        self.airflow, self.dag_id, self.run_id = airflow, dag_id, run_id
        self.path = f"dags/{dag_id}/dagRuns/{quote(run_id, safe='')}"

    def __repr__(self):
        return f"{self.dag_id} {self.run_id} {self.states()}"

    def state(self):
        return self.airflow.get(self.path)["state"]

    def wait(self):
        """Its final state."""
        eventually(lambda: self.state() in FINISHED, self.path)
        return self.state()

    def succeeds(self):
        assert self.wait() == "success", [self.log(task) for task, state in self.states().items() if state == "failed"]
        return self

    def states(self):
        """By task id. A mapped task is `land[0]`, here and in the other methods."""
        found = self.airflow.get(f"{self.path}/taskInstances", params={"limit": 100})["task_instances"]
        return {t["task_id"] + (f"[{t['map_index']}]" if t["map_index"] >= 0 else ""): t["state"] for t in found}

    def task(self, task):
        task_id, index = _split(task)
        return self.airflow.get(f"{self.path}/taskInstances/{task_id}" + (f"/{index}" if index >= 0 else ""))

    def xcom(self, task):
        path, index = self._xcom_path(task)
        return self.airflow.get(path, params={"map_index": index, "stringify": False})["value"]

    def delete_xcom(self, task):
        path, index = self._xcom_path(task)
        self.airflow.delete(path, params={"map_index": index})

    def log(self, task, wrapped=False):
        """The last attempt's messages and errors. Unless it is wanted `wrapped`, a long one is on one line again."""
        task_id, index = _split(task)
        path = f"{self.path}/taskInstances/{task_id}/logs/{self.task(task)['try_number']}"
        entries = self.airflow.get(path, params={"map_index": index, "full_content": True})["content"]
        text = "\n".join(
            each["event"] + (json.dumps(each["error_detail"]) if "error_detail" in each else "") for each in entries
        )
        return text if wrapped else text.replace("\n    ", " ")

    def clear(self, *tasks, downstream=False):
        """With no tasks, all of them."""
        ids = [[task_id, index] if index >= 0 else task_id for task_id, index in map(_split, tasks)]
        options = {"dry_run": False, "only_failed": False, "include_downstream": downstream, "task_ids": ids or None}
        self.airflow.post(f"dags/{self.dag_id}/clearTaskInstances", json={"dag_run_id": self.run_id, **options})
        return self

    def _xcom_path(self, task):
        task_id, index = _split(task)
        return f"{self.path}/taskInstances/{task_id}/xcomEntries/return_value", index


def _split(task):
    task_id, _, index = task.rstrip("]").partition("[")
    return task_id, int(index or -1)


class Scheduler:
    """`stack` is the product's handle, `airflow` its REST client, and `kds` its warehouse."""

    def __init__(self, stack, kds):
        self.stack, self.airflow, self.kds = stack, stack.airflow, kds
        self.queue_url = stack.emulator.create_queue("kds-cdc")

    def wait_for_dags(self, *dag_ids):
        def parsed():
            self.stack.check()
            assert self.airflow.get("importErrors")["import_errors"] == []
            return set(dag_ids) <= {dag["dag_id"] for dag in self.airflow.get("dags", params={"limit": 100})["dags"]}

        eventually(parsed, f"the DAGs {dag_ids}")

    def unpause(self, dag_id):
        self.wait_for_dags(dag_id)
        self.airflow.patch(f"dags/{dag_id}", json={"is_paused": False})

    def pause(self, dag_id):
        self.airflow.patch(f"dags/{dag_id}", json={"is_paused": True})

    def trigger(self, dag_id, **conf):
        """Unpauses the DAG too."""
        self.unpause(dag_id)
        run_id = f"test_{uuid.uuid4().hex[:8]}"
        self.airflow.post(f"dags/{dag_id}/dagRuns", json={"dag_run_id": run_id, "logical_date": None, "conf": conf})
        return DagRun(self.airflow, dag_id, run_id)

    def run_once(self, dag_id, **conf):
        """A finished manual run. The DAG is paused again, once any run that its schedule began has ended too."""
        run = self.trigger(dag_id, **conf)
        eventually(lambda: not self.runs(dag_id, state=["queued", "running"]), f"the runs of {dag_id}")
        self.pause(dag_id)
        return run

    def backfill(self, dag_id, first, last):
        """The response to a backfill of the intervals that start from `first` to `last`, whether or not they ran."""
        dates = {"from_date": first.isoformat(), "to_date": last.isoformat()}
        body = {"dag_id": dag_id, "reprocess_behavior": "completed", **dates}
        return self.airflow.request("POST", "/api/v2/backfills", json=body)

    def records(self):
        """All that Airflow keeps of its runs, as text: log files, XComs, rendered templates and asset events."""
        texts = [path.read_text(errors="replace") for path in self.airflow.home.rglob("*.log")]
        with psycopg.connect(self.airflow.metadata_url) as metadata:
            for table in ("xcom", "rendered_task_instance_fields", "asset_event", "log"):
                texts += [text for (text,) in metadata.execute(f"select t::text from {table} as t")]
        return "\n".join(texts)

    def run(self, dag_id, run_id):
        return DagRun(self.airflow, dag_id, run_id)

    def runs(self, dag_id, **filters):
        """The newest hundred, newest first."""
        found = self.airflow.get(f"dags/{dag_id}/dagRuns", params={"order_by": "-id", "limit": 100, **filters})
        return [self.run(dag_id, each["dag_run_id"]) for each in found["dag_runs"]]

    def send(self, *bodies):
        self.stack.emulator.send(self.queue_url, bodies)

    def drain(self):
        """Wait until the queue is empty and nothing is pending. The live DAG must be running."""
        wait_until_drained(self.stack, self.kds.warehouse, self.queue_url)


def project_copy(folder):
    """`folder/project`, to edit before the stack starts."""
    project = folder / "project"
    if not project.exists():
        for part in ("dags", "include"):
            shutil.copytree(shipped_project() / part, project / part)
        shutil.copy(shipped_project() / "airflow_settings.yaml", project)
        (project / "plugins").symlink_to(shipped_project() / "plugins")
    return project


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new, 1))


@contextmanager
def running_scheduler(folder, *, env=None, **settings):
    """Every DAG starts paused, so that a test runs only what it unpauses or triggers. `env` is added to Airflow's."""
    settings = {"project_dir": project_copy(folder), "state_dir": folder / "state", "poll_seconds": 2} | settings
    loaded = Settings(**settings)
    env = {"AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "True"} | (env or {})
    with project_stack(
        loaded, load_pipelines(loaded), warehouse_url=None, use_configured_queue=False, report=print, extra_env=env
    ) as stack:
        kds = DrivenWarehouse(stack.warehouse_url, folder, **settings)
        with kds.connection:
            scheduler = Scheduler(stack, kds)
            scheduler.wait_for_dags(LIVE)
            yield scheduler
