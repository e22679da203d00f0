"""Rendering a strategy: the steps that write a target. A project's own file replaces the shipped one."""

import functools
from collections.abc import Iterator
from pathlib import Path

import jinja2
from jinja2.ext import Extension
from jinja2.lexer import TOKEN_DATA, Token, TokenStream

from kdscdc.db.quoting import name, verbatim
from kdscdc.db.statements import sql_environment
from kdscdc.declarations.files import Strategy
from kdscdc.declarations.strategies import strategies_folder
from kdscdc.declarations.targets import Target
from kdscdc.settings import shipped_project


class _PercentIsText(Extension):
    """Users write these files, and to them a percent sign is no placeholder."""

    def filter_stream(self, stream: TokenStream) -> Iterator[Token]:
        for token in stream:
            yield token._replace(value=verbatim(token.value)) if token.type == TOKEN_DATA else token


@functools.cache
def _environment(project_dir: Path) -> jinja2.Environment:
    own, shipped = (
        jinja2.FileSystemLoader(strategies_folder(folder), encoding="utf-8-sig")
        for folder in (project_dir, shipped_project())
    )
    environment = sql_environment(jinja2.ChoiceLoader([jinja2.PrefixLoader({"shipped": shipped}), own, shipped]))
    environment.add_extension(_PercentIsText)
    return environment


def render_strategy(project_dir: Path, strategy: Strategy, target: Target, stored_row: str, source_lsn: str) -> str:
    template = _environment(project_dir).get_template(f"{strategy}.sql")
    return template.render(
        table=name("curated", target.name),
        columns=[*target.columns, *filter(None, [target.written_at])],
        key=list(target.key),
        unique=list(target.identity),
        source_database="%(source_database)s",
        stored_row=stored_row,
        source_lsn=source_lsn,
    ).strip()
