import uuid

import pytest

from kdscdc.local.postgres import running_postgres


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    """A private server. Each pytest-xdist worker gets its own."""
    with running_postgres(tmp_path_factory.mktemp("postgres"), durable=False) as server:
        yield server


@pytest.fixture
def database_url(postgres):
    """A fresh, empty database."""
    name = f"test_{uuid.uuid4().hex}"
    yield postgres.create_database(name)
    postgres.drop_database(name)
