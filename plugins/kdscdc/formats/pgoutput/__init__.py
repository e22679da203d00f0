"""PostgreSQL's own log, as its plugin pgoutput sends it in version 1 of its protocol.

Start at `messages.py`, which says what a landed message holds. `stream.py` makes such messages of what the server
sends, and `reader.py` makes events of them, with the values that `values.py` reads.
"""
