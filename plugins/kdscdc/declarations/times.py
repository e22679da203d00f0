"""Time zones and lengths of time, as users write them in YAML."""

import re
from contextlib import suppress
from datetime import timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

UTC = "UTC"
_OTHER_NAMES_OF_UTC = re.compile(r"(etc/)?(utc|uct|universal|zulu|greenwich|gmt([-+]?0)?)", re.IGNORECASE)
_UNITS = {
    **dict.fromkeys(("", "s", "sec", "secs", "second", "seconds"), timedelta(seconds=1)),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), timedelta(minutes=1)),
    **dict.fromkeys(("h", "hour", "hours"), timedelta(hours=1)),
    **dict.fromkeys(("d", "day", "days"), timedelta(days=1)),
}
_SHORTEST, _LONGEST = timedelta(seconds=1), timedelta(days=366)


def time_zone(given: object) -> str:
    """A zone's own name. Offsets are refused: PostgreSQL reads the sign of `UTC+2` the other way round."""
    name = str(given).strip()
    if _OTHER_NAMES_OF_UTC.fullmatch(name):
        return UTC
    with suppress(ZoneInfoNotFoundError, ValueError, OSError):
        if "/" in name:
            return ZoneInfo(name).key
    for known in available_timezones() - {"localtime"}:
        if known.lower() == name.lower():
            return known
    raise ValueError("expected a time zone's name, like America/New_York")


def duration(given: object) -> timedelta:
    """A number with its unit. One with no unit is of seconds."""
    found = re.fullmatch(r"(\d{1,8}(?:\.\d+)?) *([a-z]*)", str(given).strip().lower())
    if not (found and found[2] in _UNITS and _SHORTEST <= (length := float(found[1]) * _UNITS[found[2]]) <= _LONGEST):
        raise ValueError("expected a length of time from a second to a year, like `15 minutes`, `1 hour` or `1 day`")
    return length
