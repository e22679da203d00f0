"""Reading the source. It is someone's production database, so nothing here changes a row of it.

Start at `connection.py` and `catalog.py`. `drafting/` drafts a pipeline, `pulling/` brings one up to date, `checking/`
checks one, and `scanning/` reads rows. `plans.py` and `publications.py` say how a table is published safely, and
`joining.py` publishes it.
"""
