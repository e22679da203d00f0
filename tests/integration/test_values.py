"""Each decoder against PostgreSQL itself: what it accepts must load, and load as the source's value."""

import base64

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kdscdc.db.connection import connect
from kdscdc.debezium.encoding import FieldSchema, Gap, Modes, WrongModeError
from kdscdc.debezium.types import ColumnType
from kdscdc.debezium.values import DECODING_ERRORS, PLACEHOLDER, decoder_for


@pytest.fixture(scope="module")
def load(postgres):
    with connect(postgres.create_database("values")) as connection:
        yield lambda kind, decoded: connection.execute(
            f"select value::{ColumnType.parse(kind)}::text from json_array_elements_text(%s::json) as value",
            (msgspec.json.encode([decoded]).decode(),),
        ).fetchone()[0]


def decode(kind, value, schema=None, **modes):
    return decoder_for(ColumnType.parse(kind), schema and FieldSchema(**schema), Modes(**modes))(value)


def decimal_schema(scale):
    return {"type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": str(scale)}}


def time_schema(name):
    return {"type": "int64", "name": f"io.debezium.time.{name}"}


MOMENT = "2030-03-17 17:46:40.123"
LOADS = [
    ("numeric(10,2)", "CV4=", {}, "23.98"),
    ("numeric(10,2)", "/w==", {}, "-0.01"),
    ("numeric(10,2)", "CV4=", {"schema": decimal_schema(1), "decimal": "double"}, "239.80"),
    ("numeric(10,2)", 23.98, {"schema": decimal_schema(2)}, "23.98"),
    ("numeric(10,2)", "23.98", {"schema": {"type": "string"}}, "23.98"),
    ("numeric", {"scale": 3, "value": "CV4="}, {}, "2.398"),
    ("numeric(10,2)", "9.5", {"decimal": "string"}, "9.50"),
    ("numeric(10,2)", "1E+2", {"decimal": "string"}, "100.00"),
    (
        "numeric(38,2)",
        "123456789012345678901234567890123456.78",
        {"decimal": "string"},
        "123456789012345678901234567890123456.78",
    ),
    ("numeric(10,2)", 9.19, {"decimal": "double"}, "9.19"),
    ("numeric(10,2)", "NAN", {"decimal": "string"}, "NaN"),
    ("numeric(10,2)", "NaN", {"decimal": "double"}, "NaN"),
    ("numeric", "NEGATIVE_INFINITY", {"decimal": "string"}, "-Infinity"),
    ("double precision", "Infinity", {}, "Infinity"),
    ("timestamp", 1900000000123000, {}, MOMENT),
    ("timestamp(3)", 1900000000123, {}, MOMENT),
    ("timestamp(7)", 1900000000123000000, {}, MOMENT),
    ("timestamp", 1900000000123000, {"time": "adaptive_time_microseconds"}, MOMENT),
    ("timestamp", 1900000000123, {"time": "connect"}, MOMENT),
    ("timestamp(0)", 1900000000123000, {"time": "microseconds"}, MOMENT),
    ("timestamp", 1900000000123000000, {"time": "nanoseconds"}, MOMENT),
    ("timestamp", "2030-03-17T17:46:40.123Z", {"time": "isostring"}, MOMENT),
    ("timestamp", 1900000000123, {"schema": time_schema("Timestamp")}, MOMENT),
    ("timestamp", 1900000000123000000, {"schema": time_schema("NanoTimestamp")}, MOMENT),
    ("timestamp", -1, {}, "1969-12-31 23:59:59.999999"),
    ("timestamp", 0, {}, "1970-01-01 00:00:00"),
    ("timestamp", 253402300800000000, {"schema": time_schema("MicroTimestamp")}, "10000-01-01 00:00:00"),
    ("timestamp", 9223372036825200000, {}, "infinity"),
    ("timestamp", -9223372036832400000, {"time": "connect"}, "-infinity"),
    ("timestamp", 2**63 - 1, {"time": "nanoseconds"}, "infinity"),
    ("timestamp", -(2**63), {"schema": time_schema("NanoTimestamp")}, "-infinity"),
    ("timestamp", 9223372036825200, {"time": "connect"}, "infinity"),
    ("timestamp", "+294247-01-10T04:00:25.2Z", {"time": "isostring"}, "infinity"),
    ("timestamp", "-290308-12-21T19:59:27.6Z", {"time": "isostring"}, "-infinity"),
    ("date", -2147472692, {}, "infinity"),
    ("date", -2147472691, {}, "-infinity"),
    ("timestamptz", "infinity", {}, "infinity"),
    ("timestamptz", "2030-03-17T19:46:40.123+02:00", {}, f"{MOMENT}+00"),
    ("timestamptz", "+12000-02-29T00:00:00Z", {}, "12000-02-29 00:00:00+00"),
    ("timestamptz", "-0043-03-15T12:00:00Z", {}, "0044-03-15 12:00:00+00 BC"),
    ("date", 21990, {}, "2030-03-17"),
    ("date", "2030-03-17Z", {"time": "isostring"}, "2030-03-17"),
    ("time", 3_600_000_001, {}, "01:00:00.000001"),
    ("time", 3_600_001, {"time": "connect"}, "01:00:00.001"),
    ("time(3)", 3_600_001_000, {"time": "adaptive_time_microseconds"}, "01:00:00.001"),
    ("time", "01:00:00Z", {"time": "isostring"}, "01:00:00"),
    ("text", "a\0b\u2028", {}, "a\ufffdb\u2028"),
    ("jsonb", r'{"a": "\u0000", "b": "\\u0000", "c": 1.10}', {}, '{"a": "\ufffd", "b": "\\\\u0000", "c": 1.10}'),
    ("uuid", "CD613E30-D8F1-4ADF-91B7-584A2265B1F5", {}, "cd613e30-d8f1-4adf-91b7-584a2265b1f5"),
    ("boolean", 1, {}, "true"),
    ("bytea", "AP8=", {}, "\\x00ff"),
    ("bytea", "00ff", {"binary": "hex"}, "\\x00ff"),
    ("text[]", ['a"b', None, "NULL", "c\\"], {}, '{"a\\"b",NULL,"NULL","c\\\\"}'),
    ("numeric(10,2)[]", ["CV4="], {}, "{23.98}"),
]


@pytest.mark.parametrize(("kind", "value", "options", "stored"), LOADS)
def test_value_loads_as_the_source_has_it(load, kind, value, options, stored):
    assert load(kind, decode(kind, value, **options)) == stored


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("text", PLACEHOLDER),
        ("jsonb", PLACEHOLDER),
        ("varchar(3)", PLACEHOLDER),
        ("bytea", base64.b64encode(PLACEHOLDER.encode()).decode()),
        ("text[]", [PLACEHOLDER]),
        ("integer[]", list(PLACEHOLDER.encode())),
        ("uuid[]", ["b68a35a7-17ad-35b3-af2a-ae46edb4545a"]),
    ],
)
def test_placeholder_means_unchanged_in_each_of_its_shapes(kind, value):
    assert decode(kind, value) is Gap.UNCHANGED


@pytest.mark.parametrize(
    ("kind", "value", "modes", "setting"),
    [
        ("numeric(10,2)", "23.98", {}, "DECIMAL_HANDLING"),
        ("numeric(10,2)", 23.98, {}, "DECIMAL_HANDLING"),
        ("numeric(10)", "1234", {}, "DECIMAL_HANDLING"),
        ("numeric(10,2)", "CV4=", {"decimal": "string"}, "DECIMAL_HANDLING"),
        ("numeric(10,2)", "CV4=", {"decimal": "double"}, "DECIMAL_HANDLING"),
        ("timestamp", 1900000000123, {}, "TIME_PRECISION"),
        ("timestamp", 1900000000123000000, {}, "TIME_PRECISION"),
        ("timestamp", 1900000000123000, {"time": "connect"}, "TIME_PRECISION"),
        ("timestamp", 1900000000123000000, {"time": "connect"}, "TIME_PRECISION"),
        ("timestamp", 1900000000123000, {"time": "nanoseconds"}, "TIME_PRECISION"),
    ],
)
def test_wrong_mode_names_its_setting(kind, value, modes, setting):
    with pytest.raises(WrongModeError, match=f"KDSCDC_{setting}_MODE"):
        decode(kind, value, **modes)


KINDS = ["numeric(6,2)", "numeric", "smallint", "bigint", "real", "double precision", "boolean", "uuid", "text"]
KINDS += ["varchar(3)", "jsonb", "bytea", "date", "time", "timestamp", "timestamptz", "text[]", "timestamp[]", "real[]"]
SCALARS = st.one_of(
    st.booleans(),
    st.integers(),
    st.integers(-(2**63), 2**63),
    st.floats(allow_nan=False, allow_infinity=False),
    st.text(),
    st.binary().map(lambda data: base64.b64encode(data).decode()),
    st.from_regex(r"[+-]?[0-9]{1,8}(\.[0-9]{0,4})?(e[+-]?[0-9]{1,6})?", fullmatch=True),
    st.from_regex(
        r"[+-]?[0-9]{4,6}-[01][0-9]-[0-3][0-9]T[0-2][0-9]:00:00(\.[0-9]{1,9})?(Z|[+-][0-2][0-9]:00)?", fullmatch=True
    ),
    st.sampled_from(['"\\ud800"', '"\\u0000"', "1e999999", "0e-999999", "[" * 5000 + "]" * 5000, "NaN", "-infinity"]),
)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(
    SCALARS | st.lists(SCALARS | st.none(), max_size=3),
    st.sampled_from(["precise", "string", "double"]),
    st.sampled_from([None, time_schema("MicroTimestamp")]),
)
def test_no_value_that_a_decoder_accepts_can_fail_a_batch(load, value, mode, schema):
    for kind in KINDS:
        try:
            decoded = decode(kind, value, schema, decimal=mode)
        except DECODING_ERRORS:
            continue
        assert load(kind, decoded) is not None
