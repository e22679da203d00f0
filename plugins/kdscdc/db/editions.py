"""Which edition of each target its table holds."""

from dataclasses import replace
from functools import lru_cache

from kdscdc.db.statements import Statements
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.editions import Editions, Fitted
from kdscdc.declarations.pipeline import Pipeline

_sql = Statements(__file__)


def editions_of(warehouse: Warehouse) -> Editions:
    """The editions of the pipeline's targets. While no file is edited, this costs one short query."""
    targets = warehouse.pipeline.targets
    stored = warehouse.execute("select name, fingerprint from cdc.targets where pipeline = %(pipeline)s")
    if all(name not in targets or targets[name].fingerprint == fingerprint for name, fingerprint in stored):
        return _editions(warehouse.pipeline, ())
    rows = warehouse.execute(_sql("fitted"), names=list(targets))
    fitted = (Fitted._make(tuple(value) if isinstance(value, list) else value for value in row) for row in rows)
    return _editions(warehouse.pipeline, tuple(fitted))


def running(warehouse: Warehouse) -> Warehouse:
    """The warehouse with the editions of the targets that their tables follow."""
    return replace(warehouse, pipeline=editions_of(warehouse).running)


@lru_cache(16)
def _editions(pipeline: Pipeline, fitted: tuple[Fitted, ...]) -> Editions:
    """Old editions are slow to analyse, and statements are cached by the pipeline that they were made for."""
    return Editions(pipeline, {each.name: each for each in fitted})
