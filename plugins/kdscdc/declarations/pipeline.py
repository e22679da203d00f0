"""A pipeline with its tables and targets, and what follows from them together."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from kdscdc.declarations.columns import source_types
from kdscdc.declarations.dbt.project import read_dbt_project
from kdscdc.declarations.files import PipelineFile, files_in, mistake, read_yaml
from kdscdc.declarations.inputs import Columns, Readable, TargetInput
from kdscdc.declarations.lookups import LookupInput
from kdscdc.declarations.needs import Access, carried_columns, indexes_of, lookups_of, lookups_of_plan, usable_plans
from kdscdc.declarations.source_names import is_pattern, split_source
from kdscdc.declarations.stopped import StoppedTarget
from kdscdc.declarations.strategies import bad_strategies
from kdscdc.declarations.tables import Input, Table, build_tables, history_name, offered_inputs, versions_name
from kdscdc.declarations.target_files import TargetFolder, name_to_read
from kdscdc.declarations.target_tests import mistakes_in_tests
from kdscdc.declarations.targets import Target
from kdscdc.errors import DeclarationError
from kdscdc.events.places import Claim, Places
from kdscdc.events.position import Epoch
from kdscdc.events.reader import Reader
from kdscdc.events.shapes import Shape, SourceName
from kdscdc.formats.debezium.values.encoding import Modes
from kdscdc.formats.mixed import MixedReader
from kdscdc.settings import Settings

_NO_CONTENT = {"uuid", "smallint", "integer", "bigint", "date", "timestamp", "timestamptz"}


@dataclass(frozen=True, eq=False)
class Pipeline:
    name: str
    file: PipelineFile
    settings: Settings
    tables: Mapping[str, Table]
    """Parents come before their children."""
    inputs: Mapping[str, Input]
    targets: Mapping[str, Target]
    """Those that run. Each comes after those that it reads."""
    stopped: Mapping[str, StoppedTarget]
    """Nothing is known of what these need, so while there are any, nothing that they could need is given up."""
    harmless_mistakes: tuple[str, ...]
    """Those that stop no target, such as in a file of tests."""
    unstored: Mapping[str, Target]
    """The SELECTs with `stored: false`. They have no table, and only their tests run them alone."""
    beside: tuple[Target, ...] = ()
    """While targets are edited, their other editions. Changed keys and indexes must serve those too."""
    dbt_files: Mapping[Path, str | None] = field(default_factory=dict)
    """The files of a dbt project that it was read from, each with its digest."""

    @property
    def _readers(self) -> tuple[Target, ...]:
        return (*self.beside, *self.targets.values())

    @property
    def mistakes(self) -> list[str]:
        """All the mistakes in its files. Each is one line, and names its file."""
        stopping = (each for target in self.stopped.values() for each in target.mistakes)
        return list(dict.fromkeys((*stopping, *self.harmless_mistakes)))

    def stopping(self, mistakes: Mapping[str, str]) -> "Pipeline":
        """This pipeline, with the targets stopped that have these mistakes, and those that read them."""
        stopped = dict(self.stopped)
        for name, target in self.targets.items():
            found = mistakes.get(name, "").splitlines()
            found += [each for read in target.upstream if read in stopped for each in stopped[read].mistakes]
            if found:
                stopped[name] = StoppedTarget.of(target.file, found, name, target.declared)
        if len(stopped) == len(self.stopped):
            return self
        running = {name: target for name, target in self.targets.items() if name not in stopped}
        return replace(self, targets=running, stopped=stopped)

    @property
    def dag_prefix(self) -> str:
        return self.file.dag_prefix or self.name

    @property
    def live_dag_id(self) -> str:
        return f"{self.dag_prefix}_{self.file.live_dag or ('sync' if self.has_documents else 'micro_batch')}"

    @property
    def has_documents(self) -> bool:
        """Whether any target has a collection, even a stopped one."""
        return bool(self.collections) or any(each.has_collection for each in self.stopped.values())

    @property
    def collections(self) -> list[Target]:
        return [target for target in self.targets.values() if target.collection]

    @property
    def checks(self) -> list[Target]:
        return [target for target in self.targets.values() if target.check]

    @property
    def own_targets(self) -> list[Target]:
        """The targets that are no checks."""
        return [target for target in self.targets.values() if not target.check]

    @property
    def published(self) -> list[Target]:
        return [target for target in self.targets.values() if target.is_published]

    @property
    def starts_paused(self) -> bool:
        """Whether it has only documents and no Typesense to publish them to, so that it would only fail."""
        are_documents = [bool(each.collection) for each in self.own_targets]
        are_documents += [each.has_collection for each in self.stopped.values() if each.has_tasks]
        return self.has_documents and all(are_documents) and not self.settings.typesense_url

    @property
    def roots(self) -> list[Table]:
        """The tables that name their own tenant."""
        return [table for table in self.tables.values() if table.tenant]

    @property
    def is_mapped(self) -> bool:
        """Whether a tenant counts only once it has a mapping."""
        return bool(self.file.tenant_mapping and self.roots)

    def history_of(self, table: Table) -> Input:
        return self.inputs[history_name(table.name)]

    def versions_of(self, table: Table) -> Input:
        return self.inputs[versions_name(table.name)]

    @property
    def modes(self) -> Modes:
        """The connector's handling modes. The pipeline's file wins over the settings."""
        return Modes(
            self.file.decimal_handling_mode or self.settings.decimal_handling_mode,
            self.file.time_precision_mode or self.settings.time_precision_mode,
            self.file.binary_handling_mode or self.settings.binary_handling_mode,
        )

    @cached_property
    def derived_inputs(self) -> list[Readable]:
        """The targets and lookup tables that some target reads. A stopped one may read any target."""
        read = {each.name: each for target in self._readers for each in target.reads}
        for name, target in self.targets.items() if self.stopped else ():
            read_as = name_to_read(name, self.inputs)
            read.setdefault(read_as, target.as_input(read_as))
        return [each for each in read.values() if not isinstance(each, Input)]

    @property
    def lookups(self) -> list[LookupInput]:
        return [each for each in self.derived_inputs if isinstance(each, LookupInput)]

    def as_input(self, target: Target) -> TargetInput | None:
        """The target as other targets read it. None if none does."""
        inputs = (each for each in self.derived_inputs if isinstance(each, TargetInput))
        return next((each for each in inputs if each.target == target.name), None)

    @cached_property
    def generations(self) -> list[list[Target]]:
        """The targets in groups. Those of one group read only targets of earlier groups."""
        depths: dict[str, int] = {}
        for target in self.targets.values():
            depths[target.name] = max((depths[name] + 1 for name in target.upstream), default=0)
        return [[self.targets[n] for n in depths if depths[n] == depth] for depth in sorted(set(depths.values()))]

    def upstream(self, target: Target) -> list[Target]:
        """The targets that this one reads, at any remove, in order."""
        read = set(target.upstream)
        for each in reversed(list(self.targets.values())):
            read.update(each.upstream if each.name in read else ())
        return [each for each in self.targets.values() if each.name in read]

    def downstream(self, names: Collection[str]) -> list[Target]:
        """The targets that read any of these, at any remove, in order."""
        found: dict[str, Target] = {}
        for target in self.targets.values():
            if any(name in names or name in found for name in target.upstream):
                found[target.name] = target
        return list(found.values())

    def carried(self, input_: Readable) -> Columns:
        """The columns of a changed row that go into the changed-key set."""
        return self._carried[input_]

    @cached_property
    def carrying_content(self) -> list[str]:
        """The inputs whose changed keys hold more than keys, links and dates: what a SELECT joins or groups by."""
        return [
            input_.name
            for input_, carried in self._carried.items()
            if self.stopped or not harmless_columns(input_).issuperset(carried.names)
        ]

    @cached_property
    def _carried(self) -> dict[Readable, Columns]:
        inputs = (*self.inputs.values(), *self.derived_inputs)
        return {input_: carried_columns(input_, self._readers) for input_ in inputs}

    def indexes(self, input_: Readable, types: Mapping[str, str] | None = None) -> list[Access]:
        """The indexes of an input, besides its key. A target's `types` must come from its table."""
        plans = (plan for target in self._readers if input_ in target.reads for plan in usable_plans(target))
        lookups = [*self._lookups, *(each for plan in plans for each in lookups_of_plan(plan))]
        return indexes_of(input_, lookups, types or input_.columns)

    @cached_property
    def _lookups(self) -> list[Columns]:
        return [each for target in self._readers for each in lookups_of(target)]

    def reader(self, epochs: Mapping[str, Sequence[Epoch]], claims: dict[str, Claim]) -> Reader:
        """A reader of its messages. `epochs` and `claims` are by source database."""
        places = Places(self.shapes, self.file.source_databases, self.file.ignored_tables, claims)
        return MixedReader(places, self.modes, epochs, self.file.slot_queue)

    @cached_property
    def shapes(self) -> list[Shape]:
        return [self._shape(table) for table in self.tables.values()]

    def _shape(self, table: Table) -> Shape:
        input_ = self.inputs[table.name]
        trees = (each.columns for each in indexes_of(input_, self._lookups, input_.columns) if each.method == "btree")
        return Shape(
            name=table.name,
            qualifier=table.source_schema,
            per_schema=table.per_schema,
            source_table=table.source_table,
            columns=table.columns,
            key_size=len(table.key),
            required=tuple(list(table.columns).index(column) for column in table.route_columns),
            indexed={*table.key, *table.route_columns}.union(*trees),
            former_names=table.former_names,
            nullable=table.nullable_route,
            former_sources=tuple(SourceName(*split_source(each), is_pattern(each)) for each in table.former_sources),
            is_bag=table.is_bag,
            is_streamed=table.is_streamed,
        )


@dataclass(frozen=True)
class Project:
    """A project's pipelines. One whose own file has a mistake costs only itself."""

    pipelines: list[Pipeline]
    unreadable: Mapping[str, list[str]]
    """The other pipelines, each with the mistakes in its files."""

    @property
    def mistakes(self) -> list[str]:
        found = (*self.unreadable.values(), *(each.mistakes for each in self.pipelines))
        return list(dict.fromkeys(each for mistakes in found for each in mistakes))


def harmless_columns(input_: Readable) -> set[str]:
    """The columns that hold only keys, links and dates. A target's key counts by its type: it may be an address."""
    key = () if isinstance(input_, TargetInput) else input_.key
    return {*key, "tenant_id", *(name for name, (_, kind) in input_.stored.items() if kind in _NO_CONTENT)}


def pipeline_names(settings: Settings) -> list[str]:
    folder = _pipelines_folder(settings)
    if not (names := sorted(path.stem for path in files_in(folder, "*.yaml"))):
        raise DeclarationError(f"{folder} holds no pipeline. Set KDSCDC_PROJECT_DIR, or run `kdscdc init DIR`.")
    return names


def is_pipeline_name(name: str) -> bool:
    return name.isascii() and name.isidentifier()


def targets_folder(settings: Settings, pipeline: str) -> Path:
    return settings.project_dir / "include" / "sql" / pipeline


def load_pipeline(name: str, settings: Settings) -> Pipeline:
    """Read a pipeline and its targets. Only a mistake in its own file is an error: the result lists all others."""
    if name not in (names := pipeline_names(settings)):
        raise DeclarationError(f"There is no pipeline {name} in {settings.project_dir}. It has: {', '.join(names)}.")
    path, folder = _pipelines_folder(settings) / f"{name}.yaml", targets_folder(settings, name)
    if not is_pipeline_name(name):
        raise mistake(path, "file name", "expected letters, digits and underscores. Rename or remove the file")
    file = read_yaml(path, PipelineFile)
    tables = build_tables(name, file, path)
    offered = offered_inputs(tables.values())
    inputs = {input_.name: input_ for input_ in offered}
    if len(inputs) < len(offered):
        raise mistake(path, "tables", "expected no table named like another's history or versions")
    dbt = read_dbt_project(file.dbt, settings.project_dir, path, inputs)
    target_folder = TargetFolder(folder, name, inputs, source_types(path, name, file), dbt)
    targets, stopped = target_folder.read_targets()
    targets = {name: target.in_zone(file.timezone) for name, target in targets.items()}
    strategies = bad_strategies(settings.project_dir)
    harmless = (*strategies.values(), *mistakes_in_tests(folder), *target_folder.harmless_mistakes)
    unwritable = {
        target.name: strategies[each] for target in targets.values() for each in target.strategies & strategies.keys()
    }
    pipeline = Pipeline(name, file, settings, tables, inputs, targets, stopped, harmless, target_folder.unstored)
    return replace(pipeline, dbt_files=dbt.files).stopping(unwritable | _clashing_destinations(targets.values()))


def load_project(settings: Settings, only: str | None = None) -> Project:
    """Read all the project's pipelines, or `only` that one."""
    pipelines, unreadable = [], {}
    for name in [only] if only else pipeline_names(settings):
        try:
            pipelines.append(load_pipeline(name, settings))
        except DeclarationError as error:
            others = TargetFolder(targets_folder(settings, name), name, {}).mistakes.values()
            unreadable[name] = [*str(error).splitlines(), *(each for found in others for each in found)]
    clashes = _clashing_destinations(target for each in pipelines for target in each.targets.values())
    return Project([each.stopping(clashes) for each in pipelines], unreadable)


def load_pipelines(settings: Settings) -> list[Pipeline]:
    """The project's pipelines that can be read."""
    return load_project(settings).pipelines


def _clashing_destinations(targets: Iterable[Target]) -> dict[str, str]:
    """The mistake of each target that would write where another does. No file says which of them came first."""
    writers: dict[tuple[str, ...], dict[str, Target]] = defaultdict(dict)
    for target in targets:
        if declared := target.redshift:
            place = (declared.connection, declared.schema_name, declared.table_of(target.name))
            writers["redshift.table", "table", *place][target.name] = target
        elif target.collection:
            writers["collection.name", "collection", target.collection.name][target.name] = target
    found = {}
    for (option, kind, *_), sharing in writers.items():
        for name, target in sharing.items():
            if others := [each for each in sharing if each != name]:
                expected = f"expected a {kind} of its own; {others[0]} has this one"
                found[name] = str(mistake(target.file.with_suffix(".yaml"), option, expected))
    return found


def _pipelines_folder(settings: Settings) -> Path:
    return settings.project_dir / "include" / "pipelines"
