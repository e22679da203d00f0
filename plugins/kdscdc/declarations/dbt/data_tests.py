"""dbt's data tests as checks."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from kdscdc.declarations.check_names import check_name
from kdscdc.declarations.checks import Rule, WrittenCheck, in_sql, literal
from kdscdc.declarations.dbt.manifest import Resource
from kdscdc.declarations.targets import Check

_ANY_ROW = re.compile(r"(!=|<>|>)0|>=1")
_MORE_THAN = re.compile(r">(=?)([1-9]\d*)")


def checks_of(test: Resource, file: Path, pipeline: str, tables: Mapping[str, str]) -> Iterator[WrittenCheck]:
    """A check for each of the test's thresholds. `tables` has the declared name of each node that it reads."""
    config, thresholds = test.config, dict[str, bool]()
    if config.severity.lower() == "error":
        thresholds[config.error_if.replace(" ", "")] = False
    thresholds.setdefault(config.warn_if.replace(" ", ""), True)
    for threshold, is_warning in thresholds.items():
        name = check_name(test.name, (pipeline, test.unique_id, is_warning))
        rows = (test.compiled_code or "").rstrip().removesuffix(";")
        rows += f"\nlimit {config.limit}" if config.limit is not None else ""
        written = WrittenCheck(name, file, Check(test.name, is_warning), rows)
        counts_rows = config.fail_calc.replace(" ", "").lower() == "count(*)"
        if counts_rows and _ANY_ROW.fullmatch(threshold):
            yield _by_rule(written, test, tables)
        elif counts_rows and (more := _MORE_THAN.fullmatch(threshold)):
            yield replace(written, check=replace(written.check, tolerated=int(more[2]) - len(more[1])))
        else:
            figure = f"select {config.fail_calc} as failures from (\n{rows}\n) as tested"
            condition = config.warn_if if is_warning else config.error_if
            yield replace(written, rule=f"select failures from ({figure}) as figure where failures {condition}")


def _by_rule(written: WrittenCheck, test: Resource, tables: Mapping[str, str]) -> WrittenCheck:
    """The check with kdscdc's own rule, if it is one of dbt's four. Their SQL does not select the rows' keys."""
    generic, needed = test.test_metadata, list(dict.fromkeys(test.depends_on.nodes))
    subject = test.attached_node or (needed[0] if len(needed) == 1 else None)
    if not (generic and subject and f"macro.dbt.test_{generic.name}" in test.depends_on.macros):
        return written
    arguments = {name: value for name, value in generic.kwargs.items() if name not in ("model", "to")}
    column, values, key = (arguments.get(name) for name in ("column_name", "values", "field"))
    if not isinstance(column, str) or re.search(r"\{[{%]|\b(var|env_var)\(", str(list(arguments.values()))):
        return written
    if generic.name == "not_null":
        rule = Rule.not_null([column])
    elif generic.name == "unique":
        rule = Rule.unique([column])
    elif generic.name == "accepted_values" and values and isinstance(values, list):
        # dbt only puts quotes around a value, so its authors double the quotes inside one.
        texts = [str(each).replace("''", "'") for each in values]
        rule = Rule.accepted_values({column: list(map(literal if arguments.get("quote", True) else str, texts))})
    elif generic.name == "relationships" and key and re.match(r"\s*(ref|source)\(", str(generic.kwargs.get("to"))):
        parent = next((each for each in needed if each != subject), subject)
        rule = Rule.relationships({column: str(key)}, in_sql(tables[parent]))
    else:
        return written
    return replace(written, rule=rule, table=tables[subject], where=test.config.where)
