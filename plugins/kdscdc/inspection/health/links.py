"""Links that cross tenants. A target finds no partner for such a row, where the source's own SELECT finds one."""

from collections.abc import Iterator

from psycopg import errors

from kdscdc.curation.links import Crossing, link_searches, trusted_bookmarks
from kdscdc.curation.writing.set_aside import shown
from kdscdc.db.warehouse import Warehouse
from kdscdc.inspection.health.problem import EXAMPLES, Problem
from kdscdc.inspection.status import Status
from kdscdc.lineage.results import Link


def problems(warehouse: Warehouse, _status: Status) -> Iterator[Problem]:
    searches = link_searches(warehouse)
    bookmarks = trusted_bookmarks(warehouse) if searches else {}
    for search in searches:
        link, targets = search.link, search.targets
        first, last = link[0], link[-1]
        try:
            rows = [_in_words(link, each) for each in search.find(bookmarks.get(search.name), EXAMPLES + 1)]
        except errors.QueryCanceled:
            text = f"The warehouse cancelled the search for rows of {first.table} that lead to another tenant's."
            yield Problem(True, text, f"Raise its statement_timeout: the search joins them to all of {last.table}.")
            continue
        more = " and more" if len(rows) > EXAMPLES else ""
        if rows and len(link) == 1:
            yield Problem(
                True,
                f"A link crosses tenants: several have rows of {first.table} with one {','.join(first.leaving)}. "
                f"Unlike at the source, that group is split by tenant in {', '.join(t.name for t in targets)}: "
                f"{'; '.join(rows[:EXAMPLES])}{more}.",
                "Mend the rows with that value at the source. If it is null, or if the split is meant, say so in the "
                "SELECT: output tenant_id, and group by it too.",
                targets=[target.name for target in targets],
            )
        elif rows:
            yield Problem(
                True,
                f"A link crosses tenants: {first.table}.{','.join(first.leaving)} leads to another tenant's row of "
                f"{last.table}. Unlike at the source, it finds no partner in {', '.join(t.name for t in targets)}: "
                f"{'; '.join(rows[:EXAMPLES])}{more}.",
                "Mend those rows at the source. If they are meant to find none, say so in the SELECT: match the two "
                "tables' tenant_id in that join.",
                targets=[target.name for target in targets],
            )


def _in_words(link: Link, crossing: Crossing) -> str:
    database, key, tenant, other_key, other_tenant = crossing
    if len(link) == 1:
        return f"{','.join(link[0].leaving)} {shown(key)} is used by tenants {tenant} and {other_tenant} in {database}"
    return f"{_row(link[0].table, key, tenant)} to {_row(link[-1].table, other_key, other_tenant)} in {database}"


def _row(table: str, key: list[str | None], tenant: str | None) -> str:
    return f"{table} {shown(key) or 'row'} of " + ("all tenants" if tenant is None else f"tenant {tenant}")
