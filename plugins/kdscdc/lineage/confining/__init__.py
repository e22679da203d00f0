"""Edits that keep a SELECT which was written for the source inside each tenant. Start at `confine.py`.

    matches        the joins of a column to a whole key, which are taken to stay inside the tenant
    owners         which sources give a joined row its tenant, where some have shared rows
    signs          which of a source's columns show that a row, or a group, has one tenant
    tenant_column  makes a SELECT or a subquery give its rows' tenant
    links          what finds the rows in which such a join does cross tenants

These only decide what may be added. Whether the result keeps tenants apart is for `tenancy.py` to prove.
"""
