"""The kitchen's workload, written to a real source and read through a replication slot.

Start at `measures.py`. `kitchen_source.py` is the source, which the chaos run uses too.
"""
