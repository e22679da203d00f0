import os
import uuid

import pytest

from kdscdc.db.bound_rows import bind_rows, given
from kdscdc.db.connection import connect
from kdscdc.declarations.pipeline import load_pipelines
from kdscdc.events.types import ColumnType
from kdscdc.local.postgres import running_postgres
from kdscdc.schema.upgrade import upgrade
from kdscdc.settings import Settings, shipped_project
from tests.support.declared_source import DeclaredSource, source_server
from tests.support.events import STORES_CSV
from tests.support.shop import Shop
from tests.support.source import source  # noqa: F401
from tests.support.warehouse import DrivenWarehouse

pytest_plugins = ["tests.support.selection"]

# A developer's own settings must never point a test at their warehouse, queue or Typesense.
for variable in [name for name in os.environ if name.startswith("KDSCDC_") and name != "KDSCDC_TYPESENSE_SERVER"]:
    del os.environ[variable]


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    """A private server. Each pytest-xdist worker gets its own."""
    with running_postgres(tmp_path_factory.mktemp("postgres"), durable=False) as server:
        yield server


def _database(postgres, template=None):
    name = f"test_{uuid.uuid4().hex}"
    yield postgres.create_database(name, template)
    postgres.drop_database(name)


@pytest.fixture
def database_url(postgres):
    """A fresh, empty database."""
    yield from _database(postgres)


@pytest.fixture(scope="session")
def upgraded_template(postgres):
    """The name of a database to copy, with the shipped pipelines' tables."""
    upgrade(url := postgres.create_database("upgraded"), load_pipelines(Settings(project_dir=shipped_project())))
    # A queue that is never read counts from the upgrade, and the template may be half an hour old when it is copied.
    with connect(url) as connection:
        connection.execute("update cdc.queue_polls set declared_at = now() + interval '1 day'")
    return "upgraded"


@pytest.fixture
def warehouse_url(postgres, upgraded_template):
    """A fresh database after `db upgrade`."""
    for url in _database(postgres, upgraded_template):
        with connect(url) as connection:
            connection.execute("update cdc.queue_polls set declared_at = now()")
        yield url


@pytest.fixture
def kds(warehouse_url, tmp_path):
    """The kitchen pipeline, with the stores NEW_YORK and LONDON mapped."""
    warehouse = DrivenWarehouse(warehouse_url, tmp_path)
    with warehouse.connection:
        warehouse.map_stores(STORES_CSV)
        warehouse.ingest()
        yield warehouse


@pytest.fixture(scope="session")
def load(postgres):
    """Casts a decoded value to its declared type, as staging does, and gives PostgreSQL's text of it."""
    with connect(postgres.create_database("values")) as connection:
        yield lambda kind, decoded: connection.execute(
            f"select c0::text from {given('v', [ColumnType.parse(kind)])} as v",
            bind_rows("v", [[decoded]], [ColumnType.parse(kind)]),
        ).fetchone()[0]


@pytest.fixture
def shop(database_url, tmp_path):
    """An empty warehouse, for a project that the test declares."""
    warehouse = Shop(database_url, tmp_path)
    with warehouse.connection:
        yield warehouse


@pytest.fixture(scope="session")
def logical_postgres(tmp_path_factory):
    with source_server(tmp_path_factory.mktemp("logical")) as server:
        yield server


@pytest.fixture
def declared_source(logical_postgres, tmp_path):
    """An empty source database, on a server that can stream."""
    with DeclaredSource(logical_postgres, tmp_path) as declared:
        yield declared
