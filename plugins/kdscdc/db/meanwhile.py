"""Work for this process while PostgreSQL runs its statements."""

import selectors
from collections.abc import Iterator

from kdscdc.db.connection import Connection

Work = Iterator[None]
"""It yields after each small piece, and goes on from there when there is time again."""
_NO_MORE = object()


def work_until_answered(connection: Connection, work: Work) -> None:
    """In a pipeline, with statements queued. It returns when their answer begins to arrive, or the work is done."""
    server = connection.pgconn
    server.send_flush_request()
    if server.flush():
        with selectors.DefaultSelector() as selector:
            selector.register(server.socket, selectors.EVENT_READ | selectors.EVENT_WRITE)
            while server.flush():
                selector.select()
                server.consume_input()
    while server.is_busy() and next(work, _NO_MORE) is not _NO_MORE:
        server.consume_input()
