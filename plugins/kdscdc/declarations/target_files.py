"""Reading a pipeline's folder of SELECTs, each after the targets and lookup tables that it reads."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from kdscdc.declarations.check_names import is_check_name
from kdscdc.declarations.checks import Rule, written_check
from kdscdc.declarations.columns import MAX_NAME_BYTES
from kdscdc.declarations.dbt.project import DbtProject
from kdscdc.declarations.dbt.seeds import read_seed
from kdscdc.declarations.files import TargetFile, files_under, mistake, read_text, read_yaml
from kdscdc.declarations.fingerprints import definition_of
from kdscdc.declarations.inputs import Readable, TargetInput, described, is_history, is_past, source_names
from kdscdc.declarations.lookups import read_lookup
from kdscdc.declarations.redshift import unfit_columns
from kdscdc.declarations.source_names import Alias
from kdscdc.declarations.stopped import StoppedTarget
from kdscdc.declarations.tables import Input
from kdscdc.declarations.target_tests import files_of_tests
from kdscdc.declarations.targets import MAX_NAME_LENGTH, Target, is_target_name
from kdscdc.errors import DeclarationError
from kdscdc.lineage.analysis import UnknownKeyError, analyse, tables_read
from kdscdc.lineage.rewriting.grouping import with_dependent_columns
from kdscdc.lineage.rewriting.renaming import with_declared_names, with_starred_columns, with_subqueries
from kdscdc.lineage.rewriting.source_words import in_own_words

_DOCUMENT_COLUMNS = {"source_lsn", "deleted_at"}
_BAD_NAME = f"expected at most {MAX_NAME_LENGTH} letters, digits and underscores. Rename or remove the file"


def name_to_read(target: str, tables: Mapping[str, Input]) -> str:
    """The name by which a SELECT reads a target. A table's name means the table."""
    return f"curated.{target}" if target in tables else target


class TargetFolder:
    """The files of a pipeline's targets. A mistake in one stops only its target, and the targets that read it."""

    def __init__(
        self,
        folder: Path,
        pipeline: str,
        tables: Mapping[str, Input],
        types: Mapping[Alias, str] | None = None,
        dbt: DbtProject | None = None,
    ) -> None:
        """Reads each file for itself, as far as that needs no other. `types` are those of `columns.source_types`."""
        self._pipeline, self._tables, self._types, self._dbt = pipeline, tables, types or {}, dbt or DbtProject()
        self._files = _files_by_name(folder)
        self._selects = {name: file for name, files in self._files.items() if (file := _select_among(files))}
        self._selects |= {name: model.file for name, model in self._dbt.models.items()}
        csv_files = (file for files in self._files.values() for file in files if file.suffix.lower() == ".csv")
        self._lookups = {each.stem: each for each in csv_files if each.stem not in (*tables, *self._selects)}
        self._lookups |= {name: seed.file for name, seed in self._dbt.seeds.items()}
        self._read_as = {name: name_to_read(name, tables) for name in self._selects}
        self._inputs: dict[str, Readable] = dict(tables)
        """All that has been read so far, by the name by which a SELECT reads it."""
        self._declared: dict[str, TargetFile] = {}
        self._texts: dict[str, str] = {}
        self._reads: dict[str, tuple[str, ...]] = dict.fromkeys(self._selects, ())
        self._harmless = list(self._dbt.mistakes)
        self.mistakes: dict[str, list[str]] = defaultdict(list)
        """By the name of the target or the lookup table."""
        self.unstored: dict[str, Target] = {}
        """The SELECTs with `stored: false`, as the targets that they would be. `read_targets` fills it."""
        for name in self._selects:
            self._read_model(name) if name in self._dbt.models else self._read_files(name)

    @property
    def harmless_mistakes(self) -> list[str]:
        """Those of checks, and of the SELECTs with `stored: false`, which stop nothing unless a target reads them."""
        unstored = (found for name in self._selects if not self._is_stored(name) for found in self.mistakes[name])
        return [*unstored, *self._harmless]

    def read_targets(self) -> tuple[dict[str, Target], dict[str, StoppedTarget]]:
        """The targets that run, each after those that it reads and the checks last, and those that are stopped."""
        wanted = {*self._tables, *(name for names in self._reads.values() for name in names)}
        self._read_lookups(wanted)
        targets, stopped = {}, {}
        for name in self._in_order():
            select, read_as = self._selects[name], self._read_as[name]
            self.mistakes[name] += self._mistakes_in_inputs(name)
            if not self.mistakes[name]:
                with self._noting_mistakes(name, select):
                    target = self._analysed(name, select, wanted)
                    if self._is_stored(name):
                        self._inputs[read_as], targets[name] = target.as_input(read_as), target
                    else:
                        self.unstored[name] = target
            if name not in targets and self._is_stored(name):
                declared = self._declared[name] if name in self._dbt.models else None
                stopped[name] = StoppedTarget.of(select, self.mistakes[name], name, declared)
        return targets | self._read_checks(targets | self.unstored), stopped

    def _read_lookups(self, wanted: Collection[str]) -> None:
        for name in sorted((self._lookups.keys() & wanted) - self._inputs.keys()):
            with self._noting_mistakes(name, file := self._lookups[name]):
                _require_one_place(file, self._files.get(name, []))
                if seed := self._dbt.seeds.get(name):
                    self._inputs[name] = read_seed(file, seed.config, name, self._pipeline)
                else:
                    self._inputs[name] = read_lookup(file, self._pipeline)

    def _read_checks(self, selects: Mapping[str, Target]) -> dict[str, Target]:
        """The checks' targets. One that reads something with a mistake is left out until that is mended."""
        written = [
            written_check(each, name, self._pipeline, _file_of_options(target.file))
            for name, target in selects.items()
            for each in target.declared.checks
        ]
        checks = {}
        for each in (*written, *self._dbt.checks):
            name, named_by = each.name, self._key_of(each.table, selects) if isinstance(each.rule, Rule) else ()
            with self._noting_mistakes(name, each.file):
                self._declared[name] = each.options
                self._read_text(name, each.file, each.select(named_by), each.names)
                self._read_lookups(self._reads[name])
                self._harmless += (in_inputs := self._mistakes_in_inputs(name))
                # A dbt test that reads no table, as of a column's type, was settled by compiling it.
                if in_inputs or (each.names and not self._reads[name]):
                    continue
                target = self._analysed(name, each.file, {*self._tables, *self._reads[name]})
                checks[name] = replace(target, check=replace(each.check, named_by=named_by))
            self._harmless += [f"{found} (in the check {each.check.title})" for found in self.mistakes[name]]
        return checks

    def _key_of(self, table: str, selects: Mapping[str, Target]) -> tuple[str, ...]:
        """The columns that name a row of what a check is about. A bag has only those that it copies from keys."""
        if table in self._tables:
            return self._tables[table].key
        if not (target := selects.get(table.removeprefix("curated."))):
            return ()
        given = target.columns if target.declared.stored else target.as_input(table).selected
        return tuple(each for each in given if each in (target.key or target.derived.identifiers))

    def _analysed(self, name: str, file: Path, wanted: Collection[str]) -> Target:
        """The target, with the text of each unstored SELECT that it reads. Those were analysed alone before."""
        parts = [self.unstored[each] for each in self._upstream(name) if each in self.unstored]
        with _naming(file):
            read = [self._inputs[each] for each in self._reads[name] if each in self._inputs]
            if not (name in self._dbt.models or is_check_name(name)):
                # With a bag's key among the columns, no two of its rows would be equal.
                read = [each for each in read if isinstance(each, Input) and each.table.is_bag]
            if own := {each.name: columns for each in read if (columns := _own_columns(each))}:
                self._texts[name] = with_starred_columns(self._texts[name], own)
            if parts:
                texts = {self._read_as[each.name]: self._texts[each.name] for each in parts}
                self._texts[name] = with_subqueries(self._texts[name], texts)
        offered = {*wanted, *(each.name for part in parts for each in part.reads)}
        inputs = {each: input_ for each, input_ in self._inputs.items() if each in offered}
        target = analysed_target(file, self._texts[name], self._declared[name], self._pipeline, inputs, name)
        unstored = tuple(dict.fromkeys(each for part in parts for each in (*part.unstored, part)))
        return replace(target, unstored=unstored, is_model=name in self._dbt.models)

    def _is_stored(self, name: str) -> bool:
        return name not in self._declared or self._declared[name].stored

    def _upstream(self, name: str) -> list[str]:
        return [each for each, read_as in self._read_as.items() if read_as in self._reads[name]]

    def _mistakes_in_inputs(self, name: str) -> list[str]:
        read = [*self._upstream(name), *(each for each in self._reads[name] if each in self._lookups)]
        return list(dict.fromkeys(found for each in read for found in self.mistakes[each]))

    def _read_files(self, name: str) -> None:
        select, yaml_file = self._selects[name], self._selects[name].with_suffix(".yaml")
        if not is_target_name(name):
            self.mistakes[name].append(str(mistake(select if select.exists() else yaml_file, "file name", _BAD_NAME)))
        elif yaml_file.exists() and not select.exists():
            self.mistakes[name].append(f"{select}: expected this file or {name}.csv, since there is {yaml_file.name}")
        else:
            with self._noting_mistakes(name, select):
                _require_one_place(select, self._files[name])
                self._read_text(name, select, read_text(select), {})
            with self._noting_mistakes(name, yaml_file):
                self._declared[name] = read_yaml(yaml_file, TargetFile) if yaml_file.exists() else TargetFile()

    def _read_model(self, name: str) -> None:
        model = self._dbt.models[name]
        self._declared[name] = model.declared
        self.mistakes[name] += model.mistakes
        if not model.mistakes:
            with self._noting_mistakes(name, model.file):
                if not is_target_name(name):
                    raise mistake(model.file, "file name", _BAD_NAME)
                if files := self._files.get(name):
                    raise mistake(model.file, "file name", f"expected a name of its own; there is also {files[0]}")
                self._read_text(name, model.file, model.text, model.names)

    def _read_text(self, name: str, file: Path, text: str, dbt_names: Mapping[str, str]) -> None:
        names = self._other_names(name)
        names |= {place: names.get(each, each) if "." in each else each for place, each in dbt_names.items()}
        with _naming(file):
            self._texts[name] = with_declared_names(in_own_words(text, self._types), names)
            self._reads[name] = tables_read(self._texts[name])

    def _other_names(self, reader: str) -> dict[str, str]:
        """The declared name for each other name by which this target may read something."""
        # A target may be named like the source table that it reads, and cannot mean itself by that.
        others = self._read_as.keys() - {reader}
        taken = {*self._tables, *self._lookups, *others}
        tables = {name: table for name, table in source_names(self._tables).items() if name not in taken}
        # A view that is pasted from the source reads the other views by their schema.
        views = {f"public.{name}": name for name in others if name not in self._tables}
        return views | tables | {f"curated.{name}": read_as for name, read_as in self._read_as.items()}

    def _in_order(self) -> list[str]:
        """The targets' names, each after those that it reads. A cycle is a mistake of each target in it."""
        upstream = {name: self._upstream(name) for name in self._read_as}
        while True:
            try:
                return _sorted(upstream)
            except CycleError as error:
                cycle = error.args[1][::-1]
                expected = f"expected targets that read each other in no cycle; found {' reads '.join(cycle)}"
                for name in cycle:
                    self.mistakes[name].append(str(mistake(self._selects[cycle[0]], "SELECT", expected)))
                    upstream[name] = []

    @contextmanager
    def _noting_mistakes(self, name: str, file: Path) -> Iterator[None]:
        try:
            yield
        except DeclarationError as error:
            self.mistakes[name] += str(error).splitlines()
        except Exception as error:
            # Not even a text on which the SQL parser gives out may cost the other targets.
            self.mistakes[name].append(f"{file}: expected a file that can be analysed; that failed with {error!r:.200}")


def _files_by_name(folder: Path) -> dict[str, list[Path]]:
    """The files of the SELECTs and the lookup tables. Folders only sort them: a name counts in all."""
    tests, found = set(files_of_tests(folder)), defaultdict(list)
    for file in files_under(folder):
        if file.suffix.lower() in (".sql", ".csv", ".yaml", ".yml") and file not in tests:
            found[file.stem].append(file)
    return dict(sorted(found.items()))


def _select_among(files: list[Path]) -> Path | None:
    """The SELECT among the files of one name, or its place if there is only its YAML."""
    by_suffix = {file.suffix.lower(): file for file in reversed(files)}
    if ".yaml" in by_suffix and by_suffix.keys().isdisjoint({".sql", ".csv"}):
        return by_suffix[".yaml"].with_suffix(".sql")
    return by_suffix.get(".sql")


def _require_one_place(main: Path, namesakes: list[Path]) -> None:
    """Refuse any file of a SELECT's or a lookup table's name that would be passed over."""
    for file in namesakes:
        is_options = file.suffix.lower() in (".yaml", ".yml")
        if is_options and not (file.suffix == ".yaml" and any(_is_beside(file, each) for each in namesakes)):
            raise mistake(file, "file name", f"expected the options of {main.name} in {main.with_suffix('.yaml')}")
        is_a_twin = file != main and file.suffix.lower() == main.suffix.lower()
        if not is_options and (file.parent != main.parent or is_a_twin):
            raise mistake(file, "file name", f"expected a name of its own in all folders; there is also {main}")


def _is_beside(yaml_file: Path, other: Path) -> bool:
    return other.parent == yaml_file.parent and other.suffix.lower() in (".sql", ".csv")


def _sorted(upstream: Mapping[str, list[str]]) -> list[str]:
    sorter, order = TopologicalSorter(upstream), []
    sorter.prepare()
    while ready := sorted(sorter.get_ready()):
        order += ready
        sorter.done(*ready)
    return order


@contextmanager
def _naming(file: Path) -> Iterator[None]:
    try:
        yield
    except UnknownKeyError:
        raise
    except DeclarationError as error:
        raise DeclarationError(f"{file}: {' '.join(str(error).split())}") from None


def _own_columns(input_: Readable) -> tuple[str, ...]:
    """The columns that dbt would find in it, if the engine adds any."""
    if isinstance(input_, TargetInput):
        return input_.selected
    return input_.table.declared_order if isinstance(input_, Input) and not input_.is_past else ()


def _file_of_options(select: Path) -> Path:
    """The file with a SELECT's options: its YAML, or for a model its own."""
    return select.with_suffix(".yaml") if select.with_suffix(".yaml").exists() else select


def analysed_target(
    sql_path: Path, text: str, file: TargetFile, pipeline: str, inputs: Mapping[str, Readable], name: str
) -> Target:
    """The target of a SELECT in which all names are declared ones."""
    path, tables = _file_of_options(sql_path), described(inputs)
    try:
        with _naming(sql_path):
            keyed = {each: tables[each] for each, input_ in inputs.items() if isinstance(input_, Input)}
            select = analyse(
                with_dependent_columns(text, keyed), file.scope or file.key, tables, confine=not file.across_tenants
            )
    except UnknownKeyError as error:
        raise mistake(path, "scope" if file.scope else "key", str(error)) from None
    if select.columns is None:
        cause = f"the analysis does not understand {select.not_understood}"
        raise mistake(sql_path, "SELECT", f"expected SQL with a name for each column, as in `a + b as total`: {cause}")
    definition = definition_of(select, file, inputs)
    target = Target(name, pipeline, sql_path, file, select, inputs, definition, select.keys, text=text)
    if target.is_published and not target.can_be_published:
        raise mistake(path, "key", "expected the columns that tell its rows apart: a published target needs a key")
    _check_columns(path, target)
    _check_strategy(path, target)
    _check_redshift(path, target)
    return target


def _check_columns(path: Path, target: Target) -> None:
    named = {"key": target.key, "scope": target.declared.scope or ()}
    if target.partition:
        named["partition.column"] = (target.partition.column,)
        if (target.partition.by == "tenant") != (target.partition.column == "tenant_id"):
            raise mistake(path, "partition.column", "expected a date column for `month`, and none for `tenant`")
        if target.partition.by == "tenant" and target.has_shared_rows:
            raise mistake(path, "partition.by", "expected `month` or no partition: its shared rows have no tenant")
    for field, names in named.items():
        if unknown := [name for name in names if name not in target.columns]:
            expected = f"expected columns of the SELECT ({', '.join(target.columns)}); found {unknown[0]}"
            raise mistake(path, field, expected)
    taken = (*target.columns, "source_database", *(_DOCUMENT_COLUMNS if target.collection else ()))
    if target.written_at and (target.written_at in taken or len(target.written_at) > MAX_NAME_BYTES):
        raise mistake(path, "written_at", "expected a short name that no other column has: the engine adds it")


def _check_strategy(path: Path, target: Target) -> None:
    chosen = target.declared.strategy
    if chosen == "append_only" and not all(map(is_history, target.reads)):
        raise mistake(path, "strategy", "expected merge: append_only reads only histories, which never change")
    if chosen and (chosen == "documents") != bool(target.collection):
        raise mistake(path, "collection", "expected a collection with the documents strategy, and with no other")
    if target.collection:
        if target.key != ("id",) or target.partition:
            raise mistake(path, "key", "expected `key: id` and no partition for documents")
        if any(map(is_past, target.reads)):
            raise mistake(target.file, "SELECT", "expected no history or versions: documents show current rows")
        if taken := _DOCUMENT_COLUMNS & set(target.columns):
            raise mistake(target.file, "SELECT", f"expected no column {min(taken)}: the engine adds it")
        for n, field in enumerate(target.collection.fields):
            if field["name"].partition(".")[0] not in (*target.columns, "source_lsn", "") and "embed" not in field:
                expected = f"expected a column of the SELECT ({', '.join(target.columns)}); found {field['name']}"
                raise mistake(path, f"collection.fields.{n}.name", expected)


def _check_redshift(path: Path, target: Target) -> None:
    if not target.redshift:
        return
    if target.collection:
        raise mistake(path, "redshift", "expected either this or `collection`; a second target can read this one")
    for column in unfit_columns([*target.columns, *filter(None, [target.written_at])]):
        expected = f"expected another name for {column}: it is taken in Redshift, where case does not count"
        raise mistake(target.file, "SELECT", expected)
