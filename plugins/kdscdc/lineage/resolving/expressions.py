"""The expressions that a path may compute.

A path applies no filter, so it also computes values for rows that the SELECT leaves out. It may therefore use only
what cannot fail: no cast from text, no division by a column. Everything else is `Unknown`.
"""

import re
from collections.abc import Callable

from sqlglot import exp

from kdscdc.lineage.indexing import has_loose_collation
from kdscdc.lineage.parsing.syntax import CLOCK_CALLS, COMPARISONS, clock_call, folded, function_name, is_query
from kdscdc.lineage.resolving.model import UNTYPED, Computed, Picked, Ref, Term, Unknown
from kdscdc.lineage.resolving.terms import common_type
from kdscdc.lineage.tables import MOMENTS, lacks_equality

TermOf = Callable[[exp.Expr], Term]
_Type = exp.DataType.Type
# Not numeric or a float: 1.0 equals 1.00, and their texts differ.
_ONE_SPELLING = ("bigint", "uuid", "text", "boolean", "date", UNTYPED)
_CASTS = {
    _Type.TEXT: ("text", _ONE_SPELLING),
    _Type.VARCHAR: ("text", _ONE_SPELLING),
    _Type.BIGINT: ("bigint", ("bigint",)),
    _Type.DECIMAL: ("numeric", ("bigint", "numeric")),
    _Type.UUID: ("uuid", ("uuid",)),
    _Type.DATE: ("date", MOMENTS),
    _Type.TIMESTAMP: ("timestamp", MOMENTS),
    _Type.TIMESTAMPTZ: ("timestamptz", MOMENTS),
}
_TYPE_WORDS = {"text", "varchar", "character", "smallint", "int", "integer", "bigint", "int2", "int4", "int8"}
_TYPE_WORDS |= {"numeric", "decimal", "uuid", "date", "timestamp", "timestamptz"}
"""How PostgreSQL's names for those start. sqlglot has more, such as `string`, which here would be a user's own type."""
_OF_CONSTANTS = re.compile(r'boolean|bpchar|citext|jsonb|cdc\."\w+_enum"')
"""More types that a constant may be cast to. In a view's text, PostgreSQL gives each constant its type."""
_PLAIN_INTERVAL = re.compile(
    r"(?=.)(-?\d{1,4} (second|minute|hour|day|week|mon|month|year)s? ?){0,3}([-+]?\d{1,4}:\d\d:\d\d)?"
)
_PERIODS = {unit: f"1 {unit}" for unit in ("minute", "hour", "day", "week", "month", "year")} | {"quarter": "3 months"}
_DAY_FIELDS = ("quarter", "month", "week", "day", "dow", "isodow", "doy")
_TIME_FIELDS = ("hour", "minute")
_YEARS = ("extract(year from {})", "extract(isoyear from {})")
_ARITHMETIC: dict[type[exp.Expr], str] = {exp.Add: "+", exp.Sub: "-", exp.Div: "/", exp.Mod: "%", exp.DPipe: "||"}
_TEXT_FUNCTIONS = ("lower", "upper", "md5", "btrim", "ltrim", "rtrim", "initcap")


def term_for(node: exp.Expr, term_of: TermOf) -> Term:
    """The term of an expression. `term_of` gives the terms of its parts."""
    term = _term_for(node, term_of)
    # A path's values are compared, as they are recorded and as they are followed.
    is_comparable = not (isinstance(term, Computed) and any(lacks_equality(each.type) for each in term.arguments))
    return term if is_comparable else Unknown(term.type)


def _term_for(node: exp.Expr, term_of: TermOf) -> Term:
    if isinstance(node, exp.Literal | exp.Null | exp.Boolean):
        return _constant(node)
    if call := clock_call(node):
        return Unknown(CLOCK_CALLS[call])
    if isinstance(node, exp.Interval):
        return _interval(f"{node.name} {node.text('unit')}") if node.this and node.this.is_string else Unknown()
    if isinstance(node, exp.Cast):
        return _cast(node, term_of(node.this)) if not _keeps_a_collation(node, term_of) else Unknown()
    if isinstance(node, exp.Anonymous):
        return _call(node, [term_of(argument) for argument in node.expressions])
    if isinstance(node, exp.Extract):
        return _extract(folded(node.name), term_of(node.expression))
    if isinstance(node, exp.Case):
        return _case(node, term_of)
    if isinstance(node, exp.AtTimeZone):
        moment, zone = term_of(node.this), node.args["zone"]
        other = {"timestamp": "timestamptz", "timestamptz": "timestamp"}.get(moment.type or "")
        is_known = other and _string(zone) is not None
        return Computed("({} at time zone {})", (moment, term_of(zone)), other) if is_known else Unknown()
    if isinstance(node, exp.Not):
        return Computed("(not {})", (term_of(node.this),), "boolean")
    if isinstance(node, exp.Binary):
        return _operator(node, term_of(node.this), term_of(node.expression))
    return Unknown()


def assumed_name(node: exp.Expr, term: Term | None) -> str | None:
    """The function or operator whose built-in meaning gave the node its term."""
    if not isinstance(term, Computed | Picked):
        return None
    return function_name(node) or (COMPARISONS | _ARITHMETIC).get(type(node))


def _constant(node: exp.Expr) -> Term:
    if isinstance(node, exp.Null):
        return Computed("null", (), UNTYPED)
    if isinstance(node, exp.Boolean):
        return Computed("true" if node.this else "false", (), "boolean")
    if node.is_string:
        text = node.name.replace("'", "''").replace("{", "{{").replace("}", "}}")
        return Unknown(UNTYPED) if "\\" in text else Computed(f"'{text}'", (), UNTYPED)
    return Computed(node.name, (), "bigint" if re.fullmatch(r"\d{1,18}", node.name) else "numeric")


def _string(node: exp.Expr) -> str | None:
    """The text of a constant, whether it is written `'a'` or `'a'::text`."""
    if isinstance(node, exp.Cast) and node.to.meta.get("word") == "text" and not node.to.expressions:
        node = node.this
    return node.name if node.is_string else None


def _interval(text: str) -> Term:
    spelled = text.lower().strip()
    return Computed(f"interval '{spelled}'", (), "interval") if _PLAIN_INTERVAL.fullmatch(spelled) else Unknown()


def _cast(node: exp.Cast, value: Term) -> Term:
    kind = node.to.this if node.to.meta.get("word", "text") in _TYPE_WORDS else _Type.USERDEFINED
    is_constant = isinstance(value, Computed) and not value.arguments and value.type == UNTYPED
    if is_constant and node.to.this is _Type.INTERVAL:
        return _interval(node.this.name)
    if is_constant and _OF_CONSTANTS.fullmatch(spelled := _spelling(node.to)):
        return Computed(f"{{}}::{spelled}", (value,), spelled)
    if kind in (_Type.INT, _Type.SMALLINT, _Type.BIGINT) and _is_small_field(value):
        return Computed("{}::integer", (value,), "bigint")
    if kind in (_Type.INT, _Type.BIGINT) and isinstance(value, Computed) and value.template in _YEARS:
        return Computed("nullif(nullif({}, 'Infinity'), '-Infinity')::integer", (value,), "bigint")
    name, safe_from = _CASTS.get(kind, ("bigint" if kind in (_Type.INT, _Type.SMALLINT) else None, ()))
    if node.to.expressions or not name:
        return Unknown()
    if name == value.type == "text":
        return value  # PostgreSQL only relabels a varchar, and its index still serves.
    if value.type in safe_from or is_constant:
        return Computed(f"{{}}::{name}", (value,), name, period="1 day" if name == "date" else None)
    return Unknown(name)


def _spelling(kind: exp.Expr) -> str:
    """A type's name, in the form that a column's type has."""
    written = kind.sql("postgres")
    return written if '"' in written else folded(written)


def _keeps_a_collation(node: exp.Cast, term_of: TermOf) -> bool:
    """Whether a cast to text keeps its value's collation, and with it which values are equal."""
    parts = node.this.walk(prune=is_query) if node.to.is_type(*exp.DataType.TEXT_TYPES) else ()
    return any(isinstance(part, exp.Collate) or has_loose_collation(term_of(part).type or "") for part in parts)


def _is_small_field(value: Term) -> bool:
    """Whether it extracts a field that fits an integer. The year of 'infinity' does not; its month is null."""
    small = {f"extract({name} from {{}})" for name in (*_DAY_FIELDS, *_TIME_FIELDS)}
    return isinstance(value, Computed) and value.template in small


def _extract(name: str, moment: Term) -> Term:
    fields = (*_DAY_FIELDS, "year", "isoyear", *(_TIME_FIELDS if moment.type != "date" else ()))
    if moment.type in MOMENTS and name in fields:
        return Computed(f"extract({name} from {{}})", (moment,), "numeric")
    return Unknown()


def _call(node: exp.Anonymous, arguments: list[Term]) -> Term:
    name, types = function_name(node), [argument.type for argument in arguments]
    written = node.expressions
    template = f"{name}({', '.join(['{}'] * len(arguments))})"
    if isinstance(node.parent, exp.Dot):
        return Unknown()
    if name in ("min", "max") and len(arguments) == 1 and isinstance(arguments[0], Ref):
        # Only a user's own aggregate takes these types.
        return Unknown() if types[0] in ("jsonb", "uuid") else Picked(arguments[0], types[0])
    if name == "coalesce" and (merged := common_type(types)):
        return Computed(template, tuple(arguments), merged, keeps_null=False)
    if name in _TEXT_FUNCTIONS and types == ["text"]:
        return Computed(template, tuple(arguments), "text")
    if name in ("left", "right") and types == ["text", "bigint"] and written[1].is_int:
        return Computed(template, tuple(arguments), "text")
    if name == "date" and len(types) == 1 and types[0] in MOMENTS:
        return Computed("{}::date", tuple(arguments), "date", period="1 day")
    if name == "to_char" and len(types) == 2 and types[0] in MOMENTS and _string(written[1]) is not None:
        return Computed(template, tuple(arguments), "text")
    if name == "date_trunc" and len(types) == 2 and types[1] in MOMENTS:
        unit, result = folded(_string(written[0]) or ""), "timestamp" if types[1] == "timestamp" else "timestamptz"
        if unit in _PERIODS:
            return Computed(f"date_trunc('{unit}', {{}})", (_uncast(arguments[1]),), result, period=_PERIODS[unit])
    return Unknown()


def _uncast(moment: Term) -> Term:
    """A date without its cast to timestamptz, which PostgreSQL would make anyway."""
    if isinstance(moment, Computed) and moment.template == "{}::timestamptz" and moment.arguments[0].type == "date":
        return moment.arguments[0]
    return moment


def _operator(node: exp.Binary, left: Term, right: Term) -> Term:
    both = (left, right)
    if (sign := COMPARISONS.get(type(node))) and _compare_safely(left, right):
        return Computed(f"({{}} {sign} {{}})", both, "boolean")
    if isinstance(node, exp.And | exp.Or):
        return Computed(f"({{}} {node.key} {{}})", both, "boolean", keeps_null=False)
    if isinstance(node, exp.Is) and isinstance(node.expression, exp.Null):
        test = "is not null" if node.args.get("negate") else "is null"
        return Computed(f"({{}} {test})", (left,), "boolean", keeps_null=False)
    if isinstance(node, exp.DPipe) and left.type in _ONE_SPELLING and right.type in _ONE_SPELLING:
        return Computed("({} || {})", both, "text")
    if isinstance(node, exp.Add | exp.Sub) and left.type in MOMENTS and _is_interval(node.expression, right):
        sign = "+" if isinstance(node, exp.Add) else "-"
        return Computed(f"({{}} {sign} {{}})", both, "timestamptz" if left.type == "timestamptz" else "timestamp")
    is_by_a_constant = isinstance(node.expression, exp.Literal) and right.type == "bigint" and int(node.expression.name)
    if isinstance(node, exp.Div | exp.Mod) and left.type == "bigint" and is_by_a_constant:
        return Computed("({} / {})" if isinstance(node, exp.Div) else "mod({}, {})", both, "bigint")
    return Unknown()


def _is_interval(node: exp.Expr, term: Term) -> bool:
    """Whether it is an interval that is written out."""
    return isinstance(node, exp.Interval) or (
        isinstance(term, Computed) and term.type == "interval" and not term.arguments
    )


def _compare_safely(left: Term, right: Term) -> bool:
    return {left.type, right.type} == {"bigint", "numeric"} or common_type([left.type, right.type]) is not None


def _case(node: exp.Case, term_of: TermOf) -> Term:
    tests = [term_of(arm.this) for arm in node.args["ifs"]]
    results = [term_of(arm.args["true"]) for arm in node.args["ifs"]]
    otherwise = term_of(node.args["default"]) if node.args.get("default") else Computed("null", (), UNTYPED)
    kind = common_type([result.type for result in (*results, otherwise)])
    if node.this or not kind:
        return Unknown(kind)
    arms = [term for arm in zip(tests, results, strict=True) for term in arm]
    return Computed(f"case {'when {} then {} ' * len(tests)}else {{}} end", (*arms, otherwise), kind, keeps_null=False)
