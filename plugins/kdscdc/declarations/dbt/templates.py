"""The Jinja from which dbt compiled a model or a test."""

from collections.abc import Iterator, Mapping
from functools import lru_cache

from jinja2 import Environment, TemplateSyntaxError

from kdscdc.declarations.dbt.manifest import Macro, Resource

_GIVING_COLUMNS = ("get_columns_in_relation", "get_columns_in_query", "get_column_schema_from_query")
_NOT_FOLLOWED = ("is_incremental", "run_query", "statement", *_GIVING_COLUMNS)
"""What these do is known without their text."""


def templates_of(node: Resource, macros: Mapping[str, Macro]) -> dict[str, str]:
    """Its own text under "", and that of each macro that it calls at any remove, under the macro's name."""
    own = "\n".join([node.raw_code, *_texts(node.test_metadata.kwargs if node.test_metadata else None)])
    hooks = "\n".join(each.sql for each in (*node.config.pre_hooks, *node.config.post_hooks))
    only_in_hooks = set(code_of(hooks).split()) - set(code_of(own).split())
    waiting = [each for each in node.depends_on.macros if each.rpartition(".")[2] not in only_in_hooks]
    found = {"": own}
    for each in waiting:
        name = each.removeprefix("macro.")
        if each in macros and name not in found and each.rpartition(".")[2] not in _NOT_FOLLOWED:
            found[name] = macros[each].macro_sql
            waiting += macros[each].depends_on.macros
    return found


@lru_cache(maxsize=4096)
def code_of(template: str) -> str:
    """A template's names and operators, with a space between each two. Its SQL, strings and comments are left out."""
    try:
        return " ".join(text for _, kind, text in Environment().lex(template) if kind in ("name", "operator"))
    except TemplateSyntaxError:
        return template


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)
