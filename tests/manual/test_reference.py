"""The reference lists what there is, and nothing else."""

import re
import tomllib
from typing import get_args

import psycopg
import pytest
import yaml
from pydantic import BaseModel, TypeAdapter

from kdscdc.declarations import files
from kdscdc.declarations.redshift import RedshiftFile
from kdscdc.declarations.target_tests import TargetTest
from kdscdc.events.types import ColumnType
from kdscdc.formats.debezium.values.encoding import IntervalMode
from kdscdc.settings import BinaryMode, DecimalMode, Settings, TimeMode, redshift_variable
from kdscdc.staging.store.layout import missing_values_loss
from tests.manual.markdown import DOCS, PAGES, ROOT, names_in, table_rows

REFERENCE = DOCS / "reference"
SECTIONS = {
    files.PipelineFile: ("pipeline-file.md", "Top level"),
    files.Queue: ("pipeline-file.md", "A queue"),
    files.TableFile: ("pipeline-file.md", "A table"),
    files.RouteFile: ("pipeline-file.md", "A route"),
    files.RelationFile: ("pipeline-file.md", "A relation"),
    files.TargetFile: ("target-file.md", "A target"),
    files.PartitionFile: ("target-file.md", "Partitions"),
    files.CollectionFile: ("target-file.md", "Documents"),
    RedshiftFile: ("target-file.md", "Redshift"),
    files.CheckFile: ("target-file.md", "A check"),
    files.DbtFile: ("pipeline-file.md", "A dbt project"),
    files.LookupFile: ("target-file.md", "A lookup table"),
    TargetTest: ("target-file.md", "A test"),
}


def listed_defaults(page, heading):
    """The last cell of each row, by the name in its first."""
    return {names_in(row[0])[0]: row[-1] for row in table_rows(REFERENCE / page, heading)}


def states_default(cell, field):
    """A default is a value in backticks. A field that is empty by default has words there instead."""
    if field.is_required():
        return cell == "Required"
    if value := re.fullmatch(r"`([^`]+)`", cell):
        text = value[1] if isinstance(field.default, str) else yaml.safe_load(value[1])
        return TypeAdapter(field.annotation).validate_python(text) == field.default
    return cell != "Required" and not (isinstance(field.default, str | int | float | tuple) and field.default)


def models_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return {annotation}.union(*(models_in(field.annotation) for field in annotation.model_fields.values()))
    return set().union(*map(models_in, get_args(annotation)))


def test_every_part_of_the_yaml_has_its_section():
    assert set().union(*map(models_in, files.Strict.__subclasses__())) == set(SECTIONS)


@pytest.mark.parametrize("model", SECTIONS, ids=lambda model: model.__name__)
def test_a_section_lists_each_field_with_its_default(model):
    fields = {field.alias or name: field for name, field in model.model_fields.items()}
    listed = listed_defaults(*SECTIONS[model])

    assert set(listed) == set(fields)
    assert [name for name, field in fields.items() if not states_default(listed[name], field)] == []


def test_the_settings_are_listed_with_their_defaults():
    fields = {f"KDSCDC_{name.upper()}": field for name, field in Settings.model_fields.items()}
    listed = listed_defaults("settings.md", "Variables")

    assert set(listed) == set(fields)
    assert [name for name, field in fields.items() if not states_default(listed[name], field)] == []


def test_no_page_names_a_setting_that_does_not_exist():
    named = {name for page in PAGES for name in re.findall(r"KDSCDC_\w+", page.read_text())}
    others = {"KDSCDC_TYPESENSE_SERVER", redshift_variable("finance")}  # The tests' own, and an example.

    assert named == {f"KDSCDC_{name.upper()}" for name in Settings.model_fields} | others


def test_the_modes_and_strategies_are_listed_with_their_values():
    modes = {names_in(row[0])[0]: tuple(names_in(row[2])) for row in table_rows(REFERENCE / "types.md", "The modes")}

    assert modes == {
        "decimal_handling_mode": get_args(DecimalMode),
        "time_precision_mode": get_args(TimeMode),
        "binary_handling_mode": get_args(BinaryMode),
        "interval_handling_mode": get_args(IntervalMode),
    }
    assert set(listed_defaults("target-file.md", "Strategies")) == set(get_args(files.Strategy))


def test_every_listed_type_can_be_declared():
    rows = table_rows(REFERENCE / "types.md", "What to declare")
    cells = (declared + (own if "The same" in declared and " to " not in own else "") for _, own, declared, _ in rows)
    types = {name for cell in cells for name in names_in(cell)} - {"[]"}

    assert {"bigint unsigned", "DATETIME2(n)"} <= types
    for name in types:
        assert ColumnType.parse(name.replace("(p, s)", "(10, 2)").replace("(n)", "(3)"))


def test_the_losses_are_listed():
    source = "".join(file.read_text() for file in (ROOT / "plugins/kdscdc/inspection/health").glob("*.py"))
    kinds = {*re.findall(r'Loss\(\s*f?"([a-z-]+)', source), missing_values_loss("").rstrip(":")}
    rows = table_rows(DOCS / "how-to" / "on-call.md", "Accept a loss")

    assert {names_in(row[0])[0].partition(":")[0] for row in rows} == kinds


def test_the_extras_are_listed():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]

    assert {names_in(row[0])[0] for row in table_rows(DOCS / "how-to" / "run-locally.md", "Extras")} == set(extras)


def test_every_view_is_listed_and_every_table_that_a_page_names_exists(warehouse_url):
    with psycopg.connect(warehouse_url) as warehouse:
        query = "select table_name, table_type from information_schema.tables where table_schema = 'cdc'"
        kinds = dict(warehouse.execute(query).fetchall())
    named = {name for page in PAGES for name in re.findall(r"(?<![\w.-])cdc\.([a-z_]+)\b(?!\()", page.read_text())}

    assert set(listed_defaults("tables.md", "Views")) == {f"cdc.{name}" for name in kinds if kinds[name] == "VIEW"}
    assert named - set(kinds) == set()
