"""dbt's part. The project is parsed once, and every run reuses the manifest."""

import json
import os
from pathlib import Path

from dbt.cli.main import dbtRunner, dbtRunnerResult
from psycopg2.extensions import parse_dsn

PROJECT = Path(__file__).resolve().parents[1] / "dbt"


class Models:
    def __init__(self, database_url: str, schema: str, directory: Path) -> None:
        os.environ.update({f"PEER_{name.upper()}": value for name, value in parse_dsn(database_url).items()})
        os.environ["PEER_SCHEMA"] = schema
        self._options = [
            *("--project-dir", str(PROJECT), "--profiles-dir", str(PROJECT)),
            *("--target-path", str(directory / "target"), "--log-path", str(directory / "logs")),
            *("--log-level", "error", "--log-level-file", "none", "--no-write-json"),
        ]
        self._runner = dbtRunner()
        self._runner = dbtRunner(manifest=self._invoke("parse").result)

    def apply(self, load_id: str) -> None:
        self._invoke("run", "--vars", json.dumps({"load_id": load_id}))

    def rebuild(self) -> None:
        self._invoke("run", "--full-refresh")

    def _invoke(self, *arguments: str) -> dbtRunnerResult:
        outcome = self._runner.invoke([*arguments, *self._options])
        if not outcome.success:
            raise RuntimeError(f"dbt {arguments[0]} failed.") from outcome.exception
        return outcome
