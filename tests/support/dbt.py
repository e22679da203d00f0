"""The real dbt, from an environment of its own, and how a warehouse compares with what it built."""

import json
import os
import re
import subprocess
from collections import Counter
from pathlib import Path

import psycopg
import yaml
from psycopg import sql

from kdscdc.inspection.health import find_problems
from kdscdc.inspection.status import read_status

PYTHON = Path(__file__).parents[2] / ".cache" / "dbt" / "bin" / "python"
ADVICE = "dbt is missing. Run `make .cache/dbt/installed`."
_RUN = """
import shlex, sys
from dbt.cli.main import dbtRunner

for command in sys.argv[1:]:
    if error := dbtRunner().invoke(shlex.split(command)).exception:
        raise error
"""


class Dbt:
    def __init__(self, folder, url, profile="tests", schema="analytics"):
        self.folder, self.url, self.schema = folder, url, schema
        given = psycopg.conninfo.conninfo_to_dict(url)
        output = {"type": "postgres", "password": "", **given, "port": int(given["port"]), "schema": schema}
        (folder / "profiles.yml").write_text(yaml.safe_dump({profile: {"target": "t", "outputs": {"t": output}}}))

    def run(self, *commands):
        """Several commands in one process, because dbt is slow to start. Returns what it printed."""
        env = {"PATH": os.environ["PATH"], "HOME": str(self.folder), "DBT_SEND_ANONYMOUS_USAGE_STATS": "false"}
        done = subprocess.run([PYTHON, "-c", _RUN, *commands], cwd=self.folder, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
        return done.stdout

    def failing_tests(self, target_path="target"):
        """The status of each test that did not pass in the last command, by its name."""
        results = json.loads((self.folder / target_path / "run_results.json").read_text())["results"]
        tests = (each for each in results if each["unique_id"].startswith("test.") and each["status"] != "pass")
        return {each["unique_id"].split(".")[2]: each["status"] for each in tests}

    def table(self, name):
        with psycopg.connect(self.url) as connection:
            return rows_as_text(connection, self.schema, name)


def rows_as_text(connection, schema, table):
    """A table's columns and its rows, without what kdscdc adds."""
    relation = sql.Identifier(schema, table).as_string()
    found = connection.execute(f"select * from {relation} limit 0").description
    columns = [each.name for each in found if each.name not in ("source_database", "tenant_id")]
    texts = ", ".join(f"{sql.Identifier(each).as_string()}::text" for each in columns)
    return columns, Counter(connection.execute(f"select {texts} from {relation}"))


def failing_checks(warehouse):
    """As `Dbt.failing_tests`. dbt calls a test that passes both its thresholds only failed."""
    problems = find_problems(warehouse, read_status(warehouse))
    named = ((re.match(r"Check (\S+) fails", each.text), each.unhealthy) for each in reversed(problems))
    return {found[1]: "fail" if unhealthy else "warn" for found, unhealthy in named if found}
