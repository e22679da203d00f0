"""Whether compiled SQL holds something that dbt read while it compiled, and would read anew at each build."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from kdscdc.declarations.dbt.incremental import LOOKS_FOR_A_TABLE, asks_if_it_is_built
from kdscdc.declarations.dbt.manifest import Resource
from kdscdc.declarations.dbt.templates import code_of

ACCEPTING = "as_compiled"
"""The key in `meta` that takes the SQL all the same."""

_QUERIES = re.compile(r"\b(run_query|statement(?= \()|adapter \. (execute|add_query|list_\w+|check_schema_exists))\b")
_STARTED = re.compile(r"\b(run_started_at)\b")
_PYTHONS_CLOCK = re.compile(r"\bmodules\b.*(?<!dbt_date) \. (now|utcnow|today)\b")
"""The macros of those names in the package dbt_date give SQL."""
_SQLS_CLOCK = re.compile(r"\b(now|today|tomorrow|yesterday|current_(date|time\w*)|localtime\w*|\w+_timestamp)\b", re.I)
_LAST_DAYS = re.compile(r"""get_base_dates\(\s*n_dateparts\s*=[\d\s*]+(,\s*datepart\s*=\s*['"]day['"]\s*)?\)""")


class _FrozenCall(NamedTuple):
    """A call in a template that reads something at compile time."""

    call: str
    read: str
    remedy: str


def why_frozen(node: Resource, templates: Mapping[str, str]) -> str | None:
    """What the templates read at compile time, and what to write instead."""
    if _is_accepted(node):
        return None
    looks_for_itself = asks_if_it_is_built(templates)
    for macro, template in templates.items():
        if macro.endswith("get_intervals_between") and _is_calendar_of_one_length(node):
            continue
        if found := _first_read(template, looks_for_itself):
            call = found.call + (f" in the macro {macro}" if macro else "")
            return (
                f"expected SQL that stays true, but {call} reads the {found.read} at compile time, so the answer is "
                f"frozen. {found.remedy}. If the answer never changes, put `{ACCEPTING}: true` in its `meta`"
            )
    return None


@lru_cache(maxsize=4096)
def _first_read(template: str, looks_for_itself: bool) -> _FrozenCall | None:
    code = code_of(template)
    if found := _QUERIES.search(code) or (not looks_for_itself and LOOKS_FOR_A_TABLE.search(code)):
        return _FrozenCall(
            found[1].replace(" ", ""), "database", "Write that as a subquery or a join, or list the values"
        )
    if found := _STARTED.search(code) or _PYTHONS_CLOCK.search(code):
        return _FrozenCall(found[1], "clock", "Write `now()` or `current_date` in the SQL")
    return None


def _is_accepted(node: Resource) -> bool:
    meta = node.meta | node.config.meta
    own = meta.get("kdscdc", meta)
    return isinstance(own, dict) and own.get(ACCEPTING) is True


def _is_calendar_of_one_length(node: Resource) -> bool:
    """Whether a date spine's length, which it asks the database for, is fixed: by two constants, or the last days."""
    has_constant_ends = not (node.depends_on.nodes or _SQLS_CLOCK.search(node.compiled_code or ""))
    return has_constant_ends or bool(_LAST_DAYS.search(node.raw_code))
