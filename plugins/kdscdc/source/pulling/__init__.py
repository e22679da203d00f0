"""Bringing a declaration up to date with the source, for `pull`. Start at `pull.py`.

`successors.py` tells a rename from a drop, by what `source/sightings.py` has kept.
"""
