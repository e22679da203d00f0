"""SQL files, rendered with Jinja. Only declared names go into the text; values are always bound."""

import functools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import jinja2
import msgspec
from psycopg import sql

from kdscdc.settings import shipped_project

_encode = msgspec.json.Encoder().encode


def verbatim(text: str) -> str:
    """Keep a percent sign from being read as a placeholder."""
    return text.replace("%", "%%")


def name(*parts: str) -> str:
    """A quoted identifier."""
    return verbatim(sql.Identifier(*parts).as_string())


def names(columns: Iterable[str], alias: str = "") -> str:
    return ", ".join(f"{alias}.{name(column)}" if alias else name(column) for column in columns)


def names_as_text(columns: Iterable[str]) -> str:
    return ", ".join(f"{name(column)}::text" for column in columns)


def literal(value: object) -> str:
    return verbatim(sql.Literal(value).as_string())


@functools.cache
def _environment(project_dir: Path | None) -> jinja2.Environment:
    strategies = [folder / "include" / "sql" for folder in (project_dir, shipped_project()) if folder]
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([Path(__file__).parents[1], *strategies]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(name=name, names=names, literal=literal, verbatim=verbatim)
    environment.globals.update(zip=zip)
    return environment


def render(template: str, project_dir: Path | None = None, /, **context: Any) -> str:
    """A statement's text. Always execute it with parameters, if only `{}`, so that `%%` becomes `%` again."""
    return _render(template, project_dir, **context) if context else _render_once(template, project_dir)


def _render(template: str, project_dir: Path | None, /, **context: Any) -> str:
    return _environment(project_dir).get_template(template).render(context).strip()


_render_once = functools.cache(_render)


def columnar(prefix: str, columns: Iterable[Sequence[Any]]) -> dict[str, str]:
    """Parameters for the `given` macro: many rows in one statement, as one JSON array a column."""
    return {f"{prefix}{number}": _encode(column).decode() for number, column in enumerate(columns)}
