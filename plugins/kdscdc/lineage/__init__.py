"""What a SELECT reads, which of its rows a change can affect, and whether it keeps tenants apart. No I/O.

Start at `analysis.analyse`. It takes `tables.KnownTable`s and gives a `results.Lineage`, in these steps:

    parsing            parse the text, with operators as PostgreSQL reads them
    resolving          resolve every name as PostgreSQL would, into blocks and terms
    confining          add the tenant, and hold joins on keys inside it
    rewriting          add what makes the same rows always give the same result
    clock              how it reads the clock, and which rows a step of that can change
    keys               which columns tell its rows apart
    graph              which values limit which others
    tenancy, mixings   whether one tenant's rows can shape another's
    scoping            each read's scope and path, and the SQL that gives one scope's rows

`parsing/skim.py` stands in for all of these when the text is not understood. `indexing` says which index serves a type.
"""
