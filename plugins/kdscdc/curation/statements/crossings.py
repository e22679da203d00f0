"""The query for the rows in which a link that a target holds inside the tenant does cross tenants."""

import itertools
from dataclasses import replace

from kdscdc.curation.statements.target_inputs import input_steps
from kdscdc.db.quoting import name, names_as_text, verbatim
from kdscdc.db.statements import Statements
from kdscdc.declarations.targets import Target
from kdscdc.lineage.results import Link, Value
from kdscdc.lineage.tables import widest_type

_sql = Statements(__file__)


def crossing_rows(target: Target, link: Link, by_key_of: int | None = None) -> str:
    """The query for some rows in which the link crosses tenants.

    With `by_key_of`, it starts from the link's table in that place, at the rows whose key is in key0, key1, ...
    """
    inputs = [target.inputs[each.table] for each in link]
    reads = {each.name: tuple(dict.fromkeys((*target.columns_read[each.name], *each.key))) for each in inputs}
    reads |= {each.name: tuple(dict.fromkeys((*reads[each.name], "tenant_id"))) for each in (inputs[0], inputs[-1])}
    steps = input_steps(replace(target, select=replace(target.select, reads=reads)))
    key = () if by_key_of is None else inputs[by_key_of].key
    conditions = [f"t{by_key_of}.{name(column)} = any(%(key{number})s)" for number, column in enumerate(key)]
    if len(link) == 1:
        return _sql("crossing_groups", inputs=steps, table=link[0].table, link=link[0].leaving, by_key=conditions)
    for (number, earlier), (_, later) in itertools.pairwise(enumerate(link)):
        for own, other in zip(earlier.leaving, later.arriving, strict=True):
            types = {widest_type(inputs[number].columns[own]), widest_type(inputs[number + 1].columns[other])}
            cast = "::text" if len(types) > 1 else ""
            conditions.append(f"t{number}.{name(own)}{cast} = t{number + 1}.{name(other)}{cast}")
    for number, table in enumerate(link):
        for each in table.filters:
            columns = {column: f"t{number}.{name(column)}" for column in each.columns}
            conditions.append(Value(verbatim(each.template), each.columns).sql(columns))
    ends = {"t0": inputs[0], f"t{len(link) - 1}": inputs[-1]}
    return _sql(
        "crossing_rows",
        inputs=steps,
        tables=[each.table for each in link],
        keys={alias: names_as_text(input_.key, alias) for alias, input_ in ends.items()},
        conditions=conditions,
        from_shared_rows=link[0].finds_only_shared_rows,
    )
