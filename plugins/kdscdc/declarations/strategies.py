"""A project's own strategy files, which replace the shipped ones of the same name."""

import re
from pathlib import Path
from typing import get_args

import jinja2
from jinja2 import meta

from kdscdc.declarations.files import Strategy, files_in, mistake, read_text
from kdscdc.errors import DeclarationError
from kdscdc.settings import shipped_project

INPUTS = ("table", "columns", "key", "unique", "source_database", "stored_row", "source_lsn")
"""All that a strategy's file is given. docs/how-to/write-a-strategy.md describes them."""
STEPS = ("_inserted", "_updated", "_deleted")
FILES = [f"{strategy}.sql" for strategy in get_args(Strategy)]
_NEXT_STEP = "Delete the file to use the shipped strategy, or write it as docs/how-to/write-a-strategy.md says"


def strategies_folder(project_dir: Path) -> Path:
    return project_dir / "include" / "sql" / "strategies"


def bad_strategies(project_dir: Path) -> dict[str, str]:
    """The mistake in each of the project's own files that has one, by the strategy that it is named after."""
    found = {}
    for path in files_in(strategies_folder(project_dir), "*.sql") if project_dir != shipped_project() else ():
        try:
            if expected := _unmet(path):
                raise mistake(path, "strategy", f"expected {expected}. {_NEXT_STEP}")
        except DeclarationError as error:
            found[path.stem] = str(error)
    return found


def _unmet(path: Path) -> str | None:
    if path.name not in FILES:
        return f"the name of a strategy: {', '.join(FILES)}"
    text, environment = read_text(path), jinja2.Environment()
    environment.filters.update(dict.fromkeys(("name", "names", "literal"), str))
    try:
        template = environment.parse(text)
        included = set(meta.find_referenced_templates(template))
        if foreign := included - {f"shipped/{file}" for file in FILES}:
            return f"no other template than a shipped strategy, such as shipped/merge.sql; found {foreign.pop()}"
        if unknown := meta.find_undeclared_variables(template) - set(INPUTS):
            return f"only the inputs {', '.join(INPUTS)}; found {min(unknown)}"
    except jinja2.TemplateError as error:
        return f"a Jinja template: {error}"
    if not included and not all(re.search(rf"\b{step}\s+as\b", text, re.IGNORECASE) for step in STEPS):
        return f"the steps {', '.join(STEPS)}"
    return None
