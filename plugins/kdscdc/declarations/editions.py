"""The two editions of an edited target: the old one, which its table follows until the swap, and its shadow.

A shadow is the target as it is declared now, under another name. It is built like any new target.
"""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import msgspec

from kdscdc.declarations.files import TargetFile, files_under
from kdscdc.declarations.inputs import Readable, TargetInput
from kdscdc.declarations.lookups import read_lookup
from kdscdc.declarations.pipeline import Pipeline, targets_folder
from kdscdc.declarations.target_files import analysed_target, name_to_read
from kdscdc.declarations.targets import Target
from kdscdc.errors import DeclarationError
from kdscdc.lineage.analysis import tables_read

SHADOW_MARK = "~"
"""A shadow's name ends in it, as no declared name can."""


def shadow_name(target: str) -> str:
    return target + SHADOW_MARK


def is_shadow(target: str) -> bool:
    return target.endswith(SHADOW_MARK)


def declared_name(target: str) -> str:
    return target.removesuffix(SHADOW_MARK)


class _StoredTarget(msgspec.Struct, frozen=True):
    """All that gives a target again, once its files have changed. These fields are the stored JSON."""

    text: str
    options: dict[str, Any]
    timezone: str


@lru_cache(4096)
def source_of(target: Target) -> str:
    declared = target.declared
    options = declared.model_dump(
        by_alias=True, exclude_defaults=True, exclude={"checks", "changed_keys", "clock_step"}
    )
    options |= {"clock_step": declared.clock_step.total_seconds()} if declared.clock_step else {}
    return msgspec.json.encode(_StoredTarget(target.text, options, target.timezone)).decode()


class Fitted(NamedTuple):
    """What a target's table was last fitted to."""

    name: str
    fingerprint: str
    definition: str | None
    columns: tuple[str, ...]
    partition: tuple[str, ...]
    has_documents: bool
    source: str | None

    def can_serve(self, target: Target) -> bool:
        """Whether the table has the target's shape and rows. How they are found does not count.

        The first release kept nothing by which to tell an edit. Its tables are compared with their SELECTs in place.
        """
        definition = target.definition if self.definition is None else self.definition
        columns = (*target.columns, *filter(None, [target.written_at]))
        partition = (target.partition.by, target.partition.column) if target.partition else ()
        return self.fingerprint == target.fingerprint or (
            (definition, self.columns, self.partition, self.has_documents)
            == (target.definition, columns, partition, bool(target.collection))
        )


@dataclass(frozen=True, eq=False)
class Editions:
    """A pipeline's targets as they are declared, as they run, and as they will once their shadows are swapped in."""

    declared: Pipeline
    fitted: Mapping[str, Fitted]
    """It may be empty if every table is as declared."""

    @cached_property
    def edited(self) -> dict[str, Target]:
        """The targets that need a new table, and those that read one. Each comes after those that it reads."""
        found: dict[str, Target] = {}
        for name, target in self.declared.targets.items() if self.fitted else ():
            is_outdated = name in self.fitted and not self.fitted[name].can_serve(target)
            if is_outdated or not found.keys().isdisjoint(target.upstream):
                found[name] = target
        return found

    def swapped_with(self, target: Target) -> list[Target]:
        """The edited target, and the others that it reads or that read it, at any remove. All change at once."""
        names, size = {target.name}, 0
        while size < (size := len(names)):
            for name, each in self.edited.items():
                if not names.isdisjoint(linked := {name, *(self.edited.keys() & each.upstream)}):
                    names |= linked
        return [each for name, each in self.edited.items() if name in names]

    @cached_property
    def both(self) -> Pipeline:
        """The declared pipeline, with the old editions beside it."""
        return replace(self.declared, beside=tuple(self._old.values())) if self.edited else self.declared

    @cached_property
    def running(self) -> Pipeline:
        """The pipeline with the old editions. It lacks an edited target that has none, or whose old one cannot run."""
        return self._with(self._old, beside=self._shadows.values())

    @cached_property
    def shadowed(self) -> Pipeline:
        """The pipeline with the shadows."""
        return self._with(self._shadows, beside=self._old.values())

    def _with(self, editions: Mapping[str, Target], beside: Collection[Target]) -> Pipeline:
        if not self.edited:
            return self.declared
        others = {name: target for name, target in self.declared.targets.items() if name not in self.edited}
        return replace(self.declared, targets=others | dict(editions), beside=tuple(beside))

    @cached_property
    def _shadows(self) -> dict[str, Target]:
        of_shadows = {
            each.name: replace(each, target=shadow_name(each.target))
            for each in self.declared.derived_inputs
            if isinstance(each, TargetInput) and each.target in self.edited
        }
        return {
            shadow_name(name): replace(target, name=shadow_name(name), inputs={**target.inputs, **of_shadows})
            for name, target in self.edited.items()
        }

    @cached_property
    def _old(self) -> dict[str, Target]:
        restorer = _Restorer(self)
        for name in self.edited:
            restorer.restore(name)
        return {name: target for name, target in restorer.restored.items() if name in self.edited}


class _Restorer:
    """Makes targets again from their stored sources."""

    def __init__(self, editions: Editions) -> None:
        self._pipeline, self._fitted = editions.declared, editions.fitted
        derived = self._pipeline.derived_inputs
        unedited = (each for each in derived if not (isinstance(each, TargetInput) and each.target in editions.edited))
        self._inputs: dict[str, Readable] = {**self._pipeline.inputs, **{each.name: each for each in unedited}}
        self._tried: set[str] = set()
        self.restored: dict[str, Target] = {}
        """Each comes after those that it reads."""

    def restore(self, name: str) -> None:
        """Restore a target, unless what it read is gone or has changed so that its table would no longer fit."""
        declared, fitted = self._pipeline.targets.get(name), self._fitted.get(name)
        if name in self._tried or not (declared and fitted and fitted.source):
            return
        self._tried.add(name)
        source = msgspec.json.decode(fitted.source, type=_StoredTarget)
        with suppress(DeclarationError):
            for read in tables_read(source.text):
                self._provide(read)
            file = TargetFile.model_validate(source.options)
            in_utc = analysed_target(declared.file, source.text, file, declared.pipeline, dict(self._inputs), name)
            target = replace(in_utc.in_zone(source.timezone), check=declared.check)
            if target.fingerprint == fitted.fingerprint and not target.mixings:
                read_as = name_to_read(name, self._pipeline.inputs)
                self._inputs[read_as] = in_utc.as_input(read_as)
                self.restored[name] = target

    def _provide(self, read: str) -> None:
        """Find a target or a lookup table that perhaps only an old edition reads."""
        if read not in self._inputs:
            self.restore(read.removeprefix("curated."))
        if read not in self._inputs:
            for file in files_under(targets_folder(self._pipeline.settings, self._pipeline.name)):
                if file.name == f"{read}.csv":
                    self._inputs[read] = read_lookup(file, self._pipeline.name)
