"""The benchmark's peer: dlt merges the events, and dbt incremental models build the six targets.

`worker/` and `dbt/` run in a virtual environment of their own; `process.py` drives them from this one.
"""

from .process import Peer, running_peer

__all__ = ["Peer", "running_peer"]
