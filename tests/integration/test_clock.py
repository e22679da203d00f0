"""Targets that read the clock, held equal to the source's answer as the clock moves."""

import random
from datetime import UTC, date, datetime, timedelta

import pytest

from kdscdc import flow
from kdscdc.curation.steps import choice
from kdscdc.db.runs import Run
from tests.support.clock_shop import TABLES, ClockShop
from tests.support.small_steps import small_steps

MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)
NOON = datetime(2030, 1, 15, 12, tzinfo=UTC)
RECENT = "select id from invoices where made > now() - interval '30 days'"
AGES = "select id, now() - made as waited from invoices"
LATE = "select id, current_date - due as days from invoices"
OF_LINES = "from invoices as i join lines as l on l.invoice_id = i.id"
COMPARING = [
    RECENT,
    "select id, due < current_date as overdue from invoices",
    "select id from invoices where made between current_timestamp - interval '1 month' and pg_catalog.now()",
    "select id from invoices where paid >= now() - '1 day'::interval",
    "select id from invoices where paid < now() at time zone 'utc' - interval '90 minutes'",
    "select id from invoices where paid < localtimestamp",
    "select id from invoices where made + interval '1 month' < now()",
    "select id from invoices where paid + interval '1 day' <= statement_timestamp()",
    "select id from invoices where (paid at time zone 'utc') at time zone 'Asia/Kolkata' > localtimestamp",
    "select id from invoices where made::date = ('now'::text)::date",
    "select id from invoices where made::date > now() - interval '2 days'",
    "select id from invoices where date_trunc('month', made) >= now() - interval '1 month'",
    "select id from invoices where made >= date_trunc('month', now()) - interval '1 month'",
    "select id from invoices where now() - made > interval '1 mon 2 hours'",
    "select id from invoices where (paid - now()) between '-1 day' and '3 hours'",
    "select id from invoices where coalesce(paid, 'infinity'::timestamp) > now()",
    "select account, count(*) filter (where made > now() - interval '7 days') as week from invoices group by 1",
    "select account, due, count(*) as n from invoices group by 1, 2 having max(made) < now()",
    f"select i.account, i.due, sum(amount) as owed {OF_LINES} group by 1, 2 having i.due < current_date",
    f"select i.account, made < now() as is_past, sum(amount) as total {OF_LINES} group by 1, made < now()",
    "select l.id, o.id as offer from lines l left join offers o on o.id = offer_id and now() between starts and ends",
    "with last as (select account, max(made) as at from invoices group by 1) select account from last where at < now()",
    "select id from invoices i where exists (select from offers o where o.id = i.id and o.ends > now())",
]
BY_THE_DAY = [
    LATE,
    "select id, age(due), current_date as today from invoices",
    "select account, to_char(now(), 'YYYY-MM') as month, count(*) as n from invoices group by 1",
    "select id from invoices where extract(month from made) = extract(month from now())",
    "select d::date as day from generate_series(current_date - 2, current_date, '1 day') as d",
    "select account, current_date - max(due) as days from invoices group by 1",
]
ZONED = {
    "days": "select account, made::date as day, count(*) as n, now()::date as today from invoices group by 1, 2",
    "monthly": (
        "select id, made, made at time zone current_setting('timezone') as local, made < now() as past from invoices",
        {"partition": {"by": "month", "column": "made"}},
    ),
}


@pytest.fixture
def open_shop(database_url, tmp_path, monkeypatch):
    def opened(targets, now=NOON, zone="UTC"):
        shop = ClockShop(database_url, tmp_path, monkeypatch, now, zone)
        shop.start(targets)
        return shop

    return opened


def invoice(number, made, **values):
    return {"id": number, "account": 1 + number % 2, "made": made} | values


def rows_around(moment, chance, numbers):
    """Rows whose times lie about where each of the SELECTs draws its line at this moment."""

    def near():
        shift = chance.choice((0, 0, 0, 1, -1, -2, -7, -28, -29, -30, -31)) * DAY
        return moment + shift + chance.choice((0, 0, 1, -1, -4, -5, 5.5)) * HOUR + chance.randint(-90, 90) * MINUTE

    def naive():
        return chance.choice((None, *[near().replace(tzinfo=None)] * 5))

    return {
        "invoices": [invoice(number, near(), due=near().date(), paid=naive()) for number in numbers],
        "lines": [{"id": n, "invoice_id": n, "offer_id": n % 5, "amount": chance.randint(1, 9)} for n in numbers],
        "offers": [{"id": chance.randrange(5), "starts": near(), "ends": near()}],
    }


@pytest.mark.parametrize(("zone", "large_group"), [("America/New_York", 10**9), ("Europe/Berlin", 0)])
def test_targets_equal_the_source_across_days_months_and_daylight_saving(open_shop, monkeypatch, zone, large_group):
    monkeypatch.setattr(choice, "LARGE_GROUP_ROWS", large_group)
    changes = {
        "America/New_York": ("2030-03-01T05", "2030-03-10T07", "2030-03-31T04", "2030-11-03T06"),
        "Europe/Berlin": ("2030-02-28T23", "2030-03-31T01", "2030-04-30T01", "2030-10-27T01"),
    }
    moments = [datetime.fromisoformat(f"{each}:00Z") for each in changes[zone]]
    selects = {f"t{number}": each for number, each in enumerate([*COMPARING, *BY_THE_DAY])} | ZONED
    shop, chance = open_shop(selects, moments[0] - DAY, zone), random.Random(zone)

    for number, moment in enumerate(moments):
        shop.run(moment - 61 * MINUTE, **rows_around(moment, chance, range(number * 100, number * 100 + 150)))
        for minutes in (-1, 0, 31, 29, 24 * 60):
            shop.run(moment + minutes * MINUTE)
            assert (shop.now, [selects[name] for name in shop.differing()]) == (shop.now, [])

    assert bool(shop.column("select target from cdc.steps where build is not null")) == (not large_group)
    assert shop.cli("verify").code == 0
    assert shop.is_healthy()


def test_comparisons_recompute_no_whole_target(shop):
    shop.write(TABLES, {f"t{number}": (each, {"key": None}) for number, each in enumerate(COMPARING)})

    targets = shop.pipeline.targets.values()

    assert len(targets) == len(COMPARING)
    assert [each.select.text for each in targets if any(r.compared is None for r in each.select.clock)] == []


@pytest.mark.parametrize("condition", ["made > now() - interval '30 days'", "made + interval '30 days' > now()"])
def test_idle_step_reads_only_the_rows_that_it_passes(open_shop, condition):
    shop = open_shop({"recent": f"select id from invoices where {condition}"})
    shop.run(invoices=[invoice(number, NOON - 31 * DAY + number * MINUTE) for number in range(3000)])
    reads = "select sum(pg_stat_get_tuples_returned(oid)) from pg_class where relnamespace = 'staging'::regnamespace"
    shop.execute("select pg_stat_force_next_flush()")
    before = shop.value(reads)

    [counts] = shop.run(NOON + 3 * MINUTE)

    shop.execute("select pg_stat_force_next_flush()")
    assert counts["recent"].deleted == 3
    assert shop.value(reads) - before < 40


def test_new_row_is_never_in_the_future_and_an_idle_clock_waits_for_the_minute(open_shop):
    shop = open_shop({"past": "select id from invoices where made <= now()"})

    assert shop.run(NOON + timedelta(seconds=20)) == []
    shop.run(NOON + timedelta(seconds=30), invoices=[invoice(1, NOON + timedelta(seconds=29))])

    assert shop.column("select id from curated.past") == [1]


def test_bare_now_steps_by_the_hour_or_as_its_target_says_and_a_date_at_its_midnight(open_shop):
    india = "select id, (now() at time zone 'Asia/Kolkata')::date - due as days from invoices"
    targets = {"ages": AGES, "often": (AGES, {"clock_step": "10 minutes"}), "late": LATE, "india": india}
    shop = open_shop(targets | {"daily": (RECENT, {"clock_step": "1 day"})})
    shop.run(invoices=[invoice(1, NOON, due=date(2030, 1, 1))])

    def written(at):
        return {name for counts in shop.run(at) for name, each in counts.items() if each.written}

    assert written(NOON + 9 * MINUTE) == set()
    assert written(NOON + 10 * MINUTE) == {"often"}
    assert written(NOON + 6 * HOUR + 25 * MINUTE) == {"ages", "often"}
    assert written(NOON + 6 * HOUR + 31 * MINUTE) == {"india", "often"}
    assert (shop.as_of("daily"), shop.differing(as_of_steps=True)) == (NOON, [])
    assert written(NOON + 12 * HOUR) == {"ages", "often", "late"}
    assert shop.as_of("daily") == shop.now


def test_verify_compares_as_of_the_step_and_a_late_step_is_unhealthy(open_shop):
    shop = open_shop({"recent": RECENT, "daily": (RECENT, {"clock_step": "1 day"})})
    shop.run(invoices=[invoice(1, NOON - 30 * DAY + HOUR)])

    shop.now += 3 * HOUR

    assert shop.differing() == ["recent", "daily"]
    assert "extra" not in shop.cli("verify").output
    status = shop.cli("status")
    assert status.code == 1
    assert "clock is late for recent, whose rows are as of up to 3 h ago" in " ".join(status.output.split())
    shop.follow("reevaluate")
    assert (shop.differing(), shop.is_healthy()) == (["daily"], True)


def test_rows_that_a_step_has_yet_to_reach_are_no_drift(open_shop):
    shop = open_shop({"recent": RECENT, "late": LATE})
    shop.run(invoices=[invoice(1, NOON - 30 * DAY + HOUR, due=date(2030, 1, 1))])
    shop.now += DAY

    shop.stage()

    assert shop.differing(as_of_steps=True) == ["recent", "late"]
    assert shop.cli("verify").code == 0


def test_step_that_recomputes_a_large_target_goes_in_parts(open_shop):
    shop = open_shop({"late": LATE})
    shop.run(invoices=[invoice(number, NOON, due=date(2030, 1, 1)) for number in range(30)])

    with small_steps(10):
        runs = shop.run(NOON + DAY)

    assert max(counts["late"].updated for counts in runs) == 10
    assert shop.differing() == []


def test_step_reaches_readers_through_targets_and_lookup_tables(open_shop, tmp_path):
    (tmp_path / "shop/include/sql/shop").mkdir(parents=True)
    (tmp_path / "shop/include/sql/shop/rates.csv").write_text("since,rate\n2030-01-01,1\n2030-01-16,2\n")
    rate = "select id, made, (select max(rate) from rates where since <= current_date) as rate from invoices"
    shop = open_shop({"rated": rate, "past": "select id, rate from rated where made < now()"})
    shop.run(invoices=[invoice(1, NOON - HOUR), invoice(2, NOON + HOUR)])

    shop.run(NOON + 2 * HOUR)
    assert shop.rows("select id, rate from curated.past order by 1") == [(1, 1), (2, 1)]
    shop.run(NOON + DAY)
    assert shop.rows("select id, rate from curated.past order by 1") == [(1, 2), (2, 2)]


def test_reading_that_fails_sets_its_target_aside_until_it_works_and_stops_no_other(open_shop):
    failing = "select id from invoices where due < make_date(2030, extract(month from now())::int, 30)"
    shop = open_shop({"failing": failing, "late": LATE})
    shop.run(invoices=[invoice(1, NOON, due=date(2030, 1, 31))])

    shop.run(NOON + 31 * DAY)
    assert shop.column("select days from curated.late") == [15]
    assert "Target failing has set aside" in shop.cli("status").output
    shop.run(NOON + 60 * DAY)

    assert (shop.differing(), shop.is_healthy()) == ([], True)


def test_busy_target_keeps_its_clock_and_holds_up_no_run(open_shop):
    shop = open_shop({"recent": RECENT, "late": LATE})
    shop.source.execute("select pg_advisory_lock(hashtextextended('kdscdc target recent', 0))")
    shop.now += DAY

    flow.resolve_tenants(shop.warehouse, Run(), wait=5)

    assert (shop.as_of("recent"), shop.as_of("late")) == (NOON, shop.now)
    assert flow.has_pending_work(shop.warehouse)


def test_new_time_zone_rebuilds_the_targets_and_every_command_runs_in_it(open_shop):
    shop = open_shop({"days": "select id, made::date as day from invoices"})
    shop.run(invoices=[invoice(1, NOON + 11 * HOUR)])
    shop.zone = "asia/tokyo"

    shop.start({"days": "select id, made::date as day from invoices"})

    assert shop.column("select day from curated.days") == [date(2030, 1, 16)]
    shop.execute("delete from curated.days")
    assert "1 missing" in shop.cli("verify").output
    assert "days: missing" in " ".join(shop.cli("trace", "1").output.split())
    assert shop.cli("refresh").code == 0
    assert shop.column("select day from curated.days") == [date(2030, 1, 16)]


def test_explain_says_how_the_clock_is_read_and_a_fixture_sets_it(open_shop, tmp_path):
    shop = open_shop({"recent": RECENT, "late": LATE}, zone="Asia/Tokyo")
    test = "{now: 2030-01-02 16:00Z, given: {invoices: [{id: 1, due: 2030-01-01}]}, expect: [{days: 2}]}"
    (tmp_path / "shop/include/sql/shop/late.tests.yaml").write_text(f"counts local days: {test}")

    explained = shop.cli("explain", "recent").output

    assert "It reads the clock, in Asia/Tokyo" in explained
    assert "When now() - interval '30 days' has a new value:\n--   The rows of invoices whose made lies" in explained
    assert "When current_date has a new value:\n--   The whole target" in shop.cli("explain", "late").output
    assert "1 passed, 0 failed" in shop.cli("test").output


@pytest.mark.parametrize(
    ("fields", "declared", "expected"),
    [
        ({"timezone": "UTC+2"}, {}, "timezone: expected a time zone's name"),
        ({"timezone": "../Paris"}, {}, "timezone: expected a time zone's name"),
        ({}, {"clock_step": "1 month"}, "clock_step: expected a length of time"),
        ({}, {"clock_step": 0}, "clock_step: expected a length of time"),
    ],
)
def test_unknown_zone_or_step_is_a_mistake(shop, fields, declared, expected):
    shop.write(TABLES, {"recent": (RECENT, declared)}, **fields)

    assert expected in shop.cli("check").output
