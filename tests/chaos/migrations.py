"""The application's migrations, and its writes to what they have made. The kitchen's own tables keep their shape."""

import itertools

import psycopg
import yaml

from tests.chaos.bags import MIGRATED, Bags

_COUPONS = {
    "key": "id",
    "route": {"tenant": "store_guid"},
    "columns": {"id": "integer", "store_guid": "uuid", "uses": "integer", "state": "enum coupon_state"},
}
_STORE = "(select store_guid from customers order by store_guid limit 1)"
_FEW = 40


class Migrations:
    def __init__(self, source, random):
        self._source, self._random, self._bags = source, random, Bags(random)
        self._columns, self._labels, self._tables = ["uses"], ["new"], []
        of_coupons = (self._add, self._rename, self._widen, self._label, self._table, self._drop)
        self._steps = itertools.cycle((self._add_to_bag, self._drop_from_bag, *of_coupons))
        self._numbers = itertools.count(1)

    def prepare(self, project):
        """Give the source and the pipeline a table of coupons, for the migrations to change."""
        self._source.execute(
            "create type coupon_state as enum ('new'); "
            "create table coupons (id integer primary key, store_guid uuid not null, "
            "uses integer, state coupon_state); "
            "alter publication kdscdc_kds add table coupons"
        )
        file = project / "include" / "pipelines" / "kds.yaml"
        declared = yaml.safe_load(file.read_text()) | {"enums": {"coupon_state": ["new"]}, "collation": "C"}
        declared["tables"] |= {"coupons": _COUPONS} | self._bags.prepare(self._source, project)
        file.write_text(yaml.safe_dump(declared, sort_keys=False))

    def make_next(self):
        self._source.execute(next(self._steps)(next(self._numbers)))

    def write_rows(self):
        number, value = self._random.randrange(_FEW), self._random.randrange(1000)
        columns, label = ", ".join([*self._columns, "state"]), self._random.choice(self._labels)
        values = ", ".join([*[str(value)] * len(self._columns), f"'{label}'"])
        coupon = (
            f"insert into coupons (id, store_guid, {columns}) values ({number}, {_STORE}, {values}) "
            f"on conflict (id) do update set ({columns}) = ({values})"
        )
        stamps = [
            f"insert into {table} values ({number}, {number}, {value}) on conflict (id) do update set n = {value}"
            for table in self._tables[-2:]
        ]
        with psycopg.connect(self._source.url) as connection:
            connection.execute("; ".join([coupon, *stamps]))
            self._bags.truncate_rarely(connection)
            self._bags.write(connection, number)
            # It comes last, since it may take this very coupon.
            connection.execute(f"delete from coupons where id = {self._random.randrange(3 * _FEW)}")

    def write_many(self, connection, rows):
        connection.execute(
            f"insert into coupons (id, store_guid, uses) select n, {_STORE}, {self._random.randrange(1000)} "
            f"from generate_series(1000, {1000 + rows}) as n on conflict (id) do update set uses = excluded.uses"
        )
        self._bags.write(connection, 1000, rows // 3)

    def _add_to_bag(self, number):
        return f"alter table {MIGRATED} add added_{number} integer default {number}"

    def _drop_from_bag(self, number):
        return f"alter table {MIGRATED} drop added_{number - 1}"

    def _add(self, number):
        self._columns.append(f"added_{number}")
        return f"alter table coupons add added_{number} integer default {number}"

    def _rename(self, number):
        old, self._columns[-1] = self._columns[-1], f"renamed_{number}"
        return f"alter table coupons rename {old} to renamed_{number}"

    def _widen(self, _):
        return f"alter table coupons alter {self._columns[-1]} type bigint"

    def _label(self, number):
        self._labels.append(f"label_{number}")
        return f"alter type coupon_state add value 'label_{number}'"

    def _table(self, number):
        self._tables.append(f"stamps_{number}")
        columns = "id integer primary key, coupon_id integer not null references coupons on delete cascade, n integer"
        return f"create table stamps_{number} ({columns})"

    def _drop(self, _):
        return f"alter table coupons drop {self._columns.pop()}"
