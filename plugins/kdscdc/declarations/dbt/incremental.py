"""Whether a model was compiled to give only some of its rows.

A manifest does not say what `is_incremental()` answered. But each branch of an `if` on it has text of its own, and the
compiled SQL has that text or lacks it.
"""

import re
from collections.abc import Iterator, Mapping

from jinja2 import Environment, TemplateSyntaxError, nodes

from kdscdc.declarations.dbt.manifest import COMPILE, Resource
from kdscdc.declarations.dbt.templates import code_of

LOOKS_FOR_A_TABLE = re.compile(r"\b(load_relation|load_cached_relation|get_relation|already_exists) \(")
_ASKING = "is_incremental"
_THE_FLAG = {"should_full_refresh", "FULL_REFRESH"}
_SAMPLED = ("_dbt_limit_subq", "_dbt_et_filter_subq")
"""What dbt calls an input that it has cut short: for `--empty`, `--sample` or a microbatch."""


def why_partial(model: Resource, templates: Mapping[str, str], was_full_refresh: bool) -> str | None:
    """Why the compiled SQL may give too few rows, and how to compile it."""
    compiled = _squeezed(model.compiled_code or "")
    if any(each in compiled for each in _SAMPLED):
        return f"expected all its rows, but it was compiled with --empty, --sample or a batch's times. {COMPILE}"
    ignores_the_flag = model.config.full_refresh is False
    if was_full_refresh and not ignores_the_flag:
        return None
    asking = [each for each in templates.values() if _ASKING in each]
    answers = set(_answers(asking, compiled)) if model.config.materialized == "incremental" else set()
    if _may_go_by_its_table(model, templates):
        answers.add(None)
    remedy = COMPILE
    if ignores_the_flag:
        remedy = "It has `full_refresh: false`, so run `dbt compile` for a schema in which its table does not exist"
    if True in answers:
        return f"expected all its rows, but it was compiled with its incremental filter. {remedy}"
    if None in answers:
        evidence = "Remove its `full_refresh: false`. " if ignores_the_flag else ""
        return (
            f"expected all its rows, but its SQL does not show whether it has an incremental filter. {evidence}"
            f"{COMPILE}, and keep run_results.json beside the manifest"
        )
    return None


def asks_if_it_is_built(templates: Mapping[str, str]) -> bool:
    """Whether it does as `is_incremental` does, so that a full refresh makes it ignore its own table."""
    names = _names(templates)
    return "this" in names and not _THE_FLAG.isdisjoint(names)


def _may_go_by_its_table(model: Resource, templates: Mapping[str, str]) -> bool:
    """Whether it reads its own table, or has a way other than `is_incremental` to tell a first build from the rest."""
    names, own = _names(templates), model.relation_name
    reads_it = own and re.search(rf"(?<![\w.]){re.escape(own)}(?!\w)", model.compiled_code or "")
    return bool(reads_it or names & _THE_FLAG or names >= {"this", "get_columns_in_relation"})


def _names(templates: Mapping[str, str]) -> set[str]:
    return {name for each in templates.values() for name in code_of(each).split()}


def _answers(templates: list[str], compiled: str) -> Iterator[bool | None]:
    """For each use of `is_incremental`, whether it was true. None if the SQL does not tell."""
    for template in templates:
        try:
            tree = Environment(extensions=["jinja2.ext.do", "jinja2.ext.loopcontrols"]).parse(template)
        except TemplateSyntaxError:
            yield None
            continue
        uses = _uses(tree)
        all_text = " ".join(_squeezed(each.data) for each in tree.find_all(nodes.TemplateData))
        for choice in tree.find_all(nodes.If):
            if _needs_it(choice.test):
                answer = _took_first(choice, all_text, compiled)
            elif isinstance(choice.test, nodes.Not) and _is_the_call(choice.test.node):
                answer = None if (took := _took_first(choice, all_text, compiled)) is None else not took
            else:
                continue
            uses -= _uses(choice.test)
            yield answer
        if uses:
            yield None


def _uses(node: nodes.Node) -> int:
    return sum(each.name == _ASKING for each in node.find_all(nodes.Name))


def _is_the_call(test: nodes.Node) -> bool:
    return isinstance(test, nodes.Call) and isinstance(test.node, nodes.Name) and test.node.name == _ASKING


def _needs_it(test: nodes.Node) -> bool:
    """Whether the test is false unless the run is incremental."""
    return _needs_it(test.left) or _needs_it(test.right) if isinstance(test, nodes.And) else _is_the_call(test)


def _took_first(choice: nodes.If, all_text: str, compiled: str) -> bool | None:
    """Whether the first branch was taken, by the pieces of text that only one branch has."""

    def is_there(branch: list[nodes.Node]) -> bool | None:
        outputs = (part for each in branch if isinstance(each, nodes.Output) for part in each.nodes)
        pieces = (_squeezed(part.data) for part in outputs if isinstance(part, nodes.TemplateData))
        own = [piece for piece in pieces if piece and all_text.count(piece) == 1]
        return all(piece in compiled for piece in own) if own else None

    if (first := is_there(choice.body)) is not None or choice.elif_:
        return first
    return None if (second := is_there(choice.else_)) is None else not second


def _squeezed(text: str) -> str:
    return " ".join(text.split())
