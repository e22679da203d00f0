"""An application's database that is migrated under a project which `init` wrote for Debezium."""

from contextlib import contextmanager

import yaml

from tests.support.source import SourceDatabase
from tests.support.warehouse import DrivenWarehouse, run_command

TABLES = """
create type mood as enum ('sad', 'ok');
create table accounts (id integer primary key, name text, password_digest text);
create table orders (
    id integer primary key, account_id integer not null references accounts, state text, cents integer, mood mood
);
insert into accounts values (7, 'Ada', 'x'), (8, 'Grace', 'y');
insert into orders values (1, 7, 'open', 100, 'sad'), (2, 8, 'paid', 200, 'ok');
"""
ITEMS = """
create table items (id integer primary key, order_id integer not null references orders, api_token text, name text);
insert into items values (1, 2, 'z', 'Tea');
"""


class MigratedSource:
    def __init__(self, source, project):
        self.source, self.project = source, project
        self.file = project / "include/pipelines/shop.yaml"
        self.lock = self.file.with_suffix(".lock")

    def init(self, *options, env=None):
        arguments = ("init", self.project, "--pipeline", "shop", "--source", self.source.url, "--tenant", "accounts.id")
        done = run_command(*arguments, *options, env=env or {})
        assert done.code == 0, done.output
        return done

    def run(self, statements):
        self.source.connection.execute(statements)

    def cli(self, *arguments, url=None):
        """A command with --source, and no warehouse."""
        return run_command(
            *arguments, "--source", url or self.source.url, env={"KDSCDC_PROJECT_DIR": str(self.project)}
        )

    def pull(self, migration="", *options):
        self.run(migration or "select")
        done = self.cli("pull", *options)
        assert done.code == 0, done.output
        return done.output

    def edit(self, old, new):
        assert old in self.file.read_text()
        self.file.write_text(self.file.read_text().replace(old, new, 1))

    def select(self, name, text):
        (self.project / f"include/sql/shop/{name}.sql").write_text(text)

    def beside(self, name):
        return self.project / "debezium/shop" / name

    @property
    def declared(self):
        return yaml.safe_load(self.file.read_text())

    @property
    def tables(self):
        return self.declared["tables"]

    @contextmanager
    def loaded(self, url):
        """The warehouse, after source.sql and the first `db upgrade --source`."""
        self.run(self.beside("source.sql").read_text())
        warehouse = DrivenWarehouse(url, self.project, "shop", project_dir=self.project)
        with warehouse.connection:
            self.upgrade(warehouse)
            yield warehouse

    def upgrade(self, warehouse, *options):
        """`db upgrade --source` as the source's owner. All must be right after it."""
        done = warehouse.cli("db", "upgrade", "--source", self.source.owner_url, *options)
        assert done.code == 0, done.output
        proved = warehouse.cli("verify", "--source", self.source.url)
        assert proved.code == 0, proved.output
        return done.output


@contextmanager
def migrated_source(server, project, tables=TABLES):
    with SourceDatabase(server) as source:
        source.execute(tables)
        try:
            yield MigratedSource(source, project)
        finally:
            source.execute(
                "select pg_drop_replication_slot(slot_name) from pg_replication_slots where database = %s", source.name
            )
