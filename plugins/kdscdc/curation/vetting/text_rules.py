"""Where a SELECT sorts text, or folds its case, by other rules than the source does.

A declared column has its own collation, for which the warehouse may have only a stand-in. All other text, such as a
value from JSON, has the warehouse's locale. So has the case of a citext, whatever its collation is.
"""

from collections.abc import Iterator

from kdscdc.curation.vetting.parse_tree import Node, users_part
from kdscdc.db.connection import Connection
from kdscdc.db.locales import is_stood_in_for
from kdscdc.db.statements import Statements
from kdscdc.db.warehouse import Warehouse

_DEFAULT = "100"
"""The oid of the collation that stands for the database's locale."""
_ORDERING = ["<", "<=", ">", ">=", "min", "max"]
_FOLDING = ["lower", "upper", "initcap", "casefold", "~~*", "!~~*", "~*", "!~*"]
_sql = Statements(__file__)


class TextRules:
    """The ways in which the warehouse treats a pipeline's text otherwise than its source."""

    def __init__(self, warehouse: Warehouse) -> None:
        connection, pipeline = warehouse.connection, warehouse.pipeline
        self._connection, self._source = connection, pipeline.file.collation
        declared = {each.collation for table in pipeline.tables.values() for each in table.columns.values()}
        self._stood_in = {
            oid: collation
            for collation in filter(None, declared)
            if is_stood_in_for(connection, collation)
            for (oid,) in connection.execute("select to_regcollation(%s)::oid::text", (collation.in_sql,))
        }
        self._sorts_otherwise = self._folds_otherwise = False
        if self._source and self._source in declared:
            [(self._sorts_otherwise, self._folds_otherwise)] = connection.execute(
                _sql("differs", source=self._source), {}
            )

    @property
    def differ(self) -> bool:
        return bool(self._stood_in) or self._sorts_otherwise or self._folds_otherwise

    def differences(self, tree: Node) -> Iterator[str]:
        """What a SELECT does by such rules, each as the end of a sentence about its file, with the remedy."""
        nodes = list(_nodes_that_count(users_part(tree)))
        ordered = {*_sorting_collations(nodes), *self._collations_of_calls(nodes, _ORDERING)}
        for oid in ordered & self._stood_in.keys():
            yield (
                f"depends on the order of text in {self._stood_in[oid]}, a locale that the warehouse's machine lacks. "
                "Install it there, restart PostgreSQL and run `kdscdc db upgrade`. "
                'If another order will do, write `collate "C"` after the value.'
            )
        if not (source := self._source):
            return
        warehouse = f"Or use a warehouse whose locale is {source}."
        folds = self._folds_otherwise and _DEFAULT in self._collations_of_calls(nodes, _FOLDING)
        if folds or (self._sorts_otherwise and _DEFAULT in ordered):
            yield (
                "depends on the order or the case of text that comes from no text column, and so has the warehouse's "
                f"locale. Write `collate {source.in_sql}` after the value. {warehouse}"
            )
        if self._folds_otherwise and _compares_citext(self._connection, nodes):
            yield (
                "compares a citext, whose case the warehouse's locale folds otherwise than the source's. "
                f"Write `lower(VALUE::text)` for each side. {warehouse}"
            )

    def _collations_of_calls(self, nodes: list[Node], names: list[str]) -> set[str]:
        called = {oid for (oid,) in self._connection.execute(_sql("named"), {"names": names})}
        return {node["inputcollid"] for node in nodes if not called.isdisjoint(_callees(node))}


def _nodes_that_count(query: Node) -> Iterator[Node]:
    """The nodes of a SELECT, without a last ORDER BY that picks no rows. A table keeps no order."""
    picks = _is_limited(query) or query["hasDistinctOn"] == "true"
    return Node(query.kind, query.fields | ({} if picks else {"sortClause": None})).walk()


def _is_limited(query: Node) -> bool:
    return bool(query["limitCount"] or query["limitOffset"])


def _sorting_collations(nodes: list[Node]) -> Iterator[str]:
    """The collations by which rows are sorted, and by which `greatest`, `least` and rows compare."""
    for node in nodes:
        if node.kind == "MINMAXEXPR":
            yield node["inputcollid"]
        yield from node["inputcollids"] or ()
        windows = [clause for window in node["windowClause"] or () for clause in window["orderClause"] or ()]
        places = _places(node["sortClause"]) - (set() if _is_limited(node) else _places(node["distinctClause"]))
        if places := places | _places(node["aggorder"]) | _places(windows):
            for entry in node["targetList"] or node["args"]:
                yield from _collations_of(entry["expr"]) if entry["ressortgroupref"] in places else ()


def _places(clauses: list[Node] | None) -> set[str]:
    return {clause["tleSortGroupRef"] for clause in clauses or ()}


def _collations_of(value: Node) -> list[str]:
    """An expression's collation. A row has those of its parts, and a subquery that of its output."""
    if value.kind == "SUBLINK":
        return _collations_of(value["subselect"]["targetList"][0]["expr"])
    if value.kind == "ROWEXPR":
        return [each for part in value["args"] or () for each in _collations_of(part)]
    return [
        oid for field, oid in value.fields.items() if field.endswith(("collid", "collOid")) and "input" not in field
    ]


def _callees(node: Node) -> list[str]:
    return [node[field] for field in ("opno", "eqop", "funcid", "aggfnoid", "winfnoid") if node[field]]


def _compares_citext(connection: Connection, nodes: list[Node]) -> bool:
    called = [oid for node in nodes for oid in _callees(node)]
    return bool(connection.execute(_sql("of_citext"), {"called": called}).rowcount)
