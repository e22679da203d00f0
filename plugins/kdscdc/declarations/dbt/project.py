"""What a pipeline takes of a dbt project: the chosen models with their parents, their tests, and the seeds."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path, PurePosixPath

from pydantic import ValidationError

from kdscdc.declarations.checks import WrittenCheck
from kdscdc.declarations.dbt.data_tests import checks_of
from kdscdc.declarations.dbt.frozen import ACCEPTING, why_frozen
from kdscdc.declarations.dbt.incremental import why_partial
from kdscdc.declarations.dbt.manifest import COMPILE, Config, Resource, read_manifest, was_full_refresh
from kdscdc.declarations.dbt.snapshots import PLAIN_COPY, snapshot_select
from kdscdc.declarations.dbt.templates import templates_of
from kdscdc.declarations.files import DbtFile, TargetFile, mistake
from kdscdc.declarations.fingerprints import digest
from kdscdc.declarations.tables import Input
from kdscdc.declarations.targets import MAX_NAME_LENGTH
from kdscdc.errors import DeclarationError

_UNSTORED = ("view", "ephemeral")
_BUILT = ("model", "snapshot")
_NOT_COMPILING = "`dbt parse`, `ls`, `test`, `run`, `seed` and any `--select`"
_OF_ANY_SELECT = {"description", "checks", "key", "across_tenants"}


@dataclass(frozen=True)
class Model:
    """A model, in the place of a target's two files."""

    file: Path
    text: str
    declared: TargetFile
    names: Mapping[str, str]
    """The declared name for each `schema.table` that dbt knows, with `curated.` before a model's."""
    mistakes: tuple[str, ...]


@dataclass(frozen=True)
class Seed:
    file: Path
    config: Config


@dataclass(frozen=True)
class DbtProject:
    models: Mapping[str, Model] = field(default_factory=dict)
    seeds: Mapping[str, Seed] = field(default_factory=dict)
    checks: tuple[WrittenCheck, ...] = ()
    mistakes: tuple[str, ...] = ()
    """Those that stop no target."""
    files: Mapping[Path, str | None] = field(default_factory=dict)
    """The files that it was read from, each with its `digest_of` from before that."""


def read_dbt_project(
    declared: DbtFile | None, project_dir: Path, pipeline_file: Path, tables: Mapping[str, Input]
) -> DbtProject:
    """What the pipeline takes of its dbt project. Only a manifest that cannot be read at all is an error."""
    return _ManifestReader(declared, project_dir, pipeline_file, tables).project() if declared else DbtProject()


def digest_of(file: Path) -> str | None:
    try:
        return hashlib.sha256(file.read_bytes()).hexdigest()
    except OSError:
        return None


def are_unchanged(files: Mapping[Path, str | None]) -> bool:
    return all(digest_of(file) == before for file, before in files.items())


class _ManifestReader:
    def __init__(self, declared: DbtFile, project_dir: Path, pipeline_file: Path, tables: Mapping[str, Input]) -> None:
        self._selectors, self._pipeline_file, self._tables = declared.select, pipeline_file, tables
        self._path = project_dir / declared.manifest
        run_results = self._path.with_name("run_results.json")
        self._digests = {file: digest_of(file) for file in (self._path, run_results)}
        self._manifest = read_manifest(self._path)
        self._was_full_refresh = was_full_refresh(run_results, self._manifest)
        self._nodes = self._manifest.nodes | self._manifest.sources
        self._models = [node for node in self._nodes.values() if node.resource_type in _BUILT]

    def project(self) -> DbtProject:
        chosen = {selector: [each for each in self._models if _matches(selector, each)] for selector in self._selectors}
        own = [each for each in self._models if each.package_name == self._manifest.metadata.project_name]
        taken = self._with_parents((each for found in chosen.values() for each in found) if chosen else own)
        tests = [each for each in self._nodes.values() if each.resource_type == "test" and _tests_one(each, taken)]
        needed = taken | self._with_parents(tests)
        models = {
            self._name(node): self._model(node, is_taken=node.unique_id in taken)
            for node in needed.values()
            if node.resource_type in _BUILT
        }
        seeds = {
            self._name(node): Seed(self._file(node), node.config)
            for node in needed.values()
            if node.resource_type == "seed" and not self._table(node)
        }
        expected = "expected a model's name, `tag:NAME` or a folder; no model matches {}"
        mistakes = [
            str(mistake(self._pipeline_file, "dbt.select", expected.format(selector)))
            for selector, found in chosen.items()
            if not found
        ]
        checks: list[WrittenCheck] = []
        for test in tests:
            if in_test := list(self._mistakes(test)):
                mistakes += in_test
            else:
                checks += self._checks(test)
        digests = self._digests | {seed.file: digest_of(seed.file) for seed in seeds.values()}
        return DbtProject(models, seeds, tuple(checks), tuple(dict.fromkeys(mistakes)), digests)

    def _with_parents(self, nodes: Iterable[Resource]) -> dict[str, Resource]:
        found = {node.unique_id: node for node in nodes}
        waiting = list(found.values())
        for node in waiting:
            parents = {each.unique_id: each for each in self._parents(node) if each.unique_id not in found}
            found |= parents
            waiting += parents.values()
        return found

    def _parents(self, node: Resource) -> list[Resource]:
        return [self._nodes[each] for each in node.depends_on.nodes if each in self._nodes]

    def _model(self, node: Resource, is_taken: bool) -> Model:
        """The node as a model. One that is not taken is here for a test alone, and gets no table."""
        is_named = any(_is_named(selector, node) for selector in self._selectors)
        is_stored = is_taken and (is_named or node.config.materialized not in _UNSTORED)
        mistakes, declared, text = list(self._mistakes(node)), TargetFile(stored=is_stored), node.compiled_code or ""
        try:
            declared = self._options(node, is_stored, is_taken)
            if node.resource_type == "snapshot" and not mistakes:
                text = self._over_versions(node, text)
        except DeclarationError as error:
            mistakes += str(error).splitlines()
        return Model(self._file(node), text, declared, self._names, tuple(mistakes))

    def _over_versions(self, snapshot: Resource, text: str) -> str:
        read = [self._table(each) if each.resource_type == "source" else None for each in self._parents(snapshot)]
        versions = [each for each in self._tables.values() if each.is_versions and [each.table.name] == read]
        try:
            if len(read) != 1 or not read[0]:
                raise DeclarationError(PLAIN_COPY)
            if not versions:
                raise DeclarationError(f"expected `versions: true` for {read[0]} in {self._pipeline_file.name}")
            return snapshot_select(text, snapshot.config, versions[0])
        except DeclarationError as error:
            raise mistake(self._file(snapshot), f"snapshot {snapshot.name}", str(error)) from None

    def _options(self, node: Resource, is_stored: bool, is_taken: bool) -> TargetFile:
        """Other tools write to `meta` too. So only a target's fields count, or else only what is under `kdscdc`."""
        meta = node.meta | node.config.meta
        own = meta.get("kdscdc", {name: value for name, value in meta.items() if name in TargetFile.model_fields})
        if not isinstance(own, dict):
            raise mistake(self._file(node), "meta.kdscdc", "expected a target's options")
        own = {name: value for name, value in own.items() if name != ACCEPTING}
        if not is_taken:
            own = {name: value for name, value in own.items() if name in _OF_ANY_SELECT - {"checks"}}
        options = {"description": node.description, "stored": is_stored or bool(own.keys() - _OF_ANY_SELECT)} | own
        if options["stored"]:
            described = {name: each.description.strip() for name, each in node.columns.items() if each.description}
            options = {"column_descriptions": described} | options
        try:
            return TargetFile.model_validate(options)
        except ValidationError as error:
            problems = ((".".join(map(str, ("meta", *each["loc"]))), each["msg"]) for each in error.errors())
            raise DeclarationError("\n".join(str(mistake(self._file(node), *each)) for each in problems)) from None

    def _checks(self, test: Resource) -> Iterator[WrittenCheck]:
        tables = {each.unique_id: self._declared_name(each) for each in self._parents(test)}
        checks = checks_of(test, self._file(test), self._pipeline_file.stem, tables)
        return (replace(each, names=self._names) for each in checks)

    def _mistakes(self, node: Resource) -> Iterator[str]:
        """Why a model or a test cannot be taken, as far as the manifest shows."""
        file, templates = self._file(node), templates_of(node, self._manifest.macros)
        if node.language != "sql":
            yield str(mistake(file, node.name, f"expected a model in SQL; found {node.language}"))
        elif node.compiled_code is None:
            yield f"{self._path}: expected compiled SQL, which {_NOT_COMPILING} leave out, in whole or part. {COMPILE}"
        elif reason := why_partial(node, templates, self._was_full_refresh) or why_frozen(node, templates):
            yield str(mistake(file, node.name, reason))
        for parent in self._parents(node):
            if parent.config.materialized == "ephemeral":
                yield from self._mistakes(parent)  # dbt has put its SQL into this one's.
            elif parent.resource_type == "source" and not self._table(parent):
                expected = f"expected {'.'.join(parent.place)} among the tables of {self._pipeline_file.name}"
                yield str(mistake(file, f"source {parent.name}", f"{expected}. Declare it, with that as its `source`"))

    @cached_property
    def _names(self) -> dict[str, str]:
        read = (each for each in self._nodes.values() if each.resource_type in (*_BUILT, "seed", "source"))
        return {".".join(each.place): self._declared_name(each) for each in read if each.place}

    def _declared_name(self, node: Resource) -> str:
        if node.resource_type in _BUILT:
            return f"curated.{self._name(node)}"
        return self._table(node) or (self._name(node) if node.resource_type == "seed" else ".".join(node.place))

    def _table(self, node: Resource) -> str | None:
        """The declared table that a source is, or that a seed was loaded into."""
        if len(node.place) < 2:
            return None
        tables = [each for each in self._tables.values() if not each.is_past]
        exact = (each.name for each in tables if node.place in each.aliases)
        in_any_schema = (
            each.name
            for each in tables
            if each.table.source_table == node.place[1] and (each.table.per_schema or not each.table.source_schema)
        )
        return next(exact, None) or (next(in_any_schema, None) if node.resource_type == "source" else None)

    def _name(self, node: Resource) -> str:
        """The name of its table in dbt, as far as that is free here, and short enough."""
        name = node.alias or node.name
        if self._aliases[name] > 1 or (node.resource_type == "seed" and name in self._tables):
            name = f"{node.place[0] if node.place else node.package_name}_{name}"
        return name if len(name) <= MAX_NAME_LENGTH else f"{name[: MAX_NAME_LENGTH - 9]}_{digest(name)[:8]}"

    @cached_property
    def _aliases(self) -> Counter[str]:
        return Counter(each.alias for each in self._nodes.values() if each.alias and each.resource_type != "test")

    def _file(self, node: Resource) -> Path:
        """Its file, in the dbt project that the manifest lies in, or else where dbt found it."""
        own = Path(node.original_file_path.replace("\\", "/"))
        if node.package_name != self._manifest.metadata.project_name:
            own = Path("dbt_packages", node.package_name, own)
        places = [self._path.parent.parent / own, self._path.parent / own]
        places += [Path(node.root_path, node.original_file_path)] if node.root_path else []
        return next((each for each in places if each.exists()), places[0] if node.resource_type == "seed" else own)


def _is_named(selector: str, node: Resource) -> bool:
    return selector.removeprefix("+") in (node.name, node.alias)


def _matches(selector: str, node: Resource) -> bool:
    """Whether a name, a tag or a folder means the model. A folder may be written as a path, or with dots as in dbt."""
    wanted = selector.removeprefix("+")
    if wanted.startswith("tag:"):
        return wanted.removeprefix("tag:") in node.tags
    path = PurePosixPath(wanted.removeprefix("path:").removesuffix("*"))
    file = PurePosixPath(node.original_file_path.replace("\\", "/"))
    folders = list(path.parts) if "/" in wanted else wanted.removeprefix("path:").removesuffix(".*").split(".")
    is_inside = folders in (node.fqn[: len(folders)], node.fqn[1 : len(folders) + 1])
    return _is_named(selector, node) or file.is_relative_to(path) or is_inside


def _tests_one(test: Resource, taken: Mapping[str, Resource]) -> bool:
    """Whether the test is about what is taken. One that belongs to no model is about all that it reads."""
    return all(each in taken for each in ([test.attached_node] if test.attached_node else test.depends_on.nodes))
