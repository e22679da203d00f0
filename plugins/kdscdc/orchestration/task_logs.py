"""How problems read in a task's log: wrapped, because Airflow's page does not wrap, and with no needless traceback."""

import logging
import re
import sys
import textwrap
from collections.abc import MutableMapping
from typing import Any

import structlog
from airflow.sdk.exceptions import AirflowFailException

from kdscdc.errors import KdscdcError

CONTINUATION = "\n    "
_WIDTH = 72
"""What a laptop shows beside Airflow's time stamp and its list of tasks."""
_KEPT_SPACE = "\0"


def make_problems_readable() -> None:
    """Set this process's logging up. It may be called again."""
    # The list is changed in place, since the task runner's logger holds it already.
    processors = structlog.get_config()["processors"]
    if _without_traceback not in processors:
        processors.insert(0, _without_traceback)
    for handler in logging.getLogger().handlers:
        handler.addFilter(_wrap_problem)


def wrapped(text: str) -> str:
    """The text in short lines. A command in backticks stays on one, so that it can be pasted."""
    text = re.sub(r"`[^`\n]*`", lambda command: command[0].replace(" ", _KEPT_SPACE), text)
    lines = (textwrap.wrap(line, _WIDTH, break_long_words=False, break_on_hyphens=False) for line in text.splitlines())
    return "\n".join(map(CONTINUATION.join, lines)).replace(_KEPT_SPACE, " ")


def _without_traceback(_logger: Any, _level: str, event: MutableMapping[str, Any]) -> MutableMapping[str, Any]:
    """Log a known error as its message, which names the cause and the next step."""
    error = sys.exception()
    if event.get("exc_info") is True and isinstance(error, KdscdcError | AirflowFailException):
        del event["exc_info"]
        event["event"] = wrapped(f"The task failed. {error}")
    return event


def _wrap_problem(record: logging.LogRecord) -> bool:
    is_ours = record.name.partition(".")[0] == "kdscdc"
    if is_ours and record.levelno >= logging.WARNING and not hasattr(record, "is_wrapped"):
        record.msg, record.args, record.is_wrapped = wrapped(record.getMessage()), (), True
    return True
