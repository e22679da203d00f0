"""Giving a target its edited declaration, with no moment at which its table is empty or half built.

Start at `edit.py`. It builds the target's shadow, while the table goes on following its old SELECT. Its parts:

    swap         the transaction in which the shadow takes over
    replacing    putting the shadow's table in the old one's place, if their columns, keys or partitions differ
    dependents   the views and other objects that must be made again for that
    readers      the transactions that it waits for
    preview      what an edit would change
"""
