"""Values whose meaning depends on the connector or the schema: right where it is sure, and refused where it is not."""

from pathlib import Path

import pytest

from kdscdc.declarations.columns import column_types
from kdscdc.declarations.files import PipelineFile
from kdscdc.errors import DeclarationError
from kdscdc.events.types import ColumnType
from kdscdc.formats.debezium.values.encoding import UnstorableError
from tests.support.events import money
from tests.support.values import bits_schema, decimal_schema, decode, time_schema

POSTGRES, MYSQL, SQL_SERVER = ({"connector": name} for name in ("postgresql", "mysql", "sqlserver"))
STRING, LONG, BYTES = ({"schema": {"type": name}} for name in ("string", "int64", "bytes"))
MOMENT, MILLISECONDS = "2030-03-17 17:46:40.123", 1_900_000_000_123
DAY = 86_400_000_000
NEARLY_2_64 = "18446744073709551614"


def sent_as(name):
    return {"schema": time_schema(name)}


def array_of(items):
    return {"schema": {"type": "array", "items": items}}


LOADS = [
    ("time(0)", 45_000_000, MYSQL, "00:00:45"),
    ("time(0)", 45_000_000, {"connector": "mariadb"}, "00:00:45"),
    ("time(0)", 45_000, MYSQL | {"time": "connect"}, "00:00:45"),
    ("interval", -5_400_000_000, MYSQL, "-01:30:00"),
    ("interval", 3_020_399_000_000, MYSQL, "838:59:59"),
    ("interval", 133_200_000_000, sent_as("MicroTime"), "37:00:00"),
    ("interval", 45_000, MYSQL | {"time": "connect"}, "00:00:45"),
    ("interval", "01:00:00.5Z", MYSQL | {"time": "isostring"}, "01:00:00.5"),
    ("interval", 45_000_000, POSTGRES | {"time": "connect"}, "00:00:45"),
    ("interval", -45 * DAY, POSTGRES, "-45 days"),
    ("interval", "P1Y2M3DT4H5M6.779999999S", POSTGRES, "1 year 2 mons 3 days 04:05:06.78"),
    ("interval[]", [60_000_000, None], POSTGRES, "{00:01:00,NULL}"),
    ("bigint unsigned", -2, MYSQL, NEARLY_2_64),
    ("bigint unsigned", -2, MYSQL | LONG, NEARLY_2_64),
    ("bigint unsigned", money(NEARLY_2_64, 0), MYSQL | {"decimal": "string"}, NEARLY_2_64),
    ("bigint unsigned", money(NEARLY_2_64, 0), {"schema": decimal_schema(0)}, NEARLY_2_64),
    ("int unsigned", 2**32 - 1, MYSQL, "4294967295"),
    ("numeric(20,0)", 9_000_000_000, MYSQL, "9000000000"),
    ("numeric(20,0)", 9_000_000_000, MYSQL | {"decimal": "string"}, "9000000000"),
    ("numeric(20,0)", -2, POSTGRES, "-2"),
    ("numeric(10,2)", -2, MYSQL, "-2.00"),
    ("datetime", MILLISECONDS, MYSQL, MOMENT),
    ("datetime(6)", MILLISECONDS * 1000, MYSQL, MOMENT),
    ("datetime", 1000, MYSQL, "1970-01-01 00:00:01"),
    ("timestamp", MILLISECONDS * 1000, MYSQL, MOMENT),
    ("datetime", MILLISECONDS, SQL_SERVER, MOMENT),
    ("datetime2", MILLISECONDS * 10**6 + 456_700, SQL_SERVER, f"{MOMENT}456"),
    ("timestamp", MILLISECONDS * 10**6, SQL_SERVER, MOMENT),
    ("datetime2", 253_402_300_799_999_999_900 - 14 * 2**64, SQL_SERVER, "9999-12-31 23:59:59.999999"),
    ("datetime2", -62_135_596_800 * 10**9 + 3 * 2**64, SQL_SERVER | sent_as("NanoTimestamp"), "0001-01-01 00:00:00"),
    ("time", 32_400 * 10**9, SQL_SERVER, "09:00:00"),
    ("time(7)", 45 * 10**9, SQL_SERVER, "00:00:45"),
    ("time", "24:00:00Z", POSTGRES, "24:00:00"),
    ("timestamp", 30_615_250_000, POSTGRES, "1970-01-01 08:30:15.25"),
    ("timestamp", 1_815_250_000, POSTGRES, "1970-01-01 00:30:15.25"),
    ("timestamp", 5 * DAY + 123_456, POSTGRES, "1970-01-06 00:00:00.123456"),
    ("timestamp", 14 * DAY, POSTGRES, "1970-01-15 00:00:00"),
    ("timestamp", -3_599_999_999, POSTGRES, "1969-12-31 23:00:00.000001"),
    ("timestamp", MILLISECONDS, sent_as("MicroTimestamp"), "1970-01-22 23:46:40.000123"),
    ("bytea", "010203", STRING, "\\x010203"),
    ("bytea", "AP8=", STRING, "\\x00ff"),
    ("bytea", "-_8=", STRING, "\\xfbff"),
    ("bytea", "00ff", STRING | {"binary": "hex"}, "\\x00ff"),
    ("bytea", "00ff", STRING | {"binary": "base64"}, "\\xd347df"),
    ("bytea", "00ff", BYTES | {"binary": "hex"}, "\\xd347df"),
    ("bytea[]", ["00ff"], array_of({"type": "string"}) | {"binary": "hex"}, '{"\\\\x00ff"}'),
    ("text", "Awg=", {"schema": bits_schema(12)}, "100000000011"),
    ("integer", "Awg=", {"schema": bits_schema(12)}, "2051"),
    ("bigint unsigned", "/v////////8=", {"schema": bits_schema(64)}, NEARLY_2_64),
    ("bit(12)", "Awg=", {"binary": "hex"}, "100000000011"),
    ("text", True, MYSQL, "1"),
    ("text", -5_400_000_000, MYSQL | sent_as("MicroTime"), "-01:30:00"),
    ("text", MILLISECONDS, LONG, "1900000000123"),
    ("text", money("0.00000001", 8), {"schema": decimal_schema(8)}, "0.00000001"),
    ("text", -735_160, sent_as("Date"), "0044-03-15 BC"),
    ("text[]", [21990, None], array_of(time_schema("Date")), "{2030-03-17,NULL}"),
    ("text[]", [1, 2], {}, "{1,2}"),
    ("integer", {"scale": 0, "value": "nA=="}, {}, "-100"),
    ("double precision", "CV4=", {"schema": decimal_schema(2)}, "23.98"),
    ("real", "1.5", {}, "1.5"),
    ("numeric(10,2)", True, {}, "1.00"),
    ("jsonb", "CV4=", {"schema": decimal_schema(2)}, "23.98"),
    ("jsonb", {"scale": 3, "value": "CV4="}, {}, "2.398"),
    ("jsonb", ["CV4=", None], array_of(decimal_schema(2)), "[23.98, null]"),
    ("jsonb", ['{"a":1}'], array_of({"type": "string", "name": "io.debezium.data.Json"}), '[{"a": 1}]'),
    ("hstore[]", [{"a": "1"}], {}, '{"{\\"a\\": \\"1\\"}"}'),
]


@pytest.mark.parametrize(("kind", "value", "options", "stored"), LOADS)
def test_value_with_one_meaning_loads(load, kind, value, options, stored):
    assert load(kind, decode(kind, value, **options)) == stored


IN_DOUBT, DECLARE = "unit is in doubt: declare the source's precision", "declare the type that the source has"
REFUSALS = [
    ("timestamp", 1_893_510_000_000, MYSQL, IN_DOUBT),
    ("timestamp", 86_400_000, MYSQL, IN_DOUBT),
    ("timestamp", 253_402_300_799_000, MYSQL, IN_DOUBT),
    ("timestamp", 1_893_510_000_000, SQL_SERVER, IN_DOUBT),
    ("timestamp", 157_766_400 * 10**9, SQL_SERVER, IN_DOUBT),
    ("datetime2", MILLISECONDS, SQL_SERVER, IN_DOUBT),
    ("datetime", MILLISECONDS * 10**6, SQL_SERVER, IN_DOUBT),
    ("time", 45 * 10**9, SQL_SERVER, IN_DOUBT),
    ("timestamp", 1_893_510_000_000, POSTGRES, IN_DOUBT),
    ("timestamp", -631_152_000_000, POSTGRES, IN_DOUBT),
    ("timestamp[]", [MILLISECONDS], POSTGRES, IN_DOUBT),
    ("timestamp", 21990, POSTGRES, IN_DOUBT),
    ("datetime", 21990, MYSQL, IN_DOUBT),
    ("timestamp", 1_893_456_001, POSTGRES, IN_DOUBT),
    ("time", -5_400_000_000, MYSQL, "declare the column `interval`"),
    ("time", 133_200_000_000, sent_as("MicroTime"), "declare the column `interval`"),
    ("interval", 1461 * DAY, POSTGRES, "interval.handling.mode to string"),
    ("interval", 45, LONG, DECLARE),
    ("numeric(20,0)", -2, MYSQL, "`bigint unsigned`"),
    ("numeric", -2, MYSQL | LONG, "`bigint unsigned`"),
    ("bigint unsigned", "/w==", MYSQL, DECLARE),
    ("bytea", "00ff", STRING, "KDSCDC_BINARY_HANDLING_MODE"),
    ("bytea", "0123456789ab", {}, "`binary_handling_mode`"),
    ("bytea", "AP8=", {"binary": "hex"}, "`binary_handling_mode`"),
    ("bytea", "Awg=", {"schema": bits_schema(12)}, DECLARE),
    ("bit(8)", "Awg=", {}, DECLARE),
    ("bit(16)", "Awg=", {"schema": bits_schema(12)}, DECLARE),
    ("text", "BQ==", {"schema": bits_schema(2**31 - 1)}, DECLARE),
    ("text", "AP8=", BYTES, DECLARE),
    ("text", 12.5, {}, DECLARE),
    (
        "text",
        "2030-03-17T17:46:40Z",
        {"schema": {"type": "string", "name": "io.debezium.time.ZonedTimestamp"}},
        DECLARE,
    ),
    ("varchar(3)", 1234, {}, DECLARE),
    ("integer", 21990, sent_as("Date"), DECLARE),
    ("bigint", MILLISECONDS, sent_as("Timestamp"), DECLARE),
    ("bigint", 45, sent_as("MicroDuration"), DECLARE),
    ("numeric", 21990, sent_as("Date"), DECLARE),
    ("boolean", 1, sent_as("Date"), DECLARE),
    ("jsonb", 21990, sent_as("Date"), DECLARE),
    ("jsonb", [21990], array_of(time_schema("Date")), DECLARE),
    ("integer[]", [21990], array_of(time_schema("Date")), DECLARE),
    ("integer", "CV4=", {"schema": decimal_schema(2)}, DECLARE),
    ("integer", "A-7", {}, DECLARE),
    ("bigint", 1e17, {}, DECLARE),
    ("boolean", 2, {}, DECLARE),
    ("date", 21990, LONG, DECLARE),
    ("date", 20300317, {}, DECLARE),
    ("date", "2030-03-17T23:46:40Z", {}, DECLARE),
    ("date", "17/03/2030", STRING, DECLARE),
    ("timestamp", MILLISECONDS, LONG, DECLARE),
    ("timestamptz", 21990, sent_as("Date"), DECLARE),
    ("time", MILLISECONDS, sent_as("Timestamp"), DECLARE),
    ("timestamp", {"year": 2030}, sent_as("StructuredTimestamp"), "another time.precision.mode"),
]


@pytest.mark.parametrize(("kind", "value", "options", "remedy"), REFUSALS)
def test_value_in_doubt_is_refused_with_its_remedy(kind, value, options, remedy):
    with pytest.raises(UnstorableError, match=remedy):
        decode(kind, value, **options)


@pytest.mark.parametrize(
    ("kind", "spellings"),
    [
        ("text", [(42, {}), ("42", {}), (money(42, 0), {"schema": decimal_schema(0)})]),
        ("bigint", [(42, {}), ("42", {}), (money(42), {"schema": decimal_schema(2)})]),
        ("numeric", [(42, {}), ("42.00", STRING), ({"scale": 1, "value": money(42, 1)}, {})]),
        ("bigint unsigned", [(-2, MYSQL), (money(NEARLY_2_64, 0), MYSQL), (NEARLY_2_64, {"decimal": "string"})]),
        ("timestamp", [(21990, sent_as("Date")), (21990 * DAY, {}), ("2030-03-17", STRING)]),
        ("timestamptz", [(21990 * DAY, {}), ("2030-03-17T02:00:00+02:00", {})]),
        ("bit(4)", [("BQ==", {}), ("0101", {})]),
    ],
)
def test_key_is_one_key_however_it_was_sent(kind, spellings):
    assert len({decode(kind, value, indexed=True, **options) for value, options in spellings}) == 1


def test_bit_strings_of_two_lengths_do_not_hold_each_other():
    assert not ColumnType.parse("bit(16)").holds(ColumnType.parse("bit(12)"))


def test_varbit_is_refused_with_the_reason():
    table = {"key": "id", "columns": {"id": "integer", "bits": "varbit(8)"}}
    file = PipelineFile(
        queues={"main": {"transport": "sqs", "connection": "aws", "queue": "q"}}, tables={"flags": table}
    )
    with pytest.raises(DeclarationError, match=r"varbit\(8\) needs `transport: postgres`"):
        column_types(Path("shop.yaml"), "shop", file, "flags")
