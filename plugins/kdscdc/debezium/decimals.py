"""Decimals in each `decimal.handling.mode`."""

import binascii
import re
from decimal import Context, Decimal
from typing import Any

from kdscdc.debezium.encoding import Decoder, FieldSchema, Modes, UnstorableError, WrongModeError
from kdscdc.debezium.types import ColumnType

SPECIAL_NUMBERS = {
    "nan": "NaN",
    "infinity": "Infinity",
    "positive_infinity": "Infinity",
    "-infinity": "-Infinity",
    "negative_infinity": "-Infinity",
}
_MAX_DIGITS = 4000
_EXACT = Context(prec=2 * _MAX_DIGITS)
_is_number = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,6})?").fullmatch


def fit(number: Decimal, column: ColumnType) -> str:
    """The number as text, provided that the column holds it without rounding."""
    if abs(number.adjusted()) > _MAX_DIGITS or len(number.as_tuple().digits) > _MAX_DIGITS:
        raise UnstorableError(f"it has more than {_MAX_DIGITS} digits")
    if column.precision is None or column.scale is None:
        return str(number)
    unscaled = number.scaleb(column.scale, _EXACT)
    if unscaled.copy_abs() >= 10**column.precision or unscaled != int(unscaled):
        raise UnstorableError(f"it does not fit {column}")
    return f"{int(unscaled)}e-{column.scale}"


def decimal_decoder(column: ColumnType, schema: FieldSchema | None, modes: Modes) -> Decoder:
    mode = modes.decimal
    scale = column.scale
    if schema:
        mode = {"bytes": "precise", "struct": "precise", "string": "string"}.get(schema.type, "double")  # type: ignore[assignment]
        scale = int(schema.parameters.get("scale", 0))
    limit = 10 ** (column.precision or 0)

    def wrong_mode() -> UnstorableError:
        if schema:
            return UnstorableError("it is not the decimal that its schema describes")
        return WrongModeError(
            f"it is not a decimal in '{mode}' mode: "
            "set KDSCDC_DECIMAL_HANDLING_MODE to the connector's decimal.handling.mode"
        )

    def unscaled(value: Any) -> int:
        try:
            data = binascii.a2b_base64(value, strict_mode=True)
        except (ValueError, TypeError):
            raise wrong_mode() from None
        if not 0 < len(data) <= _MAX_DIGITS // 3:
            raise UnstorableError(f"it is empty, or has more than {_MAX_DIGITS} digits")
        return int.from_bytes(data, signed=True)

    def precise(value: Any) -> str:
        if type(value) is dict and type(value.get("scale")) is int and abs(value["scale"]) <= _MAX_DIGITS:
            return fit(Decimal(unscaled(value.get("value"))).scaleb(-value["scale"], _EXACT), column)
        if type(value) is not str:
            # With decimal.format=NUMERIC the converter writes a plain number under the same schema.
            if schema:
                return double(value)
            raise wrong_mode()
        # "1234" is base64 and a whole number at once.
        if scale is None or (not schema and not scale and value.isdigit()):
            raise wrong_mode()
        number = unscaled(value)
        if scale == column.scale and -limit < number < limit:
            return f"{number}e-{scale}"
        return fit(Decimal(number).scaleb(-scale, _EXACT), column)

    def string(value: Any) -> str:
        if type(value) is not str or not _is_number(value):
            raise wrong_mode()
        return fit(Decimal(value), column)

    def double(value: Any) -> str:
        if type(value) not in (int, float):
            raise wrong_mode()
        return fit(Decimal(str(value)), column)

    finite = {"precise": precise, "string": string, "double": double}[mode]

    def decode(value: Any) -> str:
        special = SPECIAL_NUMBERS.get(value.lower()) if type(value) is str else None
        if special is None:
            return finite(value)
        if special != "NaN" and column.precision:
            raise UnstorableError(f"{column} cannot be infinite")
        return special

    return decode


def without_trailing_zeros(decoder: Decoder) -> Decoder:
    """As keys, 1.0 and 1.00 are one row."""
    return lambda value: f"{Decimal(decoder(value)).normalize(_EXACT):f}"
