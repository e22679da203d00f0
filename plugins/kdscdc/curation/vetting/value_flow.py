"""Where the values of some input columns go in a SELECT, and what is done to them, by PostgreSQL's parse tree.

Each such column has a mark. An expression has the marks of its parts, except those that its own operation ends.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import psycopg

from kdscdc.curation.vetting.parse_tree import Node, users_part
from kdscdc.db.connection import Connection

EQUALITY, ORDER = "compares or groups", "sorts or compares"
TEXT, JSON = "makes text of", "makes JSON of"
EXPLICIT_CAST, SUBSCRIPT = "casts", "subscripts"
FINE_EXTRACT = "extracts minutes or seconds from"
_NULL_TEST = "tests"
_USES = {
    **dict.fromkeys(("=", "<>", "array_position", "array_remove", "&&", "@>", "<@"), EQUALITY),
    **dict.fromkeys(("<", "<=", ">", ">=", "min", "max"), ORDER),
    **dict.fromkeys(("anytextcat", "textanycat", "array_to_string", "concat", "concat_ws", "format"), TEXT),
    **dict.fromkeys(("quote_literal", "quote_nullable"), TEXT),
    **dict.fromkeys(("array_to_json", "row_to_json", "to_json", "to_jsonb"), JSON),
    **{f"{b}_{each}": JSON for b in ("json", "jsonb") for each in ("agg", "build_array", "build_object", "object_agg")},
    "date_part": "extract",
    "datetimetz_pl": "timestamptz",
    "timetzdate_pl": "timestamptz",
}
"""For the functions and operators that have the same kind of effect as others. An operator's function comes first."""
_USES_BY_NODE = {
    "COERCEVIAIO": TEXT,
    "JSONCONSTRUCTOREXPR": JSON,
    "MINMAXEXPR": ORDER,
    "NULLTEST": _NULL_TEST,
    "ROWCOMPAREEXPR": ORDER,
    "XMLEXPR": TEXT,
}
_CLAUSES = {"aggdistinct": EQUALITY, "distinctClause": EQUALITY, "groupClause": EQUALITY, "partitionClause": EQUALITY}
_CLAUSES |= {"aggorder": ORDER, "orderClause": ORDER, "sortClause": ORDER}
_RESULT_TYPES = ("aggtype", "funcresulttype", "minmaxtype", "opresulttype", "refrestype", "resulttype", "wintype")
_FINE_FIELDS = (b"epoch", b"minute", b"minutes", b"second", b"seconds")
_EXPLICIT, _SUBLINK_PARAMETER, _VALUE_SUBLINKS, _FIRST_OWN_OID = "1", "2", ("4", "6"), 16384
_XMLSERIALIZE = "6"

Mark = TypeVar("Mark", bound=Hashable)


@dataclass(frozen=True)
class Use:
    """An operation on a marked value."""

    name: str
    """A function's, an operator's, or one of the constants above."""
    result_type: int | None = None

    def __str__(self) -> str:
        """The start of a sentence, before the column."""
        is_a_phrase = self.name in (EQUALITY, EXPLICIT_CAST, FINE_EXTRACT, JSON, ORDER, SUBSCRIPT, TEXT)
        return self.name if is_a_phrase else f"applies `{self.name}` to"

    def may_give(self, kind: str) -> bool:
        """Whether its result can be of a built-in type, or hold values of it."""
        if not self.result_type:
            return False
        types = [psycopg.postgres.types[each] for each in (kind, "record")]
        return self.result_type >= _FIRST_OWN_OID or any(self.result_type in (t.oid, t.array_oid) for t in types)


class ValueFlow(Generic[Mark]):
    """The uses of marked values in one SELECT, and the marks of its outputs.

    `inputs` has the marks of each column of each step before the user's text. `survives` says if a use keeps one.
    """

    def __init__(
        self,
        connection: Connection,
        tree: Node,
        inputs: Sequence[list[frozenset[Mark]]],
        survives: Callable[[Mark, Use], bool],
    ) -> None:
        self.uses: set[tuple[Use, Mark]] = set()
        self._survives, self._names, self._last = survives, _names(connection, tree), users_part(tree)
        self._inputs = {step["ctequery"]: marks for step, marks in zip(tree["cteList"], inputs, strict=False)}
        self._columns: dict[Node, list[frozenset[Mark]]] = dict(self._inputs)
        self._sublinks: list[list[frozenset[Mark]]] = []
        # A query that reads itself, or a later one, has that one's marks from the pass before.
        before = None
        while before != self._columns:
            before = dict(self._columns)
            self.outputs = self._query(tree, [])

    def _query(self, query: Node, outer: list[Node]) -> list[frozenset[Mark]]:
        """The marks of a query's columns."""
        if query in self._inputs:
            return self._inputs[query]
        levels = [query, *outer]
        for step in query["cteList"] or ():
            self._query(step["ctequery"], levels)
        for entry in query["rtable"] or ():
            if entry["subquery"]:
                self._query(entry["subquery"], levels)
            self._marks([entry["functions"], entry["tablefunc"], entry["values_lists"], entry["groupexprs"]], levels)
        self._marks([query["jointree"], query["havingQual"], query["limitCount"], query["limitOffset"]], levels)
        entries = query["targetList"] or []
        marks = {entry: self._marks(entry["expr"], levels) for entry in entries}
        if query["setOperations"]:
            branches = [self._columns[entry["subquery"]] for entry in query["rtable"] if entry["subquery"]]
            marks = dict(zip(entries, map(_union, zip(*branches, strict=True)), strict=False))
            if any(node["groupClauses"] for node in query["setOperations"].walk()):
                self._use(Use(EQUALITY), _union(marks.values()))
        # A table keeps no order.
        is_cut = query["limitCount"] or query["limitOffset"] or query["hasDistinctOn"] == "true"
        for node in (query, *(query["windowClause"] or ())):
            self._sort_and_group(node, marks, ignored="sortClause" if query is self._last and not is_cut else "")
        self._columns[query] = [held for entry, held in marks.items() if entry["resjunk"] != "true"]
        return self._columns[query]

    def _sort_and_group(self, node: Node, marks: dict[Node, frozenset[Mark]], ignored: str = "") -> None:
        by_number = {entry["ressortgroupref"]: held for entry, held in marks.items()}
        for field in _CLAUSES.keys() - {ignored}:
            for clause in node[field] or ():
                self._use(Use(_CLAUSES[field]), by_number[clause["tleSortGroupRef"]])

    def _marks(self, node: Any, levels: list[Node]) -> frozenset[Mark]:
        """The marks of an expression, or of a list of them."""
        if isinstance(node, list):
            return _union(self._marks(each, levels) for each in node)
        if not isinstance(node, Node):
            return frozenset()
        match node.kind:
            case "VAR":
                levels = levels[int(node["varlevelsup"]) :]
                columns = self._entry(levels[0]["rtable"][int(node["varno"]) - 1], levels)
                place = int(node["varattno"])
                return _union(columns[place - 1 : place] if place else columns)
            case "PARAM" if node["paramkind"] == _SUBLINK_PARAMETER:
                return self._sublinks[-1][int(node["paramid"]) - 1]
            case "SUBLINK":
                self._sublinks.append(self._query(node["subselect"], levels))
                self._marks(node["testexpr"], levels)
                given = _union(self._sublinks.pop())
                return given if node["subLinkType"] in _VALUE_SUBLINKS else frozenset()
            case "CASEEXPR":
                self._use(Use(EQUALITY), self._marks(node["arg"], levels))
                return self._marks([node["args"], node["defresult"]], levels)
            case "AGGREF":
                self._marks([node["aggfilter"], node["aggdirectargs"]], levels)
                marks = {entry: self._marks(entry["expr"], levels) for entry in node["args"] or ()}
                self._sort_and_group(node, marks)
                held = _union(held for entry, held in marks.items() if entry["resjunk"] != "true")
            case _:
                held = self._marks(list(node.fields.values()), levels)
        return self._use(use, held) if held and (use := self._use_in(node)) else held

    def _entry(self, entry: Node, levels: list[Node]) -> list[frozenset[Mark]]:
        """The marks of the columns of something in FROM."""
        if entry["subquery"]:
            return self._columns.get(entry["subquery"], [])
        if entry["ctename"]:
            steps = levels[int(entry["ctelevelsup"])]["cteList"]
            return self._columns.get(next(s["ctequery"] for s in steps if s["ctename"] == entry["ctename"]), [])
        if expressions := entry["joinaliasvars"] or entry["groupexprs"]:
            return [self._marks(each, levels) for each in expressions]
        if entry["values_lists"]:
            return [self._marks(list(column), levels) for column in zip(*entry["values_lists"], strict=True)]
        return [self._marks(entry["functions"], levels)] * len(entry["eref"]["colnames"] or ())

    def _use(self, use: Use, held: frozenset[Mark]) -> frozenset[Mark]:
        self.uses.update((use, mark) for mark in held)
        return frozenset(mark for mark in held if self._survives(mark, use))

    def _use_in(self, node: Node) -> Use | None:
        """The use that a node makes of its parts. None if it only hands them on."""
        result = next((int(node[field]) for field in _RESULT_TYPES if node[field]), None)
        if names := self._names.get(_callee(node)):
            name = next((_USES[each] for each in names if each in _USES), names[-1])
            field = node["args"][0]["constvalue"] if name == "extract" else None
            return Use(FINE_EXTRACT if field and field.lower().endswith(_FINE_FIELDS) else name, result)
        if _EXPLICIT in (node["relabelformat"], node["coerceformat"]) and node.kind != "COERCEVIAIO":
            return Use(EXPLICIT_CAST, result)
        if node.kind == "XMLEXPR" and node["op"] == _XMLSERIALIZE:
            return Use(EXPLICIT_CAST, result)
        if node.kind == "SUBSCRIPTINGREF" and int(node["refcontainertype"]) == psycopg.postgres.types["jsonb"].oid:
            return Use(SUBSCRIPT, result)
        return Use(_USES_BY_NODE[node.kind], result) if node.kind in _USES_BY_NODE else None


def _union(sets: Iterable[frozenset[Mark]]) -> frozenset[Mark]:
    return frozenset().union(*sets)


def _callee(node: Node) -> str | None:
    """The oid of the operator or the function that a node calls. No two built-in objects share one."""
    return node["opno"] or node["funcid"] or node["aggfnoid"] or node["winfnoid"]  # type: ignore[no-any-return]


def _names(connection: Connection, tree: Node) -> dict[str | None, list[str]]:
    """By oid, a function's name, or the name of an operator's function and then its own."""
    found = connection.execute(
        "select oid::text, array[proname::text] from pg_proc where oid = any(%(oids)s::oid[]) union all "
        "select oid::text, array[oprcode::text, oprname::text] from pg_operator where oid = any(%(oids)s::oid[])",
        {"oids": list(filter(None, map(_callee, tree.walk())))},
    )
    return dict(found.fetchall())
