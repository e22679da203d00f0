"""The declared enums, brought up to the source's labels."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from kdscdc.declarations.columns import MAX_NAME_BYTES
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.declarations.source_names import join_source
from kdscdc.source.drafting.draft_tables import DraftTable, free_name
from kdscdc.source.pulling.declared_tables import Followed
from kdscdc.source.views import NamedType


def follow_enums(
    pipeline: Pipeline, types: Sequence[NamedType], followed: Sequence[Followed], drafts: Sequence[DraftTable]
) -> tuple[dict[str, tuple[str, ...]], dict[str, str]]:
    """The `enums`, and the new entries of `source_types`. Each enum column of `drafts` gets its declared name."""
    enums, source_types = dict(pipeline.file.enums), {}
    names = _kept_names(enums, followed)
    for each in types:
        users = [(d, n) for d in drafts for n in d.columns if d.columns[n].enum and _enum_oid(d, n) == each.oid]
        if not users:
            continue
        own, labels = each.values.name, tuple(each.values.labels)
        if each.oid not in names:
            longest = MAX_NAME_BYTES - len(f"{pipeline.name}__enum")
            names[each.oid] = own if enums.get(own) == labels else free_name(own, enums, longest)
            if names[each.oid] != own:
                source_types[join_source(each.schema, own)] = f"enum {names[each.oid]}"
        enums[names[each.oid]] = labels
        for draft, name in users:
            if (declared := draft.columns[name]).enum not in enums or enums[declared.enum] != labels:
                draft.columns[name] = replace(declared, enum=names[each.oid])
    return enums, source_types


def _kept_names(enums: dict[str, tuple[str, ...]], followed: Sequence[Followed]) -> dict[int, str]:
    """The declared name of each of the source's enums that can keep one. One whose labels are the same goes first."""
    pairs = {
        (column.enum_oid, was.enum): tuple(column.labels)
        for each in followed
        for name, was in each.were.items()
        if (column := each.draft.source.columns[name]).enum_oid and was.enum
    }
    names: dict[int, str] = {}
    for (oid, enum), labels in sorted(pairs.items(), key=lambda pair: enums[pair[0][1]] != pair[1]):
        if enum not in names.values() and _can_become(enums[enum], labels):
            names.setdefault(oid, enum)
    return names


def _can_become(old: Sequence[str], new: Sequence[str]) -> bool:
    """Whether renames and additions can give the new labels. PostgreSQL can do nothing else to an enum."""
    if [label for label in old if label in new] != [label for label in new if label in old]:
        return False
    gone, come = _between(old, new), _between(new, old)
    return all(count <= come.get(after, 0) for after, count in gone.items())


def _between(labels: Sequence[str], others: Sequence[str]) -> dict[int, int]:
    """How many of the labels the others lack, by the number of common labels before them."""
    counts, common = {}, 0
    for is_common, run in groupby(labels, others.__contains__):
        if is_common:
            common += len(list(run))
        else:
            counts[common] = len(list(run))
    return counts


def _enum_oid(draft: DraftTable, column: str) -> int | None:
    return draft.source.columns[column].enum_oid
