"""From changed keys to targets: find each target's scope, recompute it, and write the rows that differ.

Start at `curate.py`, which applies a target's pending sets. Its parts:

    store        the curated tables, kept fitted to their SELECTs
    vetting      whether a SELECT may be written at all
    scopes       from changed keys to the values to recompute
    clock        the steps of the clock, as changed keys
    statements   the SQL of one target
    writing      recomputing, writing what differs, and setting aside what fails
    steps        keeping a target with large groups by stored terms and totals
    editing      building an edited target beside its table, and swapping the two
    refreshing   comparing a whole target with its SELECT, and repairing or building it

`repairing.py` tells repairs from changes, and `replaying.py` makes those of a replay. `links.py` searches for rows
that point into another tenant.
"""
