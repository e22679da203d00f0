"""A shop whose clock a test moves, beside a plain copy of its rows that answers as the source would at that time."""

import itertools
import re
from collections import Counter
from datetime import UTC, date, datetime

from kdscdc.curation.store import clocks
from kdscdc.db.connection import connect
from tests.support.shop import Shop, event
from tests.support.small_steps import live_run, live_runs_until_idle

TABLES = {
    "invoices": {
        "key": "id",
        "route": {"tenant": "account"},
        "columns": {"id": "integer", "account": "integer", "due": "date", "made": "timestamptz", "paid": "timestamp"},
    },
    "lines": {
        "key": "id",
        "route": {"parent": "invoices", "link": "invoice_id"},
        "columns": {"id": "integer", "invoice_id": "integer", "offer_id": "integer", "amount": "integer"},
    },
    "offers": {"key": "id", "columns": {"id": "integer", "starts": "timestamptz", "ends": "timestamptz"}},
}
_CALLS = {
    r"(pg_catalog\.)?(now|\w+_timestamp)\(\)|current_timestamp": "timestamptz",
    "current_date|\\('now'::text\\)::date": "date",
    "localtimestamp": "timestamp",
}


def _sent(value):
    if isinstance(value, datetime):
        return value.isoformat() if value.tzinfo else round(value.replace(tzinfo=UTC).timestamp() * 10**6)
    return (value - date(1970, 1, 1)).days if isinstance(value, date) else value


class ClockShop(Shop):
    def __init__(self, url, folder, monkeypatch, now, zone="UTC"):
        super().__init__(url, folder)
        self.now, self.zone, self._ticks, self._loaded = now, zone, itertools.count(1), None
        monkeypatch.setattr(clocks, "real_time", lambda _: self.now)
        self.source = connect(url)
        self.source.execute(f"create schema plain; set search_path = plain; set timezone = '{zone}'")
        for name, table in TABLES.items():
            self.source.execute(f"create table {name} ({', '.join(map(' '.join, table['columns'].items()))})")

    @property
    def pipeline(self):
        return self._loaded or super().pipeline

    def start(self, targets):
        """A target is its SELECT, or that with its YAML."""
        self._loaded = None
        targets = {name: (each, {}) if isinstance(each, str) else each for name, each in targets.items()}
        self._selects = {name: select for name, (select, _) in targets.items()}
        keyless = {name: (select, {"key": None} | declared) for name, (select, declared) in targets.items()}
        done = self.declare(TABLES, keyless, timezone=self.zone)
        assert done.code == 0, done.output
        self._loaded = self.pipeline

    def run(self, at=None, **rows):
        """Live runs at this time, until none has work. The rows, by table, are written at the source first."""
        self.now, messages = at or self.now, []
        for table, row in ((table, row) for table, some in rows.items() for row in some):
            row = dict.fromkeys(TABLES[table]["columns"]) | row
            self.source.execute(f"delete from {table} where id = %s", (row["id"],))
            self.source.execute(f"insert into {table} values ({', '.join(['%s'] * len(row))})", list(row.values()))
            messages.append(event(table, {name: _sent(value) for name, value in row.items()}, next(self._ticks), "u"))
        return [*([live_run(self, *messages)] if messages else []), *live_runs_until_idle(self)]

    def as_of(self, target):
        return self.value("select as_of from cdc.clocks where target = %s", target)

    def differing(self, *, as_of_steps=False):
        """The targets that differ from the source's answer now, or at the time of their last step."""
        found = []
        for name, select in self._selects.items():
            at = self.as_of(name) if as_of_steps else self.now
            select = re.sub(r"\bage\(", "age(current_date, ", select)
            for call, kind in _CALLS.items():
                select = re.sub(call, f"'{at}'::timestamptz::{kind}", select)
            answer = self.source.execute(select)
            columns = ", ".join(f'"{column.name}"' for column in answer.description)
            if Counter(answer) != Counter(self.source.execute(f"select {columns} from curated.{name}")):
                found.append(name)
        return found
