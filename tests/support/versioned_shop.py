"""The small shop with versions and a third level, and a real source whose every commit is recorded."""

import itertools
import random
from collections import defaultdict

from kdscdc.events.position import as_microseconds
from tests.support.events import START
from tests.support.shop import INVOICES, LINES

VERSIONED = {"versions": True}
PARTS = {
    "key": "id",
    "route": {"parent": "lines", "link": "line_id"},
    "columns": {"id": "integer", "line_id": "integer", "note": "text"},
}
LEVELS = {"invoices": INVOICES, "lines": LINES, "parts": PARTS}
SOURCE_TABLES = """
create table invoices (id integer primary key, account integer, note text);
create table lines (id integer primary key, invoice_id integer references invoices on update cascade, note text);
create table parts (id integer primary key, line_id integer references lines on update cascade, note text);
alter table invoices alter note set storage external;
alter table lines alter note set storage external;
alter table parts alter note set storage external;
"""
_ROUTES = {"invoices": "account", "lines": "invoice_id", "parts": "line_id"}
_STATES = {
    "invoices": "select id, account, account, note from invoices",
    "lines": "select l.id, account, invoice_id, l.note from lines as l join invoices as i on i.id = invoice_id",
    "parts": "select p.id, account, line_id, p.note from parts as p join lines as l on l.id = line_id "
    "join invoices as i on i.id = invoice_id",
}


def declarations(*versioned):
    """The three tables, with versions for those named, and a target that copies each one's versions."""
    tables = {name: table | (VERSIONED if name in versioned else {}) for name, table in LEVELS.items()}
    select = "select id, tenant_id, {} as route, note, valid_from, valid_to from {}_versions"
    return tables, {f"past_{name}": (select.format(_ROUTES[name], name), {"key": None}) for name in versioned}


def ticks(shop, table="invoices"):
    """A table's versions as its target has them: id, tenant, note, and the ticks of the start and the end."""
    found = shop.rows(f"select id, tenant_id, note, valid_from, valid_to from curated.past_{table} order by 1, 4")
    return [
        (*row, *(at and (as_microseconds(at) - START) / 10**6 for at in times))
        for *row, a, b in found
        for times in [(a, b)]
    ]


def versions(shop, table):
    """A table's versions as its target has them: id, tenant, route, note, start and end."""
    found = shop.rows(f"select id, tenant_id, route, note, valid_from, valid_to from curated.past_{table}")
    return _by_key_and_start((*row, as_microseconds(start), end and as_microseconds(end)) for *row, start, end in found)


def _by_key_and_start(rows):
    return sorted(rows, key=lambda row: (row[0], row[-2]))


class RecordedSource:
    """Random transactions at a real source. After each, it notes all that the source holds."""

    def __init__(self, source, seed):
        self.source, self.random, self.held = source, random.Random(seed), []

    def commit(self):
        """Make one transaction that changes something."""
        with self.source.connection.transaction():
            while not sum(self._change() for _ in range(self.random.choice([1, 1, 2, 4]))):
                pass
        self.held.append({table: self.source.execute(query).fetchall() for table, query in _STATES.items()})

    def _change(self):
        choose, table = self.random.choice, self.random.choice(list(LEVELS))
        parent, route = LEVELS[table]["route"].get("parent"), _ROUTES[table]
        routes, keys = self._ids(parent) if parent else [7, 8], self._ids(table)
        free = [key for key in range(1, 6) if key not in keys]
        note = choose(["a", "b", None, "large " * 500, "LARGE " * 500])
        if routes and free and (not keys or self.random.random() < 0.3):
            return self._run(f"insert into {table} values (%s, %s, %s)", choose(free), choose(routes), note)
        if not keys:
            return 0
        match choose(["move"] * 7 + ["note"] * 5 + ["key"] * 4 + ["delete"] * 2 + ["nothing", "truncate"]):
            case "move":
                return self._run(f"update {table} set {route} = %s where id = %s", choose(routes), choose(keys))
            case "note":
                return self._run(f"update {table} set note = %s where id = %s", note, choose(keys))
            case "key" if free:
                return self._run(f"update {table} set id = %s where id = %s", choose(free), choose(keys))
            case "delete":
                return self._delete(table, [choose(keys)])
            case "truncate" if table != "invoices" or self.random.random() < 0.3:
                return self._run(f"truncate {table} cascade") or 1
        return self._run(f"update {table} set id = id where id = %s", choose(keys))

    def _delete(self, table, keys):
        for child in (name for name, each in LEVELS.items() if each["route"].get("parent") == table):
            linked = self.source.execute(f"select id from {child} where {_ROUTES[child]} = any(%s)", keys)
            self._delete(child, [key for (key,) in linked])
        return self._run(f"delete from {table} where id = any(%s)", keys)

    def _ids(self, table):
        return [key for (key,) in self.source.execute(f"select id from {table} order by 1")]

    def _run(self, statement, *parameters):
        return max(self.source.execute(statement, *parameters).rowcount, 0)

    def expected(self, table, times):
        """The versions that follow from what the source held, given the time of each of the last so many states."""
        by_key, states = defaultdict(list), self.held[-len(times) :]
        for key in range(1, 6):
            rows = [next((row for row in held[table] if row[0] == key), None) for held in states]
            for row, same in itertools.groupby(zip(rows, times, strict=True), lambda each: each[0]):
                by_key[key].append((row, next(same)[1]))
        return _by_key_and_start(
            (*row, start, following and following[1])
            for changes in by_key.values()
            for (row, start), following in itertools.zip_longest(changes, changes[1:])
            if row
        )
