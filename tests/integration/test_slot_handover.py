"""A pipeline moves from Debezium to a slot, and back, though both have sent some of the same changes."""

import json

import pytest

from kdscdc.formats.pgoutput.messages import first_line, read_description, read_rows, split_message
from kdscdc.formats.pgoutput.stream import Stream
from tests.support.shop import INVOICES, LINES, NOTES
from tests.support.slot_shop import slot_shop  # noqa: F401

TABLES = {"invoices": INVOICES | {"history": True}, "lines": LINES}
TARGETS = {name: NOTES.format(name) for name in TABLES}
SQS = {"changes": {"transport": "sqs", "connection": "kdscdc_sqs", "queue": "shop"}}
PEEK = "pg_logical_slot_peek_binary_changes(%s, null, null, 'proto_version', '1', 'publication_names', 'shop')"


def from_debezium(shop):
    """What the slot holds, with the coordinates that Debezium gives: the end of the commit before, and its own LSN."""
    stream, previous, found = Stream(shop.source.name, {}), None, []
    for lsn, _, sent in shop.at_slot(PEEK):
        high, low = (int(part, 16) for part in lsn.split("/"))
        if stream.add_change(sent, lsn := high << 32 | low):
            found.append(_envelope(stream.messages[-1], previous))
        else:
            stream.add_other(sent, lsn, 0)
            previous = str(lsn) if sent[:1] == b"C" else previous
    return found


def _envelope(message, previous):
    table, (stamp, change) = read_description(first_line(message)), split_message(message)
    op, texts = {"I": "c", "U": "u", "D": "d"}[chr(change[0])], read_rows(change, 3)[-1].texts
    row = {
        name: int(text) if text and text.isdigit() else text for name, text in zip(table.columns, texts, strict=True)
    }
    block = {"connector": "postgresql", "name": "prefix", "db": table.db, "schema": "public", "table": table.table}
    block |= {"ts_us": stamp.commit_time, "lsn": stamp.lsn, "sequence": json.dumps([previous, str(stamp.lsn)])}
    image = {"before": row} if op == "d" else {"after": row}
    return json.dumps(image | {"op": op, "source": block, "ts_us": stamp.commit_time + 100}).encode()


def write(shop, first):
    """Five changes of the history, some of them to one row in one transaction."""
    shop.source.execute(f"insert into invoices values ({first}, 7, 'a'), ({first + 1}, 7, 'gone')")
    shop.source.execute(f"update invoices set note = 'b' where id = {first}; " * 2)
    shop.source.execute(
        f"update invoices set note = 'c' where id = {first}; delete from invoices where id = {first + 1}"
    )


def history(shop):
    return shop.column("select count(*) from staging.shop_invoices_history group by id order by id")


@pytest.mark.parametrize("names", [{}, {"prefix": "eu"}])
def test_move_to_a_slot_and_back_doubles_no_history(slot_shop, names):  # noqa: F811
    shop = slot_shop.start(tables=TABLES, targets=TARGETS, queues=SQS, source_databases=names)
    write(shop, 1)
    shop.ingest(*from_debezium(shop))

    assert shop.declare(TABLES, TARGETS, source_databases=names).code == 0
    write(shop, 11)
    overlap = from_debezium(shop)
    shop.pull()
    assert history(shop) == [4, 1, 4, 1] and shop.is_equal()

    write(shop, 21)
    assert shop.declare(TABLES, TARGETS, queues=SQS, source_databases=names).code == 0
    shop.ingest(*overlap, *from_debezium(shop))
    assert shop.cli("replay", "--since", "2000-01-01").code == 0
    assert history(shop) == [4, 1] * 3 and shop.is_equal() and shop.is_healthy()
    assert shop.warehouse.source_databases() == [names.get("prefix", shop.source.name)]


def test_change_that_is_staged_from_both_at_once_is_one_event(slot_shop):  # noqa: F811
    shop = slot_shop.start(tables=TABLES, targets=TARGETS)
    write(shop, 1)
    shop.land(*from_debezium(shop))
    shop.pull()
    assert history(shop) == [4, 1] and shop.is_equal()


def test_debezium_finishes_a_transaction_of_which_the_slot_landed_a_part(slot_shop):  # noqa: F811
    shop = slot_shop.start()
    shop.source.execute("insert into invoices values (1, 7, 'a'); update invoices set note = 'b'")
    shop.source.execute("update invoices set note = 'c'; update invoices set note = 'last'")
    whole = from_debezium(shop)
    shop.land_only()
    shop.execute("update cdc.landing set body = '' where ordinal = 3")
    shop.ingest()
    assert shop.notes() == [(1, 7, "c")]
    shop.ingest(*whole)
    assert shop.notes() == [(1, 7, "last")] and shop.is_healthy()
