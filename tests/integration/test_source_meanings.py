"""A SELECT gives in the warehouse what it gives at the source: padding, enums, case and collations."""

import itertools

import pytest

from tests.support.shop import INVOICES, LINES, event, invoice, line

ANY_CASE = "text collate icu:und-u-ks-level2 nondeterministic"
MOODS = ["sad", "ok", "happy"]


def declare(shop, kind, select, *options, **fields):
    tables = {"things": {"key": "id", "columns": {"id": "integer", "v": kind}}}
    target = f"select id, {select} from things"
    return shop.declare(tables, {"things": target}, *options, **fields)


def things(*values):
    return [event("things", {"id": number, "v": value}, number) for number, value in enumerate(values, 1)]


def declare_teams(shop, kind):
    tables = {
        "teams": {"key": "slug", "route": {"tenant": "account"}, "columns": {"slug": kind, "account": "integer"}},
        "members": {
            "key": "id",
            "route": {"parent": "teams", "link": "team"},
            "columns": {"id": "integer", "team": kind},
        },
    }
    joined = "select m.id, m.tenant_id, t.slug from members as m join teams as t on t.slug = m.team"
    teams = ("select slug, tenant_id from teams", {"key": "slug"})
    done = shop.declare(tables, {"members": joined, "teams": teams})
    assert done.code == 0, done.output


def team(slug, tick, op="c", account=7):
    return event("teams", {"slug": slug, "account": account}, tick, op, sent=tick + (op == "c"))


def member(number, slug, tick):
    return event("members", {"id": number, "team": slug}, tick)


def test_padding_of_a_char_does_not_count(shop):
    declare(shop, "char(4)", "v, v = 'ab' as same, length(v) as size, v || '|' as joined")

    shop.ingest(*things("ab  "))

    assert shop.rows("select v, same, size, joined from curated.things") == [("ab  ", True, 2, "ab|")]


def test_char_keys_that_were_stored_as_varchar_are_converted_with_their_rows(shop):
    """The first release stored a declared char(n) exactly as it stored a varchar(n)."""
    declare_teams(shop, "varchar(4)")
    shop.ingest(team("ab  ", 1), member(1, "ab  ", 2), member(2, "cd  ", 3))

    declare_teams(shop, "char(4)")
    shop.ingest(team("ab  ", 4, "u", account=8), team("cd  ", 5))

    assert shop.rows("select id, tenant_id, slug::text from curated.members order by 1") == [(1, 8, "ab"), (2, 7, "cd")]
    assert shop.value("select count(*) from cdc.unresolved") == 0
    assert shop.cli("verify").code == 0
    assert "2 landed messages" in shop.cli("erase", "teams", "ab", "--yes").output


def test_descendants_take_the_new_type_of_their_tenant(shop):
    def declare_account(kind):
        return shop.declare(
            {"invoices": INVOICES | {"columns": INVOICES["columns"] | {"account": kind}}, "lines": LINES}
        )

    declare_account("varchar(3)")
    shop.ingest(invoice(1, 1, account="a  "), line(1, 2))

    assert declare_account("char(3)").code == 0
    shop.ingest(line(2, 3))

    assert shop.notes("lines") == [(1, "a  ", "line"), (2, "a  ", "line")]


def test_an_enum_has_the_order_of_its_labels(shop):
    declare(shop, "enum mood", "v, v >= 'ok' as well", enums={"mood": MOODS})

    shop.ingest(*things("happy", "sad", "ok"))

    assert shop.rows("select v, well from curated.things order by v") == [("sad", False), ("ok", True), ("happy", True)]


def test_a_new_label_is_quarantined_until_it_is_declared_at_its_place(shop):
    declare(shop, "enum mood", "v", enums={"mood": MOODS})
    shop.ingest(*things("happy", "fine", "ok"))
    assert "add the label to the pipeline's `enums`" in shop.cli("status").output

    done = declare(
        shop, "enum mood", "v, v = 'fine' as is_fine", enums={"mood": ["sad", "ok", "fine", "happy", "wild"]}
    )
    assert done.code == 0, done.output
    shop.follow("replay --pipeline shop --reason")

    assert shop.column("select v from curated.things order by v") == ["ok", "fine", "happy"]
    assert shop.is_healthy()


def test_a_renamed_label_is_renamed_in_stored_rows_and_what_is_computed_from_them(shop):
    declare(shop, "enum mood", "upper(v::text) as v", enums={"mood": MOODS})
    shop.ingest(*things("ok"))

    declare(shop, "enum mood", "upper(v::text) as v", enums={"mood": ["sad", "fine", "happy"]})

    assert shop.column("select v from curated.things") == ["FINE"]


def test_reordered_labels_are_refused_and_an_enum_of_another_name_takes_the_rows(shop):
    declare(shop, "enum mood", "v > 'ok' as later", enums={"mood": MOODS})
    shop.ingest(*things("sad"))

    assert "Give it another name" in declare(shop, "enum mood", "v > 'ok' as later", enums={"mood": MOODS[::-1]}).output
    assert "no label" in declare(shop, "enum other", "v > 'ok' as later", enums={"other": ["ok"]}).output
    assert declare(shop, "enum other", "v > 'ok' as later", enums={"other": MOODS[::-1]}).code == 0
    assert shop.column("select later from curated.things") == [True]


@pytest.mark.parametrize("kind", ["citext", ANY_CASE])
@pytest.mark.parametrize(("batch_size", "step"), [(100, 1), (100, -1), (1, 1), (1, -1)])
def test_spellings_of_a_case_insensitive_key_are_one_row_with_the_newest_spelling(shop, kind, batch_size, step):
    declare_teams(shop, kind)
    respelled = [team("Night", 4, "d"), team("NIGHT", 4)]
    bodies = [team("Night", 1), member(1, "night", 2), member(2, "nighT", 3), *respelled]

    shop.ingest(*bodies[::step], batch_size=batch_size)

    assert shop.rows("select id, tenant_id, slug from curated.members order by 1") == [(1, 7, "NIGHT"), (2, 7, "NIGHT")]
    assert shop.column("select slug from curated.teams where slug = 'night'") == ["NIGHT"]
    commands = (["status"], ["verify"], ["trace", "NIGHT"], ["erase", "teams", "night", "--yes"])
    assert [shop.cli(*command).code for command in commands] == [0, 0, 0, 0]
    assert shop.rows("table curated.teams") == []
    assert shop.column("select body from cdc.landing where position('\"teams\"' in body) > 0") == []


@pytest.mark.parametrize("batch_size", [1, 100])
def test_a_respelled_key_keeps_its_row_and_large_values_however_its_delete_is_sent(shop, batch_size):
    tables = {"pages": {"key": ["slug", "at"], "columns": {"slug": "citext", "at": "timestamp", "body": "text"}}}
    assert shop.declare(tables, {"pages": ("select slug, at, body from pages", {"key": ["slug", "at"]})}).code == 0
    at, bodies, expected = {"at": 1893589468000001}, [], []
    for n, order in enumerate(itertools.permutations(range(4))):
        old, new, tick = f"page{n:02}", f"PAGE{n:02}", 10 * n + 2
        events = [
            event("pages", at | {"slug": old, "body": "large"}, tick - 1),
            event("pages", at | {"slug": old}, tick, "d"),
            event("pages", at | {"slug": new, "body": "__debezium_unavailable_value"}, tick),
            event("pages", at | {"slug": old}, tick, "d", sent=tick + 5),
        ]
        bodies += [events[each] for each in order]
        expected.append((new, "large"))

    shop.ingest(*bodies, batch_size=batch_size)

    assert shop.rows("select slug::text, body from curated.pages order by 1") == expected
    assert shop.is_healthy()


@pytest.mark.parametrize("kind", ["citext", ANY_CASE])
def test_a_row_that_was_respelled_while_it_waited_leaves_the_unresolved_rows(shop, kind):
    tables = {
        "invoices": INVOICES,
        "lines": LINES | {"columns": {"id": kind, "invoice_id": "integer", "note": "text"}},
    }
    done = shop.declare(tables)
    assert done.code == 0, done.output

    shop.ingest(line("a", 1), line("A", 2, "u"), batch_size=1)
    assert shop.column("select key from cdc.unresolved") == [["A"]]

    shop.ingest(invoice(1, 3))
    assert (shop.notes("lines"), shop.rows("table cdc.unresolved")) == ([("A", 7, "line")], [])


@pytest.mark.parametrize("kind", ["citext", ANY_CASE])
def test_rows_find_their_parent_once_their_link_is_declared_case_insensitive(shop, kind):
    declare_teams(shop, "text")
    shop.ingest(team("Night", 1), member(1, "night", 2))

    declare_teams(shop, kind)

    assert shop.rows("select id, tenant_id from curated.members") == [(1, 7)]


def test_text_is_ordered_by_the_declared_collation(shop):
    declare(shop, "text", "v, v < 'b' as early, upper(v) as loud")
    shop.ingest(*things("Zug", "äpfel"))

    done = declare(shop, "text", "v, v < 'b' as early, upper(v) as loud", collation="icu:de")

    assert done.code == 0, done.output
    rows = shop.rows("select v, early, loud from curated.things order by v")
    assert rows == [("äpfel", True, "ÄPFEL"), ("Zug", False, "ZUG")]


@pytest.mark.parametrize(
    ("kind", "error"),
    [
        ("enum mood", "expected mood among the `enums`"),
        ("integer collate C", "expected `collate` only after"),
        ('text collate a"; drop', "expected a collation like"),
    ],
)
def test_a_wrong_type_names_what_was_expected(shop, kind, error):
    assert error in declare(shop, kind, "v").output
