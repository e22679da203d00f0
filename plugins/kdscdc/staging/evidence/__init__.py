"""What is known of whether staging equals the source. Start at `proofs.py`, the results of comparisons.

`watched_tables.py` and `source_findings.py` keep what its catalog showed, and `unread_tables.py` the tables that were
declared since. `full_snapshots.py` notes Debezium's snapshots, and `unconfirmed.py` the rows that they lacked.
"""
