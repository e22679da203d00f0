"""From text to tokens and a syntax tree. The tree is only read: changes are made to the text."""

import itertools
import re
import string
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, ClassVar

from sqlglot import exp
from sqlglot.dialects.postgres import Postgres
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.parsers.postgres import PostgresParser
from sqlglot.tokenizer_core import Token, TokenType

from kdscdc.errors import DeclarationError

ONE_SELECT = "expected exactly one SELECT, which changes nothing"
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_OWN_SYNTAX = {"CAST", "EXTRACT", "NORMALIZE", "OVERLAY", "POSITION", "SUBSTRING", "TRIM", "XMLELEMENT", "XMLTABLE"}

_BEFORE_A_QUERY = {
    TokenType[word] for word in ("L_PAREN", "R_PAREN", "UNION", "INTERSECT", "EXCEPT", "ALL", "DISTINCT")
}
_OPERATOR = re.compile(r"[-+*/<>=~!@#%^&|`?]+")
_GRAMMAR_OPERATORS = {
    **{"+": "PLUS", "-": "DASH", "*": "STAR", "/": "SLASH", "%": "MOD", "^": "CARET", "||": "DPIPE", "=>": "FARROW"},
    **{"=": "EQ", "<>": "NEQ", "!=": "NEQ", "<": "LT", "<=": "LTE", ">": "GT", ">=": "GTE"},
    **{"->>": "PIPE", "#>>": "PIPE"},
}
"""The kind of token for each. PostgreSQL gives all other operators one precedence, which is that of sqlglot's `&`."""
OtherOperator, JsonText = exp.BitwiseAnd, exp.BitwiseOr
"""The nodes that those other operators become, and `->>` and `#>>` among them."""
COMPARISONS: dict[type[exp.Expr], str] = {
    exp.EQ: "=",
    exp.NEQ: "<>",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.GT: ">",
    exp.GTE: ">=",
}
_PLAIN_OPERATORS = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod, exp.Pow, exp.DPipe, OtherOperator, JsonText)
CLOCK_CALLS = {
    **dict.fromkeys(("now", "transaction_timestamp", "statement_timestamp", "clock_timestamp"), "timestamptz"),
    **{"current_timestamp": "timestamptz", "current_date": "date", "current_time": "timetz"},
    **{"localtimestamp": "timestamp", "localtime": "time"},
}
"""The functions and keywords that give the time, each with its type."""
_CLOCK_KEYWORDS: dict[type[exp.Expr], str] = {
    exp.CurrentTimestamp: "current_timestamp",
    exp.CurrentDate: "current_date",
    exp.CurrentTime: "current_time",
    exp.Localtimestamp: "localtimestamp",
    exp.Localtime: "localtime",
}

Edit = tuple[int, int, str]
"""Where a part of the text starts and ends, and what replaces it."""


class NotUnderstoodError(Exception):
    """The text may be good SQL, but the analysis cannot follow it."""


class _Parser(PostgresParser):
    """Keeps each call's name and arguments as written, and notes where expressions, types, tables and joins are."""

    FUNCTIONS: ClassVar[dict[str, Any]] = {}
    FUNCTION_PARSERS: ClassVar[dict[str, Any]] = {
        name: parse for name, parse in PostgresParser.FUNCTION_PARSERS.items() if name in _OWN_SYNTAX
    }
    LAMBDAS: ClassVar[dict[TokenType, Any]] = {TokenType.FARROW: PostgresParser.LAMBDAS[TokenType.FARROW]}
    UNARY_PARSERS: ClassVar[dict[TokenType, Any]] = {
        **PostgresParser.UNARY_PARSERS,
        TokenType.AMP: lambda self: self.expression(exp.BitwiseNot(this=self._parse_term())),
    }

    def _parse_disjunction(self) -> exp.Expr | None:
        return self._placed(self._index, super()._parse_disjunction())

    def _parse_equality(self, *arguments: Any, **options: Any) -> exp.Expr | None:
        return self._placed(self._index, super()._parse_equality(*arguments, **options))

    def _parse_unary(self) -> exp.Expr | None:
        return self._placed(self._index, super()._parse_unary())

    def _parse_lambda(self, *arguments: Any, **options: Any) -> exp.Expr | None:
        """An argument of a call. sqlglot has a short way for a literal, which passes the other methods by."""
        return self._placed(self._index, super()._parse_lambda(*arguments, **options))

    def _parse_table(self, *arguments: Any, **options: Any) -> exp.Expr | None:
        return self._placed(self._index, super()._parse_table(*arguments, **options))

    def _parse_join(self, *arguments: Any, **options: Any) -> Any:
        return self._placed(self._index, super()._parse_join(*arguments, **options))

    def _parse_types(self, *arguments: Any, **options: Any) -> exp.Expr | None:
        first_token = self._index
        if found := self._placed(first_token, super()._parse_types(*arguments, **options)):
            found.meta["word"] = folded(self._tokens[first_token].text).partition(" ")[0]
        return found

    def _parse_window(self, this: exp.Expr | None, alias: bool = False) -> exp.Expr | None:
        """Note the place of a call's or a window's closing bracket. sqlglot comes here after each call."""
        if this and self._prev.token_type is TokenType.R_PAREN:
            this.meta["closing"] = self._prev.start
        if isinstance(found := super()._parse_window(this, alias), exp.Window | exp.Filter):
            found.meta["closing"] = self._prev.start
        return found

    def _placed(self, first_token: int, node: exp.Expr | None) -> exp.Expr | None:
        if node:
            node.meta["span"] = (self._tokens[first_token].start, self._prev.end + 1)
        return node


@lru_cache(maxsize=512)
def statement(text: str) -> tuple[str, list[Token]]:
    """The text up to its final semicolon, and its tokens."""
    try:
        tokens = Postgres().tokenize(text)
    except SqlglotError:
        raise DeclarationError("expected SQL in which every quote and comment is closed") from None
    while tokens and tokens[-1].token_type is TokenType.SEMICOLON:
        text = text[: tokens.pop().start]
    starts_a_query = tokens and tokens[0].text.lower() in ("select", "with", "values", "table", "(")
    keywords = {b.token_type for a, b in itertools.pairwise(tokens) if a.text.lower() not in (".", "as")}
    if not starts_a_query or keywords & {TokenType.SEMICOLON, TokenType.INTO}:
        raise DeclarationError(ONE_SELECT)
    return text.rstrip(), tokens


@lru_cache(maxsize=512)
def parse(text: str) -> exp.Expr:
    text, tokens = statement(text)
    try:
        tree = _Parser(dialect=Postgres()).parse(list(_spelled_out(list(_with_operators(tokens, text)))), text)[0]
    except ParseError as error:
        first = error.errors[0] if error.errors else {}
        raise NotUnderstoodError(f"line {first.get('line', 1)}, near `{first.get('highlight', '')}`") from None
    except (SqlglotError, RecursionError):
        raise NotUnderstoodError("its syntax") from None
    found = list(tree.find_all(exp.DML, *COMPARISONS)) if tree else []
    if tree is None or any(isinstance(each, exp.DML) for each in found):
        raise DeclarationError(ONE_SELECT)
    for comparison in found:
        # PostgreSQL reads `a = b is null` as `(a = b) is null`, and some releases of sqlglot as `a = (b is null)`.
        if any(map(_is_a_test, comparison.iter_expressions())):
            other = comparison.replace(OtherOperator(this=comparison.this, expression=comparison.expression))
            other.meta.update(comparison.meta)
    return tree


def _is_a_test(node: exp.Expr) -> bool:
    return isinstance(node.this if isinstance(node, exp.Not) else node, exp.Is | exp.NullSafeEQ | exp.NullSafeNEQ)


def _with_operators(tokens: list[Token], text: str) -> Iterator[Token]:
    """Operators as PostgreSQL reads them. sqlglot takes `==` for `=`, and splits one that it does not know."""
    read_until = 0
    for token in (token for token in tokens if token.start >= read_until):
        if not (run := _OPERATOR.match(text, token.start)):
            yield token
            continue
        start = token.start
        for operator in _split_operators(re.split(r"--|/\*", run[0])[0]):
            kind, read_until = TokenType[_GRAMMAR_OPERATORS.get(operator, "AMP")], start + len(operator)
            yield Token(kind, operator, token.line, token.col, start, read_until - 1)
            start = read_until


def _split_operators(run: str) -> list[str]:
    """An operator ends in + or - only if it holds one of the rarer characters: `=-` is two operators."""
    first = run if re.search(r"[~!@#%^&|`?]", run) else run.rstrip("+-")
    return [*([first] if first else []), *run[len(first) :]]


def _spelled_out(tokens: list[Token]) -> Iterator[Token]:
    """`TABLE name` as `SELECT * FROM name`, since not every sqlglot that we allow knows the short form."""
    for place, token in enumerate(tokens):
        if token.token_type is TokenType.TABLE and (not place or tokens[place - 1].token_type in _BEFORE_A_QUERY):
            for kind, word in ((TokenType.SELECT, "select"), (TokenType.STAR, "*"), (TokenType.FROM, "from")):
                yield Token(kind, word, token.line, token.col, token.start, token.end)
        else:
            yield token


def stands_for_table(node: exp.Expr) -> bool:
    """Whether it is the star of a `TABLE name`, which has the place of that whole word."""
    return isinstance(node, exp.Star) and bool(node.meta.get("end", 0) > node.meta.get("start", 0))


def span_of(node: exp.Expr) -> tuple[int, int]:
    """Where an expression, a type, a table or a join starts and ends in the text. Some inner parts have no place."""
    if "span" in node.meta:
        start, end = node.meta["span"]
        return start, end
    if isinstance(node, exp.Column) and "start" in node.parts[0].meta:
        return node.parts[0].meta["start"], node.this.meta["end"] + 1
    call = node.this if isinstance(node, exp.Filter) else node
    if isinstance(call, exp.Anonymous) and "start" in call.meta and "closing" in node.meta:
        return call.meta["start"], node.meta["closing"] + 1
    if isinstance(node, _PLAIN_OPERATORS):
        return span_of(node.this)[0], span_of(node.expression)[1]
    if isinstance(node, exp.AtTimeZone):
        return span_of(node.this)[0], span_of(node.args["zone"])[1]
    raise NotUnderstoodError(f"the place of a {node.key}")


def edited(text: str, edits: Iterable[Edit]) -> str:
    """The text with the edits made. Words that are put in at one place keep their order."""
    for start, end, new in sorted(edits, key=lambda edit: edit[:2])[::-1]:
        text = text[:start] + new + text[end:]
    return text


def folded(word: str) -> str:
    """The word in lower case. PostgreSQL folds only ASCII letters."""
    return word.lower() if word.isascii() else word.translate(_ASCII_LOWER)


def name_of(node: exp.Expr) -> str:
    """An identifier as PostgreSQL reads it."""
    return node.name if node.args.get("quoted") else folded(node.name)


def function_name(node: exp.Expr) -> str | None:
    if not isinstance(node, exp.Anonymous):
        return None
    return name_of(node.this) if isinstance(node.this, exp.Identifier) else folded(node.this)


def clock_call(node: exp.Expr) -> str | None:
    """The name of the function or keyword, if it is one of CLOCK_CALLS."""
    name = _CLOCK_KEYWORDS.get(type(node)) or function_name(node)
    is_of_another_schema = isinstance(node.parent, exp.Dot) and folded(node.parent.this.name) != "pg_catalog"
    return name if name in CLOCK_CALLS and not is_of_another_schema else None


def is_query(node: exp.Expr) -> bool:
    return isinstance(node, exp.Select | exp.SetOperation | exp.Subquery | exp.Values)


def has_clauses_outside(query: exp.Expr) -> bool:
    """Whether an ORDER BY, a LIMIT or an OFFSET follows its brackets. PostgreSQL reads those as the query's own."""
    while isinstance(query.parent, exp.Subquery):
        query = query.parent
        if any(map(query.args.get, ("order", "limit", "offset"))):
            return True
    return False


def conjuncts(condition: exp.Expr) -> Iterator[exp.Expr]:
    if isinstance(condition, exp.And | exp.Paren):
        for part in condition.iter_expressions():
            yield from conjuncts(part)
    else:
        yield condition


def members(node: exp.Expr) -> list[exp.Expr]:
    """The parts of `(a, b)`, or a single value."""
    while isinstance(node, exp.Paren):
        node = node.this
    return list(node.expressions) if isinstance(node, exp.Tuple) else [node]


def named_items(tree: exp.Expr) -> Iterator[exp.Table]:
    """The items of FROM clauses that name a table or a CTE."""
    tables = tree.find_all(exp.Table)
    return (each for each in tables if isinstance(each.this, exp.Identifier) and not isinstance(each.parent, exp.Lock))


def named_tables(tree: exp.Expr) -> Iterator[str]:
    """The names in FROM clauses that no CTE takes."""
    for table in named_items(tree):
        if (name := ".".join(map(name_of, table.parts))) not in visible_ctes(table):
            yield name


def visible_ctes(node: exp.Expr) -> Iterator[str]:
    while parent := node.parent:
        ctes = []
        if isinstance(parent, exp.With):
            ctes = parent.expressions if parent.args.get("recursive") else parent.expressions[: node.index]
        elif (clause := parent.args.get("with_")) and clause is not node:
            ctes = clause.expressions
        yield from (name_of(cte.args["alias"].this) for cte in ctes)
        node = parent
