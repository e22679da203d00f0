"""One whole start of the stack, in bad conditions, and several that are cut short."""

import json
import os
import shutil
import signal
import socket
import stat
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress

import psutil
import psycopg
import pytest
from tenacity import retry, retry_if_not_result, stop_after_delay, wait_fixed

from kdscdc.errors import KdscdcError
from kdscdc.local.airflow import PREFERRED_PORT
from kdscdc.local.airflow_settings import AirflowSettings, Connection
from kdscdc.local.stack import running_stack
from kdscdc.local.state import WAREHOUSE_URL_FILE, running_warehouse_url
from kdscdc.settings import Settings, shipped_project

DAG = """
import os

from airflow.providers.amazon.aws.hooks.sqs import SqsHook
from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.sdk import Variable, dag, task


@dag
def probe():
    @task(pool="kdscdc_recovery")
    def look():
        sqs = SqsHook("kdscdc_sqs").conn
        queue_url = sqs.get_queue_url(QueueName=Variable.get("kds_queue"))["QueueUrl"]
        return {
            "message": sqs.receive_message(QueueUrl=queue_url)["Messages"][0]["Body"],
            "prepared": PostgresHook("kdscdc_warehouse").get_first("SELECT n FROM prepared")[0],
            "settings": {name: value for name, value in os.environ.items() if name.startswith("KDSCDC_")},
        }

    look()


probe()
"""

STUCK_IN_PREPARE = """
import signal
from kdscdc.local.stack import running_stack
from kdscdc.settings import Settings

signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)

def prepare(url):
    print("preparing", flush=True)
    input()

with running_stack(Settings(), queues=[], warehouse_url=None, use_configured_queue=False, prepare=prepare, report=len):
    pass
"""


def stack_of(settings, prepare=len, **options):
    return running_stack(
        settings,
        queues=["more"],
        warehouse_url=None,
        use_configured_queue=False,
        prepare=prepare,
        report=len,
        **options,
    )


def family_of(stack):
    services = [stack.postgres.service, stack.emulator.service, *stack.airflow.services.values()]
    records = [service.log.with_suffix(".pid") for service in services if service.is_running()]
    leaders = [psutil.Process(json.loads(record.read_text())["pid"]) for record in records]
    return [process for leader in leaders for process in (leader, *leader.children(recursive=True))]


def alive(processes):
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def eventually(probe):
    return retry(retry=retry_if_not_result(bool), wait=wait_fixed(0.3), stop=stop_after_delay(180))(probe)()


@contextmanager
def starting_stack(state_dir):
    """Another process's stack, held in mid-start, and all its children."""
    env = os.environ | {"KDSCDC_STATE_DIR": str(state_dir)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", STUCK_IN_PREPARE], env=env, text=True, **pipes) as process:
        assert process.stdout.readline() == "preparing\n"
        children = psutil.Process(process.pid).children(recursive=True)
        assert len(children) > 5
        yield process, children


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP], ids=lambda number: number.name)
def test_signal_during_start_leaves_no_process(tmp_path, number):
    with starting_stack(tmp_path) as (process, children):
        process.send_signal(number)
        assert process.wait() in (-number, 128 + number)
    assert alive(children) == []


def test_killed_stack_leaves_no_process_and_no_address(tmp_path):
    with starting_stack(tmp_path) as (process, children):
        (tmp_path / WAREHOUSE_URL_FILE).write_text("postgresql://127.0.0.1:1/warehouse")
        process.kill()
    eventually(lambda: not alive(children))
    assert running_warehouse_url(Settings(state_dir=tmp_path)) is None


def test_error_during_start_leaves_no_process(tmp_path):
    before = set(psutil.Process().children())
    started = []

    def prepare(url):
        started.extend(set(psutil.Process().children()) - before)
        raise KdscdcError("no good")

    with pytest.raises(KdscdcError, match="no good"), stack_of(Settings(state_dir=tmp_path), prepare):
        pass
    assert started
    assert alive(started) == []


class TestRunningStack:
    """Started after a run was killed with its watchdog, with its port taken, and with another Airflow's variables."""

    @pytest.fixture(scope="class")
    @staticmethod
    def settings(tmp_path_factory):
        project = tmp_path_factory.mktemp("project")
        shutil.copy(shipped_project() / "airflow_settings.yaml", project)
        (project / "dags").mkdir()
        (project / "dags" / "probe.py").write_text(DAG)
        return Settings(
            project_dir=os.path.relpath(project),
            state_dir=project / "state",
            retention_days=3,
            database_url="postgresql://127.0.0.1:1/theirs",
            sqs_queue_url="http://127.0.0.1:1/0/theirs",
        )

    @pytest.fixture(scope="class")
    @staticmethod
    def orphans(settings):
        with starting_stack(settings.state_dir) as (process, children):
            psutil.Process(json.loads((settings.state_dir / "watchdog.pid").read_text())["pid"]).kill()
            process.kill()
        assert alive(children)
        return children

    @pytest.fixture(scope="class")
    @staticmethod
    def stack(settings, orphans):
        with ExitStack() as cleanup:

            def prepare(url):
                with psycopg.connect(url) as connection:
                    connection.execute("CREATE TABLE prepared AS SELECT 7 AS n")
                with suppress(OSError):
                    cleanup.enter_context(socket.create_server(("127.0.0.1", PREFERRED_PORT)))

            patch = cleanup.enter_context(pytest.MonkeyPatch.context())
            patch.setenv("PATH", os.defpath)
            patch.setenv("PGSSLMODE", "require")
            patch.setenv("AIRFLOW_HOME", str(settings.project_dir / "theirs"))
            patch.setenv("AIRFLOW__DATABASE__SQL_ALCHEMY_CONN_ASYNC", "postgresql+asyncpg://127.0.0.1:1/theirs")
            patch.setenv("AIRFLOW_CONN_KDSCDC_WAREHOUSE", "postgresql://127.0.0.1:1/theirs")
            patch.setenv("AIRFLOW_VAR_KDS_QUEUE", "theirs")
            with stack_of(settings, prepare, extra_env={"KDSCDC_POLL_SECONDS": "1"}) as running:
                yield running
                family = family_of(running)
            assert alive(family) == []

    @pytest.fixture(scope="class")
    @staticmethod
    def seen_by_task(stack):
        stack.emulator.send(stack.emulator.create_queue("kds-cdc"), [b"hello"])
        eventually(lambda: stack.airflow.get("dags")["dags"])
        stack.airflow.post("dags/probe/dagRuns", json={"dag_run_id": "one", "logical_date": None})
        eventually(lambda: stack.airflow.get("dags/probe/dagRuns/one")["state"] in ("success", "failed"))
        return stack.airflow.get("dags/probe/dagRuns/one/taskInstances/look/xcomEntries/return_value")["value"]

    def test_killed_run_is_cleared_away(self, stack, orphans):
        assert alive(orphans) == []

    def test_task_reaches_the_private_queue_and_warehouse(self, stack, seen_by_task, settings):
        assert (seen_by_task["message"], seen_by_task["prepared"]) == ("hello", 7)
        assert [dag["dag_id"] for dag in stack.airflow.get("dags")["dags"]] == ["probe"]
        assert len(stack.emulator.client().list_queues()["QueueUrls"]) == 2
        assert not (settings.project_dir / "theirs").exists()

    def test_task_gets_the_settings_in_use(self, stack, seen_by_task, settings):
        seen = seen_by_task["settings"]
        assert seen["KDSCDC_PROJECT_DIR"] == str(settings.project_dir.resolve())
        assert seen["KDSCDC_DATABASE_URL"] == stack.warehouse_url
        assert (seen["KDSCDC_RETENTION_DAYS"], seen["KDSCDC_POLL_SECONDS"]) == ("3", "1")
        assert "KDSCDC_SQS_QUEUE_URL" not in seen

    def test_servers_listen_on_loopback_and_secrets_are_private(self, stack, settings):
        listening = set()
        for process in family_of(stack):
            with suppress(psutil.Error):
                listening |= {each.laddr for each in process.net_connections() if each.status == psutil.CONN_LISTEN}
        assert {address.ip for address in listening} == {"127.0.0.1"}
        assert PREFERRED_PORT not in {address.port for address in listening}
        assert (settings.state_dir / ".gitignore").read_text() == "*\n"
        assert stat.S_IMODE(settings.state_dir.stat().st_mode) == 0o700
        for name in ("password", "passwords.json", "jwt_secret", "api_secret", "fernet_key"):
            assert stat.S_IMODE((stack.airflow.home / name).stat().st_mode) == 0o600

    def test_second_stack_is_refused_and_harms_nothing(self, stack, settings):
        with pytest.raises(KdscdcError, match=r"already running.*KDSCDC_STATE_DIR"), stack_of(settings):
            pass
        stack.check()

    def test_client_logs_in_again_when_its_token_is_refused(self, stack):
        stack.airflow._token = "stale"
        assert stack.airflow.get("/api/v2/variables/kds_queue")["value"] == "kds-cdc"
        with pytest.raises(KdscdcError, match="404"):
            stack.airflow.get("variables/none")

    def test_reloaded_connection_keeps_no_old_password(self, stack):
        for password in ("old", None):
            connection = Connection(conn_id="moved", conn_type="postgres", conn_password=password)
            AirflowSettings(connections=[connection]).load_into(stack.airflow)
            assert bool(stack.airflow.get("connections/moved")["password"]) == bool(password)

    def test_prune_removes_only_old_runs_and_logs(self, stack, seen_by_task):
        airflow = stack.airflow
        (log,) = (airflow.home / "logs").glob("dag_id=probe/**/*.log")
        airflow.prune(1)
        assert log.exists()
        assert airflow.get("dags/probe/dagRuns")["total_entries"] == 1

        os.utime(log, (0, 0))
        with psycopg.connect(airflow.metadata_url, autocommit=True) as connection:
            connection.execute("UPDATE dag_run SET start_date = start_date - interval '2 days'")
            airflow.prune(1)
            assert connection.execute("SELECT FROM pg_tables WHERE tablename LIKE '_airflow_deleted%'").rowcount == 0
        assert not (airflow.home / "logs" / "dag_id=probe").exists()
        assert airflow.get("dags/probe/dagRuns")["total_entries"] == 0

    def test_dead_scheduler_is_reported_and_its_workers_are_found(self, stack):
        """Last, as it breaks the stack."""
        scheduler = psutil.Process(json.loads((stack.airflow.home / "scheduler.pid").read_text())["pid"])
        workers = scheduler.children()
        scheduler.kill()
        eventually(lambda: not alive([scheduler]))
        with pytest.raises(KdscdcError, match=r"scheduler\.log"):
            stack.check()
        assert alive(workers)
        stack.airflow.stop()
        assert alive(workers) == []
