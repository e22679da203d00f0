"""A table's versions: each state of each row, with the time in which it held.

A *ledger* keeps every distinct event and read of a table. A table above one with versions has a ledger too, with only
keys and routes. Versions are a function of the ledgers alone, so the order of messages and their doubles cannot matter.

Start at `keeper.py`, which reworks a row from the time of whatever is new. `entries.py` says what a ledger holds and in
which order, and `timelines.py` which versions follow from that. Neither does I/O. `ledger.py` and `store.py` read and
write the two tables, `tables.py` makes them, and `loading.py` is the shortcut for a first load.
"""
