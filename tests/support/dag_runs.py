"""Whole runs of a project's DAGs, by Airflow in a process of its own."""

import json
import os
import subprocess
import sys

RUN = """
import json, sys
from airflow.dag_processing.dagbag import DagBag

run = DagBag(sys.argv[1]).dags[sys.argv[2]].test(run_conf=json.loads(sys.argv[3]))
print("STATES", json.dumps({each.task_id: each.state for each in run.get_task_instances()}))
"""


class DagRuns:
    def __init__(self, home, dags, connections, prelude=""):
        """`connections` are URLs by name. `prelude` is Python for each run's process."""
        self._dags, self._program = dags, prelude + RUN
        self._env = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")} | {
            "AIRFLOW_HOME": str(home),
            "AIRFLOW__CORE__DAGS_FOLDER": str(dags),
            "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
            "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": "0",
            **{f"AIRFLOW_CONN_{name.upper()}": url for name, url in connections.items()},
        }
        migrate = [sys.executable, "-m", "airflow", "db", "migrate"]
        subprocess.run(migrate, env=self._env, check=True, capture_output=True)

    def run(self, dag_id, **form):
        """Returns each task's state, and all that was printed, with wrapped lines joined again."""
        command = [sys.executable, "-c", self._program, self._dags, dag_id, json.dumps(form)]
        done = subprocess.run(command, env=self._env, capture_output=True, text=True)
        assert "STATES" in done.stdout, done.stdout[-3000:] + done.stderr[-3000:]
        printed = (done.stdout + done.stderr).replace("\n    ", " ")
        return json.loads(done.stdout.partition("STATES")[2].splitlines()[0]), printed
