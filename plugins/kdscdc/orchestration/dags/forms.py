"""The fields that the DAGs' forms share.

All are plain text, because null means all. A browser's date field sends 30 February, or half a date, as null, and so
does a list to pick from, if a name was typed and not picked.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Any

from airflow.sdk import Param

from kdscdc.errors import KdscdcError

_DATE = "2030-01-31"
_TIME = "2030-01-31T18:00"
_MOST_NAMES = 30


def unknown_keys_mistake(given: Iterable[str], fields: Sequence[str]) -> str | None:
    """What is wrong with a run's configuration, if it has keys that are no fields of the DAG's form."""
    if not (unknown := [key for key in given if key not in fields]):
        return None
    takes = f"only {', '.join(fields)}" if fields else "none"
    return (
        f"The run's configuration has unknown keys: {', '.join(map(repr, unknown))}. This DAG takes {takes}. "
        "Nothing was done. Trigger the DAG again."
    )


def names_param(title: str, names: list[str]) -> Param:
    shown = ", ".join(names[:_MOST_NAMES]) + (" and more" if len(names) > _MOST_NAMES else "")
    description = f"One a line, of {shown}. Leave empty for all."
    items = {"type": "string", "enum": names}
    return Param(None, type=["null", "array"], items=items, title=title, description=description)


def tenants_param() -> Param:
    description = "One a line. Leave empty for all."
    return Param(None, type=["null", "array"], items={"type": "string"}, title="Tenants", description=description)


def tenants_in(params: Any) -> list[str]:
    return [text.strip() for text in params["tenants"] or () if text.strip()]


@dataclass(frozen=True)
class Field:
    name: str
    title: str

    def date_param(self) -> dict[str, Param]:
        return self._param(f"Such as {_DATE}. Leave empty for no limit.")

    def time_param(self) -> dict[str, Param]:
        return self._param(f"For a manual run. Such as {_TIME}, in UTC unless it ends with an offset.")

    def date_in(self, params: Any) -> date | None:
        try:
            return date.fromisoformat(text) if (text := self._text(params)) else None
        except ValueError:
            raise self._mistake(params, "date", _DATE) from None

    def time_in(self, params: Any) -> datetime | None:
        if not (text := self._text(params)):
            return None
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            raise self._mistake(params, "time", _TIME) from None
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)

    def _param(self, description: str) -> dict[str, Param]:
        return {self.name: Param(None, type=["null", "string"], title=self.title, description=description)}

    def _text(self, params: Any) -> str:
        return str(params.get(self.name) or "").strip()

    def _mistake(self, params: Any, kind: str, example: str) -> KdscdcError:
        return KdscdcError(
            f"{self.title} (`{self.name}`) is {self._text(params)!r}, which is no {kind}. Nothing was done. "
            f"Trigger the DAG again, with a {kind} such as {example}."
        )
