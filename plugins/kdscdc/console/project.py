"""The pipelines that a user may see, and read-only sessions on their warehouses."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache

from kdscdc.db.connection import translated_errors
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.dbt.project import are_unchanged
from kdscdc.declarations.files import files_under, state_of
from kdscdc.declarations.pipeline import Pipeline, load_pipeline, pipeline_names
from kdscdc.errors import KdscdcError
from kdscdc.inspection.commands import command
from kdscdc.settings import Settings

MayRead = Callable[[str], bool]
"""Whether the user may read the DAG with this id."""
Declared = Pipeline | KdscdcError
STATEMENT_TIMEOUT_SECONDS = 10
ANY_DAG = "kdscdc.any_dag"
"""No DAG has this id, so only a user who may read every DAG may read it."""


class ShownProject:
    def __init__(
        self, settings: Callable[[], Settings], warehouse: Callable[[Pipeline], AbstractContextManager[Warehouse]]
    ) -> None:
        self._settings, self._warehouse = settings, warehouse

    def pipelines(self, may_read: MayRead) -> dict[str, Declared]:
        """The pipelines that the user may see. One that does not load names no DAG, so only readers of all see it."""
        try:
            settings = self._settings()
            declared = _load(settings)
        except KdscdcError:
            if may_read(ANY_DAG):
                raise
            return {}
        return {
            name: each
            for name, each in declared.items()
            if may_read(each.live_dag_id if isinstance(each, Pipeline) else ANY_DAG)
        }

    @contextmanager
    def reading(self, pipeline: Pipeline) -> Iterator[Warehouse]:
        with translated_errors(), self._warehouse(pipeline) as warehouse:
            warehouse.connection.execute(
                f"set default_transaction_read_only = on; set statement_timeout = '{STATEMENT_TIMEOUT_SECONDS}s'"
            )
            yield warehouse


def _load(settings: Settings) -> dict[str, Declared]:
    """Each pipeline, or its mistake. Parsing takes longer than a page may, so it is kept until a file changes."""
    include = settings.project_dir / "include"
    kept = _kept_for(settings, state_of([*include.glob("pipelines/*.yaml"), *files_under(include / "sql")]))
    declared: dict[str, Declared] = {}
    for name in pipeline_names(settings):
        try:
            if name not in kept or not are_unchanged(kept[name].dbt_files):
                kept[name] = load_pipeline(name, settings)
            declared[name] = kept[name]
        except (KdscdcError, OSError) as error:
            declared[name] = KdscdcError(f"{error}\nMend the file; {command('check', pipeline=name)} tests it.")
    return declared


@lru_cache(maxsize=1)
def _kept_for(_settings: Settings, _state: object) -> dict[str, Pipeline]:
    """Where the pipelines are kept that were read from the files in this state."""
    return {}
