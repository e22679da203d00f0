"""Pipelines and targets: load them, validate them, and derive what they imply.

Start at `pipeline.py`. `files` has the YAML's models. `tables` and `columns` make source tables of them, `target_files`
and `targets` make targets, and `lookups` reads CSV files. `checks` and `dbt/` give more SELECTs, which take the same
way. `inputs` is all that a SELECT can read, and `needs` what the targets need of each.
"""
