"""A pytest plugin that decides which tests run, on which PostgreSQL, and what a missing program costs."""

import os
import re
from functools import cache
from pathlib import Path

import psycopg
import pytest

from kdscdc.local import postgres_binaries

_SOURCES = {"logical_postgres", "source"}
_OTHER_SERVERS = re.compile(r"support\.(browser|catalog|kafka|pgbouncer|redshift|stack|typesense) |local\.emulator ")
_ON_ONE_VERSION = {
    *("test_reconcile", "test_checks_and_lineage_tasks", "test_cases", "test_captures", "test_recorded_debezium"),
    *("test_column_names", "test_lineage", "test_shared_rows_in_selects"),
}
"""Long files that test DAGs, recorded messages or the analysis. Others run the same SQL on each version."""
_NOT_IN_THE_BUILD = re.compile(
    r'ICU is not supported in this build|unsupported XML feature|collation "\S+-x-icu"|has no collation (icu:|de_DE)'
)


def pytest_configure(config):
    config.addinivalue_line("markers", "postgres: uses a source, or a warehouse and no other server. It is set by rule")
    config.addinivalue_line("markers", "needs(found, advice): needs a program, which is missing unless it was found")
    if folder := os.environ.get("TEST_POSTGRES"):
        if not (Path(folder) / "initdb").exists():
            raise pytest.UsageError(f"TEST_POSTGRES names {folder}, which has no initdb.")
        os.environ["PATH"] = f"{Path(folder).absolute()}{os.pathsep}{os.environ['PATH']}"
        postgres_binaries.PACKAGE_FOLDERS = ()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in (each for each in items if each.path.stem not in _ON_ONE_VERSION):
        fixtures = set(item.fixturenames)
        if fixtures & _SOURCES or ("postgres" in fixtures and not _uses_other_servers(item.path)):
            item.add_marker("postgres")


@cache
def _uses_other_servers(file):
    return file.parent.name in ("acceptance", "redshift") or bool(_OTHER_SERVERS.search(file.read_text()))


def pytest_runtest_setup(item):
    for found, advice in (mark.args for mark in item.iter_markers("needs")):
        if not found:
            missing_program(advice)


@pytest.hookimpl(wrapper=True, specname="pytest_runtest_setup")
def pytest_runtest_setup_on_any_build():
    return (yield from _skipping_what_the_build_lacks())


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    return (yield from _skipping_what_the_build_lacks())


def _skipping_what_the_build_lacks():
    """PyPI's PostgreSQL has neither ICU nor XML. The machine's own server must have both."""
    try:
        return (yield)
    except (psycopg.Error, AssertionError) as error:
        if "TEST_POSTGRES" in os.environ and _NOT_IN_THE_BUILD.search(str(error)):
            pytest.skip("This build of PostgreSQL has no ICU or no XML.")
        raise


def missing_program(advice):
    """Skip the test, or fail it in CI."""
    (pytest.fail if os.environ.get("CI", "").lower() in ("true", "1") else pytest.skip)(advice)
