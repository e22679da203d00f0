"""The changed-key set. Staging and routing write it, and curation reads it.

Start at `sets.py`, which has the stored sets and the targets for which each is pending. `changed_keys.py` has the keys
as values, which travel between a run's tasks. `bookmarks.py` lets a search look only at what has changed.
"""
