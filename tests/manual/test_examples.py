"""The examples of the pages work as they are written."""

import re
import shlex
from pathlib import Path

import psycopg
import pytest

from tests.manual.markdown import DOCS, ROOT, blocks
from tests.support.source import SourceDatabase
from tests.support.warehouse import run_command

HOW_TO = DOCS / "how-to"
TABLES = """
create table accounts (id integer primary key);
create table orders (id integer primary key, account_id int not null references accounts, country text, total numeric);
create table items (id integer primary key, order_id integer not null references orders);
insert into accounts values (7), (8);
insert into orders values (1, 7, 'DE', 100), (2, 8, 'US', 100);
insert into items values (1, 1), (2, 1);
"""


class Reader:
    """Someone with a source database, a warehouse and an empty folder."""

    def __init__(self, source_url, warehouse_url):
        self.source_url, self.warehouse_url = source_url, warehouse_url

    def run(self, line):
        arguments = shlex.split(re.sub(r"postgresql:\S+", self.source_url, line))[1:]
        done = run_command(*arguments, env={"KDSCDC_DATABASE_URL": self.warehouse_url})
        assert done.code == 0, f"{line}\n{done.output}"
        return done.output

    def follow(self, page):
        """Saves each block whose introduction names a file, runs each command, and returns what they printed."""
        printed = ""
        for block in blocks(page):
            if block.language == "sh":
                # The tutorial's test runs `kdscdc up`, which does not end.
                lines = (line for line in block.text.splitlines() if re.match("kdscdc (?!up )", line))
                printed += "".join(map(self.run, lines))
            elif file := re.search(r"`(include/\S+)`", block.introduction):
                Path(file[1]).write_text(block.text)
        return printed

    def rows(self, query):
        with psycopg.connect(self.warehouse_url) as warehouse:
            return warehouse.execute(query).fetchall()


@pytest.fixture
def reader(postgres, database_url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with SourceDatabase(postgres) as source:
        source.execute(TABLES)
        yield Reader(source.url, database_url)


def example(page, language):
    return next(block.text for block in blocks(page) if block.language == language)


def test_four_commands_and_a_select_give_a_table_that_is_proved_equal(reader):
    printed = reader.follow(HOW_TO / "connect-your-database.md")

    assert ("Staging equals the source" in printed, "No drift" in printed) == (True, True)
    assert reader.rows("select id, tenant_id, items from curated.order_sizes order by id") == [(1, 7, 2), (2, 8, 0)]


def test_the_readmes_select_is_one_that_these_tests_run():
    tested = [example(HOW_TO / page, "sql") for page in ("add-a-target.md", "connect-your-database.md")]

    assert example(ROOT / "README.md", "sql") in tested


def test_the_added_target_passes_its_test_as_the_page_shows(reader):
    reader.run(example(HOW_TO / "connect-your-database.md", "sh"))
    reader.follow(HOW_TO / "add-a-target.md")

    assert reader.follow(HOW_TO / "test-a-target.md") == example(HOW_TO / "test-a-target.md", "text")


def test_the_lookup_table_is_joined(reader):
    reader.follow(HOW_TO / "connect-your-database.md")
    reader.follow(HOW_TO / "add-a-target.md")

    reader.run("kdscdc db upgrade")

    assert reader.rows("select id, tax from curated.taxes order by id") == [(1, 19), (2, None)]


def test_the_references_pipeline_and_target_are_valid(reader):
    reader.run("kdscdc init . --pipeline shop")
    Path("include/pipelines/shop.yaml").write_text(example(DOCS / "reference" / "pipeline-file.md", "yaml"))
    Path("include/sql/shop/shop_lines.yaml").write_text(example(DOCS / "reference" / "target-file.md", "yaml"))
    Path("include/sql/shop/shop_lines.sql").write_text("select id, tenant_id, business_date from orders")

    assert reader.run("kdscdc check") == "shop: 2 tables and 1 targets are valid.\n"
