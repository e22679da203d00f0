"""`python -m kdscdc.local.preload ARGS` is `airflow ARGS`, with what the DAGs import already loaded.

Tasks are forks of the scheduler, and parsers of the DAG processor. What the parent has imported costs them nothing.
"""

import gc
import importlib
import pkgutil
import runpy
import sys

DAG_PACKAGE = "kdscdc.orchestration"
MODULES = (
    "airflow.sdk.execution_time.task_runner",
    "airflow.dag_processing.dagbag",
    "airflow.providers.postgres.hooks.postgres",
    "airflow.providers.amazon.aws.hooks.sqs",
    "sqlalchemy.dialects.postgresql.psycopg",
    "kdscdc.flow",
)


def preload() -> None:
    package = importlib.import_module(DAG_PACKAGE)
    for name in (*MODULES, *(module.name for module in pkgutil.iter_modules(package.__path__, f"{DAG_PACKAGE}."))):
        try:
            importlib.import_module(name)
        except Exception as error:
            # Only time is lost. A DAG that needs the module shows the error in the UI.
            print(f"{name} is not preloaded: {error!r}", file=sys.stderr)


if __name__ == "__main__":
    # Imports make no garbage worth collecting, and frozen objects are not copied by each fork's collector.
    gc.disable()
    preload()
    gc.freeze()
    gc.enable()
    runpy.run_module("airflow", run_name="__main__")
