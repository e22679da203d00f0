"""Which edition of each target its table holds."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache

from kdscdc.db.statements import Statements
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.editions import Editions, Fitted
from kdscdc.declarations.pipeline import Pipeline

FINGERPRINTS = (
    "(select coalesce(json_object_agg(name, fingerprint), '{}') from cdc.targets where pipeline = %(pipeline)s)"
)
"""A subquery for what each target's table was fitted to. A statement of each run selects it, to spare a round trip."""
_sql = Statements(__file__)


def editions_of(warehouse: Warehouse) -> Editions:
    """The editions of the pipeline's targets. While no file is edited, this costs one short query."""
    [(fingerprints,)] = warehouse.execute(f"select {FINGERPRINTS}")
    return editions_with(warehouse, fingerprints)


def editions_with(warehouse: Warehouse, fingerprints: Mapping[str, str]) -> Editions:
    """The editions, for one who has just selected FINGERPRINTS. While no file is edited, this costs no query."""
    targets = warehouse.pipeline.targets
    if all(name not in targets or targets[name].fingerprint == stored for name, stored in fingerprints.items()):
        return _editions(warehouse.pipeline, ())
    rows = warehouse.execute(_sql("fitted"), names=list(targets))
    fitted = (Fitted._make(tuple(value) if isinstance(value, list) else value for value in row) for row in rows)
    return _editions(warehouse.pipeline, tuple(fitted))


def running(warehouse: Warehouse) -> Warehouse:
    """The warehouse with the editions of the targets that their tables follow."""
    return replace(warehouse, pipeline=editions_of(warehouse).running)


@lru_cache(16)
def _editions(pipeline: Pipeline, fitted: tuple[Fitted, ...]) -> Editions:
    """One object for each state, since old editions are slow to analyse, and statements are cached by pipeline."""
    return Editions(pipeline, {each.name: each for each in fitted})
