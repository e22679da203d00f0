"""The enums to declare, and the names by which the source's own SELECTs cast to them and to domains."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from kdscdc.declarations.source_names import join_source
from kdscdc.events.types import ColumnType
from kdscdc.source.catalog_types import type_of, why_undeclarable
from kdscdc.source.drafting.draft_tables import DraftTable, free_name
from kdscdc.source.views import NamedType


def name_types(
    types: Sequence[NamedType], tables: Sequence[DraftTable], cast_to: Collection[int], longest: int, exact: bool
) -> tuple[dict[str, tuple[str, ...]], dict[str, ColumnType]]:
    """The pipeline's `enums` and `source_types`. The tables' columns get their enums' declared names."""
    used = {draft.source.columns[name].enum_oid for draft in tables for name in draft.columns}
    used |= {each.values.enum_oid for each in types if each.oid in cast_to}
    names: dict[int | None, str] = {}
    enums: dict[str, tuple[str, ...]] = {}
    for each in types:
        if each.oid in used:
            names[each.oid] = free_name(each.values.name, enums, longest)
            enums[names[each.oid]] = tuple(each.values.labels)
    for draft in tables:
        for name, column in draft.columns.items():
            if oid := draft.source.columns[name].enum_oid:
                draft.columns[name] = replace(column, enum=names[oid])
    others = {}
    for each in types:
        values = each.values
        is_declared = not why_undeclarable(values, exact) and (not values.enum_oid or values.enum_oid in names)
        if is_declared and names.get(each.oid) != values.name:
            kind = replace(type_of(values, exact), enum=names.get(values.enum_oid), collation=None)
            if kind.precision is None and (digits := re.search(r"\((\d)\)", values.base_spelling)):
                kind = replace(kind, precision=int(digits[1]))
            others[join_source(each.schema, values.name)] = kind
    return enums, others
