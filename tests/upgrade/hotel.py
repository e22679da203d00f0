"""What release 1202451 left in 0013/, opened beside its source and its Redshift."""

import json
from collections import Counter

import psycopg
import pytest

from kdscdc.local.emulator import running_emulator
from tests.support.redshift import running_stand_in
from tests.support.warehouse import DrivenWarehouse
from tests.upgrade.hotel_source import BUCKET, ERASED_GUEST, FIXTURE, HISTORY, READER, HotelSource
from tests.upgrade.restoring import copied_warehouse, feed, restore, restored_template, succeed

QUEUED = (FIXTURE / "queued.jsonl").read_bytes().splitlines()
TARGETS = sorted(path.stem for path in (FIXTURE / "project/include/sql/shop").glob("*.sql"))
PUBLISHED = ("booking_answers", "guest_list")

INPUTS = f"""
with
    guests as (select *, account as tenant_id from guests where id <> {ERASED_GUEST}),
    rooms as (select *, account as tenant_id from rooms),
    bookings as (select *, account as tenant_id from bookings),
    charges as (select c.*, b.tenant_id from charges as c join bookings as b on b.id = c.booking_id),
    notices as (select *, account as tenant_id from notices),
    visits as (select *, account as tenant_id from visits),
    tax_rates (country, tax_rate) as (values ('Germany', 0.19), ('France', 0.20)),
    booking_prices as (select id, tenant_id, price from bookings)
"""
"""What a SELECT reads, at the source."""


class Hotel(DrivenWarehouse):
    """`source` has played its whole history. `redshift` is the stand-in."""

    source = redshift = None

    def __init__(self, url, folder, **settings):
        super().__init__(url, folder, "shop", **settings)

    def take_upgrade_steps(self):
        """Do what the changelog tells a user with this project to do before the DAGs run again."""
        self.edit("sql/shop/quiet_bookings.sql", "answers @>", "answers::jsonb @>")
        for table in ("countries", "stages"):
            self.edit("pipelines/shop.yaml", f"  {table}:\n", f"  {table}:\n    shared: true\n")
        succeed(self, "db", "upgrade")

    def catch_up(self):
        """Take the messages that wait in the queue, and the label that the source has added."""
        self.edit("pipelines/shop.yaml", "[held, paid, gone]", "[held, paid, gone, refunded]")
        succeed(self, "db", "upgrade")
        succeed(self, "replay", "--reason", "malformed")
        feed(self, *QUEUED)

    def mend_types(self):
        """Do what the changelog says about the json, the ranges and the addresses that the release stored."""
        for column, kind in (("nights", "daterange"), ("address", "inet")):
            self.edit("pipelines/shop.yaml", f"{column}: text", f"{column}: {kind}")
        succeed(self, "db", "upgrade", "--discard", "booking_nights", "--yes")
        succeed(self, "replay", "--reread")
        succeed(self, "snapshot", "--source", self.source.url, "--table", "bookings")

    def right_rows(self, target):
        """The source's answer to the SELECT, as text."""
        select = (FIXTURE / f"project/include/sql/shop/{target}.sql").read_text().replace(" @> ", "::jsonb @> ")
        return _texts(self.source.connection, f"{INPUTS} {select}", self._columns(target))

    def curated_rows(self, target):
        return _texts(self.connection, f"select * from curated.{target}", self._columns(target))

    def wrong_targets(self):
        return {target for target in TARGETS if self.curated_rows(target) != self.right_rows(target)}

    def _columns(self, target):
        found = self.connection.execute(f"select * from curated.{target} limit 0", prepare=False).description
        return [each.name for each in found if each.name != "source_database" and not each.name.startswith("_")]


def _texts(connection, select, columns):
    # A group of rooms may have any of its rows' spellings.
    texts = ['lower(room collate "C")' if column == "room" else f"{column}::text" for column in columns]
    return Counter(connection.execute(f"select {', '.join(texts)} from ({select}) as q", prepare=False))


@pytest.fixture(scope="session")
def hotel_servers(postgres, tmp_path_factory):
    """The warehouse's template, and the S3 emulator."""
    with psycopg.connect(postgres.url("postgres"), autocommit=True) as server:
        if not server.execute("select from pg_roles where rolname = %s", [READER]).rowcount:
            server.execute(f"create role {READER}")
    with (
        restored_template(postgres, FIXTURE) as template,
        running_emulator(tmp_path_factory.mktemp("s3"), services="sqs,s3") as emulator,
    ):
        yield template, emulator


@pytest.fixture
def hotel(postgres, hotel_servers, tmp_path, monkeypatch):
    """As the release left it."""
    template, emulator = hotel_servers
    with (
        copied_warehouse(postgres, template, FIXTURE, tmp_path, Hotel) as warehouse,
        running_stand_in(postgres, emulator.client(service="s3"), emulator.endpoint_url, BUCKET) as warehouse.redshift,
        HotelSource(postgres) as warehouse.source,
    ):
        restore(FIXTURE / "redshift.sql.gz", postgres.url(warehouse.redshift.database))
        warehouse.redshift.serve_commands(monkeypatch, tmp_path)
        for step in HISTORY:
            step(warehouse.source)
        _pass_for_the_same_server(warehouse)
        yield warehouse


def _pass_for_the_same_server(warehouse):
    """The release read another server. This one takes its name, and its log goes further than that one's."""
    source = warehouse.source
    [(server,)] = source.execute("select system_identifier::text from pg_control_system()")
    warehouse.execute("update cdc.read_floors set server = %s", server)
    last_lsn = json.loads(QUEUED[-1])["source"]["lsn"]
    while source.execute("select pg_current_wal_insert_lsn() - '0/0' <= %s", last_lsn).fetchone()[0]:
        source.execute("select txid_current(), pg_switch_wal()")
