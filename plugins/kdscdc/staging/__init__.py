"""From landed messages to typed rows: one for each row at the source, changed only by a newer event.

Start at `stage.py`, the entrance. `messages.py` and `read_rows.py` bring it events, and `apply.py` stages one table's,
or `bags.py` if that has no key.
`rules/` decides which event wins, `store/` has the tables, `versions/` each row's states over time, `records/` what
became of each message, and `evidence/` what shows whether staging equals the source. `unstorable.py`, `sweeping.py` and
`erasing.py` handle the rarer work.
"""
