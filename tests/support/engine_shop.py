"""The schema of `random_histories` as a project, so that its rows go through the whole engine as messages."""

import datetime
import itertools
import random
from collections import Counter
from dataclasses import dataclass

from kdscdc import flow
from kdscdc.curation.refreshing.selection import Selection
from kdscdc.db.runs import Run
from kdscdc.lineage.analysis import analyse
from kdscdc.lineage.parsing.syntax import statement
from kdscdc.repair.refresh import refresh
from kdscdc.schema.upgrade import upgrade
from tests.support.plain_shop import PlainShop
from tests.support.random_histories import DOMAINS, PARENTS, ROOTS, TABLES, TYPES, apply, visible
from tests.support.random_selects import random_select
from tests.support.shop import Shop, event
from tests.support.thresholds import drawn_thresholds


@dataclass(frozen=True)
class Model:
    sql: str
    declared: dict
    plain: str
    """The same over the plain copy, which has no targets to read."""


def model(sql, key, **declared):
    return Model(sql, {"key": list(key)} | declared, statement(sql)[0])


def random_models(seed):
    """A generated SELECT with random options, and sometimes a target that reads it."""
    select, chance, name = random_select(seed), random.Random(f"options {seed}"), f"t{seed}"
    lineage = analyse(select.sql, select.key, TABLES)
    across, options = {"across_tenants": bool(lineage.mixings)}, {}
    tenant = ["tenant_id"] if "tenant_id" in lineage.columns else []
    dates = [column for column, kind in lineage.types.items() if kind in ("date", "timestamptz")]
    if dates and chance.random() < 0.4:
        options["partition"] = {"by": "month", "column": chance.choice(dates)}
    elif tenant and not lineage.mixings and chance.random() < 0.1:
        options["partition"] = {"by": "tenant"}
    if chance.random() < 0.1:
        options["written_at"] = "written_at"
    if chance.random() < 0.1:
        options["scope"] = chance.choice(lineage.columns)
    models = {name: model(select.sql, select.key, **across, **options)}
    if chance.random() < 0.25:
        groups = list(dict.fromkeys([*tenant, chance.choice(lineage.columns)]))
        listed = ", ".join(groups)
        sql = (
            f"select {listed}, count(*) as n, max({chance.choice(lineage.columns)}) as most from {{}} group by {listed}"
        )
        models[f"{name}_read"] = Model(sql.format(name), {"key": groups} | across, sql.format(f"({select.sql}) as t"))
    return models


def _declared(table, more_columns, sharing):
    columns = {name: TYPES.get(domain, "integer") for name, domain in DOMAINS[table].items()}
    declared = {"key": "id", "columns": columns | more_columns}
    if table in ROOTS:
        declared["route"] = {"tenant": ROOTS[table]}
    elif table in PARENTS:
        declared["route"] = dict(zip(("parent", "link"), PARENTS[table], strict=True))
    if table in sharing:
        declared["route"]["when_null"] = "shared"
    return declared


def _sent(value):
    if isinstance(value, datetime.datetime):
        return value.isoformat()
    return (value - datetime.date(1970, 1, 1)).days if isinstance(value, datetime.date) else value


class EngineShop:
    def __init__(self, url, folder, models, more_columns=None, sharing=(), **fields):
        """Every table has the `more_columns`, which are types by name. `fields` go into the pipeline's file."""
        self.models, self._ticks, more_columns = models, itertools.count(1), more_columns or {}
        self._tables = {table: _declared(table, more_columns, sharing) for table in DOMAINS}
        self._live, self._latest = ({table: {} for table in DOMAINS} for _ in range(2))
        self.driven = Shop(url, folder)
        self.driven.write(self._tables, {name: (each.sql, each.declared) for name, each in models.items()}, **fields)
        self.connection, self.warehouse = self.driven.connection, self.driven.warehouse
        upgrade(url, [self.warehouse.pipeline])
        self.plain = PlainShop(self.connection)
        for table, (column, kind) in itertools.product(DOMAINS, more_columns.items()):
            self.connection.execute(f"alter table plain.{table} add {column} {kind}")

    def message(self, table, row, op="u"):
        sent = row and {name: _sent(row[name]) for name in self._tables[table]["columns"]}
        return event(table, sent, next(self._ticks), op)

    def messages(self, batch):
        return [
            self.message(each.table, each.after or each.before, "u" if each.after else "d" if each.before else "t")
            for each in batch
        ]

    def rows_after(self, batch):
        """Apply the next batch to the model. Returns the rows that a SELECT then sees."""
        apply(self._live, batch)
        # A deleted parent's relation stays, so its children keep their tenant.
        apply(self._latest, [change for change in batch if change.after])
        seen = visible(self._latest).items()
        return {table: {key: row for key, row in rows.items() if key in self._live[table]} for table, rows in seen}

    def faults(self, history):
        """Plays a history, and names each target that differs from PostgreSQL's answer after some batch."""
        for number, batch in enumerate(history):
            with drawn_thresholds(random.Random(repr(batch))):
                self.play(batch)
            yield from self.differences(f"after batch {number}")
        for target in list(self.warehouse.pipeline.targets.values())[::4]:
            self.connection.execute(f"delete from curated.{target.name}")
            refresh(self.warehouse, target, Selection(), Run(), "again")
        flow.finish(self.warehouse, Run())
        yield from self.differences("after a refresh")
        yield from (
            f"{name} set aside a scope" for (name,) in self.connection.execute("select target from cdc.set_aside")
        )

    def play(self, batch):
        flow.ingest(self.warehouse, [self.messages(batch)], Run())
        self.plain.load(self.rows_after(batch))

    def rows_read(self):
        """So far, of staging, the targets and their steps."""
        self.connection.execute("select pg_stat_force_next_flush()")
        [(count,)] = self.connection.execute(
            "select sum(pg_stat_get_tuples_returned(oid)) from pg_class "
            "where relnamespace::regnamespace::text in ('staging', 'curated', 'steps')"
        )
        return int(count)

    def differences(self, when):
        for name, target in self.warehouse.pipeline.targets.items():
            stored = Counter(self.connection.execute(f"select {', '.join(target.columns)} from curated.{name}"))
            if stored != self.plain.answer(self.models[name].plain):
                yield f"{name} differs {when}: {self.models[name].sql} with {self.models[name].declared}"
