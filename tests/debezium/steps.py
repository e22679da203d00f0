"""From a source database to right targets, through a loss and its repair. The live and the recorded run share this."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import psycopg

from kdscdc.intake.polls import record_poll
from kdscdc.local.postgres_binaries import installed_servers
from tests.support.dag_runs import DagRuns
from tests.support.declared_source import AWKWARD, PASSWORD

HERE = Path(__file__).parent
KDSCDC = Path(sys.executable).with_name("kdscdc")


class User:
    """Types commands in the project's folder, and reads the source as a role that has nothing but SELECT."""

    def __init__(self, source, warehouse_url):
        self._source, self._warehouse_url = source, warehouse_url
        self.source_option = ("--source", source.url.replace(f":{PASSWORD}", ""))

    def run(self, *arguments, code=0, folder=None, tries=3):
        env = os.environ | {"KDSCDC_DATABASE_URL": self._warehouse_url, "PGPASSWORD": PASSWORD}
        done = subprocess.run(
            [KDSCDC, *arguments], cwd=folder or self._source.project, env=env, input="", capture_output=True, text=True
        )
        output = done.stdout + done.stderr
        print(f"kdscdc {arguments[0]} exits {done.returncode}")
        if tries > 1 and "rewrote public.remarks while it was read" in output:
            # A writer has truncated it, and the command says to run it again.
            return self.run(*arguments, code=code, folder=folder, tries=tries - 1)
        assert done.returncode == code, output
        assert PASSWORD not in output
        return output

    def set_up(self):
        source, project = self._source, self._source.project
        options = ("--pipeline", "shop", *self.source_option, "--tenant", "accounts.id")
        self.run("init", project.name, *options, folder=project.parent)
        psql = installed_servers()[source.owner.info.server_version // 10000] / "psql"
        script = project / "debezium" / "shop" / "source.sql"
        subprocess.run([psql, "-qv", "ON_ERROR_STOP=1", "-f", script, source.server.url(source.database)], check=True)
        shutil.copytree(HERE / "targets", project / "include" / "sql" / "shop", dirs_exist_ok=True)
        self.run("db", "upgrade")
        self.run("check", *self.source_option)

    def ingest(self, messages):
        (file := self._source.project.parent / "messages.jsonl").write_bytes(b"\n".join(messages))
        self.run("ingest", file)

    def verify(self, *options, code=0):
        return self.run("verify", *self.source_option, *options, code=code)


def differing_targets(source, shop):
    """For each target that is not its SELECT at the source: the rows that it lacks, and those it has too many."""
    found = {}
    with psycopg.connect(source.server.url(source.database)) as connection:
        connection.execute((HERE / "tenants.sql").read_text())
        for file in (HERE / "targets").glob("*.sql"):
            answer = connection.execute(f"select * from ({file.read_text()}) as answer limit 0")
            columns = ", ".join(column.name for column in answer.description)
            as_text = "select to_jsonb(answer)::text from ({}) as answer"
            theirs = sorted(row for (row,) in connection.execute(as_text.format(file.read_text())))
            ours = sorted(shop.column(as_text.format(f"select {columns} from curated.{file.stem}")))
            assert theirs, f"{file.name} gives no rows, so it shows nothing."
            if ours != theirs:
                found[file.stem] = (set(theirs) - set(ours), set(ours) - set(theirs))
    return found


def go_through_the_steps(source, warehouse_url, stream):
    """`stream` is `Live` or `Playback`."""
    source.run((AWKWARD / "schema.sql").read_text())
    source.run((HERE / "rows.sql").read_text())
    user = User(source, warehouse_url)
    user.set_up()
    shop = source.warehouse(warehouse_url)
    connections = {"kdscdc_warehouse": warehouse_url, "shop_source": source.url}
    airflow = DagRuns(source.project.parent / "airflow", source.project / "dags", connections)

    def deliver(messages):
        # What `ingest` does, without the seconds in which a new process starts and the stream would seem to have ended.
        shop.ingest(*messages)
        if stream.is_live:
            # While a queue is being read, commands wait for a truncate that is on its way.
            record_poll(shop.warehouse, "changes", None, drained=True)

    def expect_equal():
        user.verify()
        assert not (differing := differing_targets(source, shop)), differing
        user.run("status")

    with shop.connection:
        # The snapshot meets a stream that is far behind.
        stream.start()
        backlog = stream.busy_moment()
        user.ingest(backlog[: len(backlog) // 2])
        with stream.flowing(deliver, backlog[len(backlog) // 2 :]):
            report = user.run("snapshot", *user.source_option)
        assert re.search(rf"{source.database} +[1-9]", report), "The snapshot had nothing to write."
        stream.restart_connector()
        with stream.flowing(deliver):
            user.verify()
        user.ingest(stream.quiet_moment((HERE / "edges.sql").read_text()))
        expect_equal()

        lost = stream.busy_moment((HERE / "lost.sql").read_text())
        with stream.flowing(deliver):
            complaint = user.verify("--grace", "10", code=1)
            for named in ("200 (other values)", "202 (missing)", "201 (missing)", "201,2 (not at the source)"):
                assert named in complaint
            assert "Rows of bulky" in complaint, "The lost value is in a row that the writers keep changing."
            user.run("status", code=1)
        assert differing_targets(source, shop).keys() >= {"lines", "typed", "large_values"}

        with stream.flowing(deliver):
            states, output = airflow.run("shop_reconcile")
            assert states == dict.fromkeys(("check", "compare", "repair"), "success"), output[-5000:]
            assert PASSWORD not in output
            user.verify()
        user.ingest(stream.quiet_moment())
        expect_equal()

        # What seemed lost was only late.
        user.ingest(lost)
        expect_equal()
