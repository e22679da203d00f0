"""A dbt project, read from its compiled manifest with no dbt.

Start at `project.py`, which chooses the models and names what they read. `manifest` is the file's form, `incremental`
finds a SELECT that was compiled to give only some rows, `data_tests` makes checks, `seeds` lookup tables, and
`snapshots` SELECTs over versions.
"""
