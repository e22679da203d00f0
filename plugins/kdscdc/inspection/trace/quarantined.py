"""Finding a key's messages in quarantine, also those that were refused before their key was read."""

import re

from kdscdc.db.statements import Statements
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.tables import Table
from kdscdc.events.event import TextKey
from kdscdc.inspection.quarantine import Quarantined

_MOST_MESSAGES = 1000
_QUOTE = r'\\*"'
"""A message can be JSON inside a JSON string."""
_sql = Statements(__file__)


def messages_naming(warehouse: Warehouse, table: Table, key: TextKey) -> list[Quarantined]:
    """The quarantined messages that have this key of the table, newest first."""
    fields = [_field(column, value) for column, value in zip(table.key, key, strict=True)]
    found = warehouse.execute(_sql("naming"), table=table.name, key=list(key), fields=fields, most=_MOST_MESSAGES)
    return [Quarantined(*row) for row in found]


def _field(column: str, value: str) -> str:
    """A regular expression for a JSON field with this value, in bytes that PostgreSQL has escaped."""
    return rf"{_QUOTE}{_text(column)}{_QUOTE}\s*:\s*({_QUOTE}{_text(value)}{_QUOTE}|{_text(value)}\s*[,}}])"


def _text(text: str) -> str:
    """Characters that JSON or PostgreSQL escape match any escapes."""
    return r"(\\+([0-7]{3}|u[0-9a-f]{4}|.))+".join(map(re.escape, re.split(r"[^ !#-\[\]-~]+", text)))
