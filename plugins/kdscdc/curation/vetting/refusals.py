"""Why a target that PostgreSQL could compute must not be written: it mixes tenants, or cannot converge."""

from collections.abc import Iterator

from psycopg import errors

from kdscdc.curation.vetting.parse_tree import Node, parse_tree, plain_select, read_tree, users_part
from kdscdc.curation.vetting.stand_ins import stand_in_refusal
from kdscdc.db.connection import Connection
from kdscdc.db.statements import Statements
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.targets import Target
from kdscdc.lineage.clock.words import CLOCK_WORD, GUARD, without_each_clock_word

_STEADY = """
array_to_json array_to_string concat concat_ws convert convert_from convert_to date_add date_subtract enum_first
enum_last enum_range format make_timestamptz money pg_collation_for pg_column_size pg_input_is_valid pg_typeof
row_to_json to_char to_date to_json to_jsonb to_number xml xml_is_well_formed
""".split()  # noqa: SIM905
"""Built-in functions that are only stable, but depend on no more than the settings that each connection fixes."""
_KEYWORDS = """
current_date current_time current_time current_timestamp current_timestamp localtime localtime localtimestamp
localtimestamp current_role current_user user session_user current_catalog current_schema
""".split()  # noqa: SIM905
"""By PostgreSQL's number for each."""
_STEADY_WITH = {"2077": "timezone", "2037": "utc"}
"""By oid, functions that are steady with this first argument: `current_setting`, and `at time zone` of a timetz."""
_sql = Statements(__file__)


def mixing_refusal(target: Target) -> str | None:
    if not target.mixings:
        return None
    files = {mixing: each.file.name for each in _innermost_last(target) for mixing in each.mixings}
    ways = " ".join(f"In {files[mixing]}, {mixing.cause}. {mixing.remedy}." for mixing in target.mixings)
    options = f"the `meta` of {target.file.name}" if target.is_model else f"{target.name}.yaml"
    return (
        f"Target {target.name} is not written, because one tenant's rows could shape another's. {ways} "
        f"If that is meant, put `across_tenants: true` in {options}."
    )


def select_refusal(warehouse: Warehouse, target: Target) -> str | None:
    """A refusal that only PostgreSQL can tell. The targets that the SELECT reads must have their tables."""
    return _convergence_refusal(warehouse.connection, target) or stand_in_refusal(warehouse, target)


def _convergence_refusal(connection: Connection, target: Target) -> str | None:
    """Why the target could not stay equal to its SELECT, by what PostgreSQL makes of it and not by its text."""
    if not (causes := _unsteadiness(connection, target)):
        return None
    files = {cause: each.file.name for each in _innermost_last(target) for cause in _unsteadiness(connection, each)}
    because = f"Target {target.name} is not written, because it could not stay equal to its SELECT:"
    return " ".join([because, *(f"{files[cause]} {cause}" for cause in dict.fromkeys(causes))])


def _innermost_last(target: Target) -> list[Target]:
    """The target and the unstored SELECTs inside it. A fault is blamed on the last that has it by itself."""
    return [target, *reversed(target.unstored)]


def _unsteadiness(connection: Connection, target: Target) -> list[str]:
    select = plain_select(target)
    nodes = list(users_part(parse_tree(connection, select)).walk())
    return [
        *_clock_literals(connection, select, nodes),
        *_unguarded_casts(connection, nodes),
        *_unguarded_documents(connection, nodes),
        *_unsteady_calls(connection, nodes),
        *_namesakes(connection, target, nodes),
        *_own_set_functions(connection, target, nodes),
    ]


def _clock_literals(connection: Connection, select: str, nodes: list[Node]) -> Iterator[str]:
    """The literals that are read by the clock. The tree holds only their times, so another word is tried in each."""
    literals = []
    for literal, changed in without_each_clock_word(select):
        try:
            parse_tree(connection, changed)
        except (errors.InvalidDatetimeFormat, errors.DatetimeFieldOverflow):
            literals.append(literal)
        except (errors.DataError, errors.IntegrityError, errors.ProgrammingError):
            continue  # An enum's label, say.
    guard = _guard(connection)
    cast = (node["arg"] for node in nodes if node.kind == "COERCETODOMAIN" and node["resulttype"] == guard)
    literals += [text for node in cast for text in _constants_given(node) if CLOCK_WORD.search(text)]
    for literal in literals:
        yield f"has '{literal}', which is read as a time by the clock only once. Write now() or current_date for it."


def _constants_given(node: Node) -> Iterator[str]:
    """The texts that an expression can give as they stand."""
    if node.kind == "CONST" and node["constvalue"]:
        yield node["constvalue"][4:].decode(errors="replace")
    elif node.kind in ("RELABELTYPE", "COERCEVIAIO", "COLLATEEXPR", "COALESCEEXPR", "CASEEXPR", "CASEWHEN"):
        given = [node["result"], node["defresult"], *(node["args"] or ())]
        for each in filter(None, given if any(given) else [node["arg"]]):
            yield from _constants_given(each)


def _unguarded_casts(connection: Connection, nodes: list[Node]) -> Iterator[str]:
    """The casts from text to a type that holds a time, for which `lineage.clock.words` could not put its guard."""
    guard = _guard(connection)
    casts = (node for node in nodes if node.kind == "COERCEVIAIO")
    types = [cast["resulttype"] for cast in casts if all(each["resulttype"] != guard for each in _relabelled(cast))]
    for (kind,) in connection.execute(_sql("holding_times", parts=_sql("parts")), {"types": types}):
        yield (
            f"casts text to {kind}, which would read a row's 'today' by the clock. Write `::{GUARD}` before that cast, "
            "which sets such a row aside."
        )


def _unguarded_documents(connection: Connection, nodes: list[Node]) -> Iterator[str]:
    """The times that are taken from JSON by a user's own type, or by JSON_TABLE and its kin. No guard gets in there."""
    query = (
        "select oid::text from pg_proc where pronamespace = 'pg_catalog'::regnamespace and proname ~ '_populate_record'"
    )
    populating = {oid for (oid,) in connection.execute(query)}
    types = [node["funcresulttype"] for node in nodes if node["funcid"] in populating]
    types += [node["returning"]["typid"] for node in nodes if node.kind == "JSONEXPR"]
    for (kind,) in connection.execute(_sql("holding_times", parts=_sql("parts")), {"types": types}):
        yield (
            f"takes {kind} from JSON, which would read a row's 'today' by the clock. Take each time as text and cast "
            "it, or list the columns after `json_to_record`. Such a row is then set aside."
        )


def _relabelled(node: Node) -> Iterator[Node]:
    yield node["arg"]
    if node["arg"].kind == "RELABELTYPE":
        yield from _relabelled(node["arg"])


def _guard(connection: Connection) -> str:
    [(oid,)] = connection.execute("select %s::regtype::oid::text", (GUARD,))
    return str(oid)


def _unsteady_calls(connection: Connection, nodes: list[Node]) -> Iterator[str]:
    nodes = [node for node in _with_implied(connection, nodes) if not _is_steady_as_called(node)]
    calls = [_KEYWORDS[int(node["op"])] for node in nodes if node.kind == "SQLVALUEFUNCTION"]
    calls += ["tablesample" for node in nodes if node.kind == "TABLESAMPLECLAUSE"]
    calls += [call for (call,) in connection.execute(_sql("unsteady"), _called(nodes) | {"steady": _STEADY})]
    if calls:
        yield (
            f"calls {', '.join(sorted(set(calls)))}, which can give another result for the same rows. Call it in a "
            "view on top, or derive the value from the row, as in md5(id::text). If a function is yours and depends "
            "only on its arguments, declare it IMMUTABLE."
        )


def _is_steady_as_called(node: Node) -> bool:
    if node["funcid"] not in _STEADY_WITH or (first := node["args"][0]).kind not in ("CONST", "RELABELTYPE"):
        return False
    return [each.lower() for each in _constants_given(first)] == [_STEADY_WITH[node["funcid"]]]


def _with_implied(connection: Connection, nodes: list[Node]) -> list[Node]:
    """The nodes, and those of the domains' checks and the arguments' defaults that they bring with them."""
    seen: set[str] = set()
    while True:
        calls = [node for node in nodes if node.kind == "FUNCEXPR"]
        parameters = {
            "types": [
                node["resulttype"] or node["consttype"] for node in nodes if node["resulttype"] or node["consttype"]
            ],
            "functions": [call["funcid"] for call in calls],
            "arguments": [len(call["args"] or ()) for call in calls],
            "guard": GUARD,
        }
        found = {tree for (tree,) in connection.execute(_sql("implied", parts=_sql("parts")), parameters)}
        if found <= seen:
            return nodes
        nodes = [*nodes, *Node("IMPLIED", {tree: read_tree(tree) for tree in found - seen}).walk()]
        seen |= found


def _namesakes(connection: Connection, target: Target, nodes: list[Node]) -> Iterator[str]:
    """The user's own functions and operators that the analysis took for the built-in ones of the same name."""
    parameters = _called(nodes) | {"names": sorted(target.select.assumed)}
    for thing, instead in connection.execute(_sql("namesakes"), parameters):
        yield f"uses your own {thing} where kdscdc counts on the built-in one. Write {instead}(...) for it."


def _own_set_functions(connection: Connection, target: Target, nodes: list[Node]) -> Iterator[str]:
    """The user's functions that make several rows of one among the outputs. A derived key overlooks them."""
    if target.declared.key or not target.key:
        return
    outputs = (each for node in nodes if node["hasTargetSRFs"] == "true" for each in node["targetList"])
    called = [node["funcid"] for output in outputs for node in output.walk() if node["funcretset"] == "true"]
    query = "select proname from pg_proc where oid = any(%s::oid[]) and pronamespace <> 'pg_catalog'::regnamespace"
    for (function,) in connection.execute(query, (called,)):
        yield (
            f"has your {function}() among its outputs, where it gives several rows the same key. Call it in FROM, as "
            f"in `cross join lateral {function}(...)`, or give a `key`."
        )


def _called(nodes: list[Node]) -> dict[str, list[str]]:
    return {
        "functions": [node[field] for node in nodes for field in ("funcid", "aggfnoid", "winfnoid") if node[field]],
        "operators": [node["opno"] for node in nodes if node["opno"]],
    }
