"""`python -m kdscdc.local.preload COMMAND` is `airflow COMMAND`, begun when stdin closes, with its imports done.

The components thus load side by side, and yet start in order. And as tasks are forks of the scheduler, and parsers
of the DAG processor, whatever the parent has imported costs them nothing.
"""

import gc
import importlib
import runpy
import sys
import warnings

FOR_DAGS = (
    "airflow.sdk.execution_time.task_runner",
    "airflow.dag_processing.dagbag",
    "airflow.sdk.bases.decorator",
    "airflow.sdk.definitions.asset.metadata",
    "airflow.sdk.definitions.decorators",
    "airflow.sdk.execution_time.cache",
    "airflow.sdk.lineage",
    "airflow.providers.common.compat.assets",
    "airflow.providers.postgres.hooks.postgres",
    "airflow.providers.amazon.aws.hooks.sqs",
    "airflow.providers.amazon.aws.hooks.s3",  # Every task imports it, for the s3 scheme of assets.
    "jinja2.ext",
    "sqlalchemy.dialects.postgresql.psycopg",
    "kdscdc.intake.sqs",
    "kdscdc.orchestration.dags",
)
FOR_COMMAND = {
    "api-server": ("airflow.api_fastapi.app", "airflow.api_fastapi.core_api.routes.public"),
    "dag-processor": ("airflow.cli.commands.dag_processor_command",),
    "scheduler": ("airflow.cli.commands.scheduler_command", "airflow.sdk.execution_time.supervisor"),
}


def preload(command: str) -> None:
    names = list(FOR_COMMAND[command])
    if command != "api-server":
        names += FOR_DAGS
    for name in names:
        try:
            importlib.import_module(name)
        except Exception as error:
            # Only time is lost. A DAG that needs the module shows the error in the UI.
            print(f"{name} is not preloaded: {error!r}", file=sys.stderr)


if __name__ == "__main__":
    # Imports make little garbage, and a fork's collector does not copy frozen objects.
    gc.disable()
    preload(sys.argv[1])
    gc.freeze()
    gc.set_threshold(50_000)
    gc.enable()
    # Airflow's own way of reading any .airflowignore. The warning would head every task's log.
    warnings.filterwarnings("ignore", "GitWildMatchPattern", DeprecationWarning)
    sys.stdin.read()
    runpy.run_module("airflow", run_name="__main__")
