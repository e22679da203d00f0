"""The small shop, fed from a real source through a replication slot, by a role that is no superuser."""

from contextlib import contextmanager, suppress

import psycopg
import pytest
import tenacity

from kdscdc.db.runs import Run
from kdscdc.inspection import source_comparison
from kdscdc.intake.landing import land_from
from kdscdc.intake.slot import open_slot
from kdscdc.intake.transport import BatchLimits
from kdscdc.source.connection import open_source
from tests.support.shop import Shop
from tests.support.source import SHOP, SourceDatabase

SLOT_QUEUE = {"log": {"transport": "postgres", "connection": "source"}}


class SlotShop(Shop):
    def __init__(self, url, folder, source):
        super().__init__(url, folder)
        self.source, self.slot = source, source.name

    def start(self, tables_sql=SHOP, tables=None, targets=None, **fields):
        """Make the source's tables, publish them all, make the slot, and declare the pipeline."""
        source = self.source
        source.execute(f"alter role {source.name} replication")
        source.execute(tables_sql)
        roots = "select string_agg(oid::regclass::text, ', ') from pg_class where relkind in ('r', 'p') "
        [(names,)] = source.execute(roots + "and not relispartition and oid >= 16384")
        source.execute(f"create publication shop for table {names} with (publish_via_partition_root = true)")
        self.make_slot()
        done = self.declare(tables, targets, **fields)
        assert done.code == 0, done.output
        return self

    def write(self, tables=None, targets=None, **fields):
        own = {"queues": SLOT_QUEUE, "publication": "shop", "replication_slot": self.slot}
        super().write(tables, targets, **own | fields)

    def make_slot(self):
        self.source.execute("select pg_create_logical_replication_slot(%s, 'pgoutput')", self.slot)

    @tenacity.retry(
        retry=tenacity.retry_if_exception_type(psycopg.errors.ObjectInUse),
        stop=tenacity.stop_after_delay(30),
        wait=tenacity.wait_fixed(0.02),
        reraise=True,
    )
    def at_slot(self, call):
        """Call a function on the slot, once its last reader has gone. `call` has `%s` for its name."""
        return self.source.execute(f"select * from {call}", self.slot).fetchall()

    def drop_slot(self):
        self.at_slot("pg_drop_replication_slot(%s)")

    def run(self, *arguments):
        """A command that must succeed, with the source's URL."""
        done = self.cli(*arguments, "--source", self.source.url)
        assert done.code == 0, done.output
        return done

    def pull(self, *options):
        return self.run("ingest", *options)

    @contextmanager
    def opened(self, **options):
        with open_source(self.source.url) as source, open_slot(self.warehouse, source, **options) as slot:
            yield slot

    def land_only(self, **limits):
        """Land what the slot holds, and stage nothing."""
        with self.opened() as slot:
            slot.stop_at_present()
            return land_from(self.warehouse, slot.queue, slot, BatchLimits(**limits), Run())

    def is_equal(self):
        return [self.notes(each) for each in ("invoices", "lines")] == [
            self.source.notes(each) for each in ("invoices", "lines")
        ]


@contextmanager
def shop_with_slot(source_server, warehouse_url, folder, options=""):
    with SourceDatabase(source_server, options) as source:
        shop = SlotShop(warehouse_url, folder, source)
        try:
            with shop.connection:
                yield shop
        finally:
            with suppress(psycopg.errors.UndefinedObject):
                shop.drop_slot()


@pytest.fixture
def slot_shop(logical_postgres, database_url, tmp_path, monkeypatch):
    """Call `start` on it."""
    monkeypatch.setattr(source_comparison, "QUIET_SECONDS", 0)
    with shop_with_slot(logical_postgres, database_url, tmp_path) as shop:
        yield shop
