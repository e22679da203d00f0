"""This process works for as long as PostgreSQL does."""

import itertools

from kdscdc.db.connection import connect
from kdscdc.db.meanwhile import work_until_answered

PIECES = 50


def test_work_goes_on_while_a_statement_waits_and_stops_when_it_is_answered(kds):
    done = itertools.count()
    with connect(kds.url) as holder:
        holder.execute("select pg_advisory_lock(1)")

        def endless_work():
            while True:
                if next(done) == PIECES:
                    holder.execute("select pg_advisory_unlock(1)")
                yield

        with kds.connection.pipeline():
            # More than a socket takes at once.
            sent = kds.connection.execute("select length(%s), pg_advisory_lock(1)", (bytes(20_000_000),))
            work_until_answered(kds.connection, endless_work())

    assert next(done) > PIECES
    assert sent.fetchone()[0] == 20_000_000
