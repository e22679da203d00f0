import re
import shlex

import pytest

from tests.support.events import START, guid, order

HOUR = 3_600_000_000


def statuses(kds):
    return dict(kds.rows("select order_guid, status from curated.kitchen_orders"))


BEFORE = [order("a", 9000, at=START), order("b", 9001, at=START + 1)]
AFTER = [order("a", 100, "u", at=START + HOUR, status="completed"), order("c", 101, at=START + HOUR + 1)]


@pytest.mark.parametrize(
    "batches", [[BEFORE, AFTER], [BEFORE + AFTER], [AFTER, BEFORE]], ids=["in order", "one batch", "reversed"]
)
def test_restart_is_unhealthy_until_the_command_that_status_names(kds, batches):
    for batch in batches:
        kds.ingest(*batch)
    status = kds.cli("status")
    assert status.code == 1
    assert statuses(kds)[guid("a")] == "open"

    [command] = re.findall(r"`kdscdc (sources new-epoch [^`]+)`", status.output)
    assert kds.cli(*shlex.split(command)).code == 0

    assert statuses(kds) == {guid("a"): "completed", guid("b"): "open", guid("c"): "open"}
    kds.ingest(*BEFORE, *AFTER, order("b", 102, "d", at=START + HOUR + 2))
    assert statuses(kds) == {guid("a"): "completed", guid("c"): "open"}
    assert kds.value("select count(*) from curated.kitchen_order_history") == 4
    assert kds.cli("status").code == 0
    assert kds.cli("verify").code == 0


def test_restart_is_noticed_from_rows_that_are_all_new(kds):
    kds.ingest(*BEFORE, AFTER[1], batch_size=1)

    assert kds.cli("status").code == 1


def test_restart_within_a_second_is_noticed_when_it_would_drop_an_event(kds):
    kds.ingest(*BEFORE, order("a", 100, "u", at=START + 1000), batch_size=1)

    assert kds.cli("status").code == 1


def test_epoch_that_starts_too_late_stays_unhealthy_until_corrected(kds):
    kds.ingest(*BEFORE, *AFTER)

    late = kds.cli("sources", "new-epoch", "kds", "--since", "2030-03-17T18:46:40.000001Z")
    assert late.code == 1
    assert kds.cli("status").code == 1

    assert kds.cli("sources", "new-epoch", "kds", "--since", "2030-03-17 18:00").code == 0
    assert statuses(kds)[guid("a")] == "completed"
    assert kds.cli("status").code == 0


def test_late_events_snapshots_and_racing_commits_raise_no_alarm(kds):
    unanchored = {"lsn": 5, "sequence": '[null,"5"]'}

    kds.ingest(
        *BEFORE,
        order("late", 10, at=START - HOUR),
        order("racer", 8999, at=START + 1000),
        order("read", 20, "r", at=START + HOUR),
        order("straddler", None, "u", at=START + HOUR, source=unanchored),
        batch_size=1,
    )

    assert kds.cli("status").code == 0


def test_false_alarm_can_be_dismissed(kds):
    kds.ingest(*BEFORE, AFTER[1])

    assert kds.cli("sources", "dismiss", "kds").code == 0

    assert kds.cli("status").code == 0
    assert "kds" in kds.cli("sources", "list").output


@pytest.mark.parametrize("since", ["2030-03-17T19:30Z", "2031-01-01"])
def test_epoch_that_starts_after_the_new_logs_events_leaves_the_alarm(kds, since):
    kds.ingest(*BEFORE, *AFTER, order("d", 102, at=START + 2 * HOUR), batch_size=1)

    assert kds.cli("sources", "new-epoch", "kds", "--since", since).code == 1
    assert kds.cli("status").code == 1


def test_epoch_in_the_future_does_not_hide_a_restart_before_it(kds):
    kds.ingest(*BEFORE)
    kds.cli("sources", "new-epoch", "kds", "--since", "2031-01-01")

    kds.ingest(*AFTER)

    assert kds.cli("status").code == 1


@pytest.mark.parametrize(("key", "file", "seconds", "code"), [("b", 1, 9, 1), ("a", 900, 90, 1), ("b", 899, 90, 0)])
def test_mysql_restart_is_told_from_a_long_transaction(kds, key, file, seconds, code):
    kds.ingest(order("a", None, at=START, source={"file": "binlog.900", "pos": 5000}))

    kds.ingest(order(key, None, "u", at=START + seconds * 10**6, source={"file": f"binlog.{file}", "pos": 4}))

    assert kds.cli("status").code == code
