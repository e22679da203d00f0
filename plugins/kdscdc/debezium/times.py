"""Dates, times and timestamps in each `time.precision.mode`."""

import re
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from kdscdc.debezium.encoding import Decoder, FieldSchema, Modes, UnstorableError, WrongModeError
from kdscdc.debezium.types import ColumnType

_EPOCH = datetime(1970, 1, 1)
_DAY = 86_400_000_000
_INFINITIES = {
    "infinity": "infinity",
    "-infinity": "-infinity",
    9223372036825200000: "infinity",
    -9223372036832400000: "-infinity",
    2**63 - 1: "infinity",
    -(2**63): "-infinity",
}
# Those numbers as dates, which is how other modes and types show them. The last two overflowed in the connector.
_INFINITE_DAYS = {
    (294247, 1, 10): "infinity",
    (-290308, 12, 21): "-infinity",
    (-5877611, 6, 21): "infinity",
    (-5877611, 6, 22): "-infinity",
}
# The calendar repeats every 400 years, which lets Python's dates stand in for years that they cannot hold.
_CYCLE_YEARS, _CYCLE_DAYS = 400, 146_097
_YEARS = range(-4700, 294_000)
_far_year = re.compile(r"([+-]?[0-9]{4,10})(-.*)").fullmatch
_WRONG_UNIT = "it is not a time in this unit: set KDSCDC_TIME_PRECISION_MODE to the connector's time.precision.mode"


def _nanoseconds_per_unit(column: ColumnType, schema: FieldSchema | None, modes: Modes) -> int:
    if schema:
        return 1 if "Nano" in schema.name else 1000 if "Micro" in schema.name else 1_000_000
    if column.kind == "time" and modes.time == "adaptive_time_microseconds":
        return 1000
    digits = {"connect": 3, "microseconds": 6, "nanoseconds": 9}.get(modes.time, column.precision)
    return 1000 if digits is None or 3 < digits <= 6 else 1_000_000 if digits <= 3 else 1


def _far(stand_in: datetime, cycles: int) -> str:
    """A moment outside the years 1 to 9999, as PostgreSQL writes it."""
    year = stand_in.year + cycles * _CYCLE_YEARS
    if infinity := _INFINITE_DAYS.get((year, stand_in.month, stand_in.day)):
        return infinity
    if 292_269_000 < abs(year) < 292_279_000:
        return "infinity" if year > 0 else "-infinity"
    if year not in _YEARS:
        raise UnstorableError("its year is out of range")
    rest = stand_in.isoformat(" ")[4:]
    return f"{year:04}{rest}" if year > 0 else f"{1 - year:04}{rest} BC"


def _from_microseconds(microseconds: int) -> datetime | str:
    try:
        return _EPOCH + timedelta(0, 0, microseconds)
    except OverflowError:
        cycles, rest = divmod(microseconds, _CYCLE_DAYS * _DAY)
        return _far(_EPOCH + timedelta(0, 0, rest), cycles)


def _from_text(text: str, zoned: bool) -> datetime | str:
    def parse(iso: str) -> datetime:
        moment = datetime.fromisoformat(iso)
        if not zoned:
            return moment.replace(tzinfo=None)  # The Z on a timestamp without a zone is false.
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)

    if infinity := _INFINITIES.get(text.lower()):
        return infinity
    text = text if "T" in text or " " in text else text.removesuffix("Z")
    try:
        return parse(text)
    except (ValueError, OverflowError):
        if not (match := _far_year(text)):
            raise
        cycles, year = divmod(int(match[1]), _CYCLE_YEARS)
        return _far(parse(f"{2000 + year}{match[2]}"), cycles - 2000 // _CYCLE_YEARS)


def timestamp_decoder(column: ColumnType, schema: FieldSchema | None, modes: Modes) -> Decoder:
    unit = _nanoseconds_per_unit(column, schema, modes)
    zoned = column.kind == "timestamptz"
    parse = datetime.fromisoformat

    def decode(value: Any) -> datetime | str:
        if type(value) is str:
            if zoned and len(value) > 19 and value[-1] == "Z" and value[4] == "-" and value[0] != "0":
                return parse(value)
            return _from_text(value, zoned)
        if type(value) is not int:
            raise UnstorableError("it is not a timestamp")
        if value in _INFINITIES:
            return _INFINITIES[value]
        microseconds = value * unit // 1000
        try:
            moment = _from_microseconds(microseconds)
        except UnstorableError as error:
            raise error if schema else WrongModeError(_WRONG_UNIT) from None
        if moment in _INFINITIES:
            return moment
        # A finer unit than ours lands past the year 9999, and a coarser one on a split second early in 1970.
        if not schema and (type(moment) is str or (10**9 < microseconds < 5 * 10**12 and microseconds % 10**6)):
            raise WrongModeError(_WRONG_UNIT)
        return moment

    return decode


def decode_date(value: Any) -> date | str:
    if type(value) not in (int, str):
        raise UnstorableError("it is not a date")
    moment = _from_text(value, zoned=False) if type(value) is str else _from_microseconds(value * _DAY)
    return moment if isinstance(moment, str) else moment.date()


def time_decoder(column: ColumnType, schema: FieldSchema | None, modes: Modes) -> Decoder:
    unit = _nanoseconds_per_unit(column, schema, modes)

    def decode(value: Any) -> time | str:
        if type(value) is str:
            return time.fromisoformat(value).replace(tzinfo=None)
        if type(value) is not int:
            raise UnstorableError("it is not a time")
        microseconds = value * unit // 1000
        if not 0 <= microseconds <= _DAY:
            raise UnstorableError("it is not a time of day") if schema else WrongModeError(_WRONG_UNIT)
        return "24:00" if microseconds == _DAY else (_EPOCH + timedelta(0, 0, microseconds)).time()

    return decode
