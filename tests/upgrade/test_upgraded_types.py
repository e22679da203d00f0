"""The json, ranges and addresses that release 1202451 stored as jsonb and as text."""

import pytest

from tests.upgrade.hotel_source import ANSWERS
from tests.upgrade.restoring import succeed


def test_a_select_that_relied_on_jsonb_stops_the_upgrade_with_its_step(hotel):
    refused = hotel.cli("db", "upgrade")

    assert refused.code != 0
    assert "quiet_bookings.sql" in refused.output
    assert "cast it: `answers::jsonb`" in refused.output


@pytest.mark.parametrize("remedy", ["replay", "snapshot"])
def test_json_rows_are_named_until_they_are_read_again(hotel, remedy):
    hotel.take_upgrade_steps()
    hotel.catch_up()
    assert "Rows of bookings that must be read again" in hotel.cli("status").output

    if remedy == "replay":
        hotel.follow("replay --reread")
    else:
        succeed(hotel, "snapshot", "--source", hotel.source.url, "--table", "bookings")

    assert "must be read again" not in hotel.cli("status").output
    assert "booking_answers" not in hotel.wrong_targets()
    assert hotel.redshift.rows("select answers from analytics.booking_answers where id = 1") == [(ANSWERS,)]


def test_ranges_and_addresses_give_the_sources_answer_once_they_are_declared_as_check_says(hotel):
    hotel.take_upgrade_steps()
    hotel.catch_up()
    found = hotel.cli("check", "--source", hotel.source.url).output
    for column, kind in (("nights", "daterange"), ("address", "inet")):
        assert f"Declare `{column}: {kind}`" in found
        hotel.edit("pipelines/shop.yaml", f"{column}: text", f"{column}: {kind}")

    # Its columns held the range in lower and upper case, and are dates now.
    succeed(hotel, "db", "upgrade")
    succeed(hotel, "refresh")

    assert hotel.wrong_targets().isdisjoint({"booking_nights", "first_addresses"})
