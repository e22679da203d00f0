"""What the tokens alone tell of a SELECT, for text that cannot be parsed or followed."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from sqlglot.tokenizer_core import Token, TokenType

from kdscdc.errors import DeclarationError
from kdscdc.lineage.parsing.syntax import ONE_SELECT, folded

_AFTER_FROM = {"where", "group by", "having", "window", "order by", "limit", "offset", "fetch", "for"}
_SET_OPERATIONS = {"union", "intersect", "except"}
_CHANGES = {"insert", "update", "delete", "merge"}
_BEFORE_A_TABLE = {"lateral", "only", "rows"}


@dataclass(frozen=True)
class Word:
    text: str
    """A name as PostgreSQL reads it, a string's content, or punctuation."""
    bare: str
    """The same, but empty for a string or a quoted name, which are never keywords."""
    is_string: bool

    @property
    def is_name(self) -> bool:
        return not self.is_string and bool(self.text) and (not self.bare or bool(re.match(r"[^\W\d]", self.bare)))


NOTHING = Word("", "", is_string=False)


@dataclass(frozen=True)
class Words:
    """A statement's words. Before the first and after the last there is NOTHING, so looking around needs no check."""

    all: Sequence[Word]

    def __getitem__(self, place: int) -> Word:
        return self.all[place] if 0 <= place < len(self.all) else NOTHING

    def __iter__(self) -> Iterator[Word]:
        return iter(self.all)


def words_of(tokens: Sequence[Token]) -> Words:
    return Words([_word(token.text, token.token_type) for token in tokens])


@lru_cache(maxsize=2**14)
def _word(text: str, kind: TokenType) -> Word:
    is_string = kind.name.endswith("STRING")
    if is_string or kind is TokenType.IDENTIFIER:
        return Word(text, "", is_string)
    return Word(folded(text), folded(text), is_string=False)


def table_names(words: Words) -> Iterator[str]:
    """Every name that stands where a table can. CTEs' names are among them."""
    clauses = [""]  # The clause that is open at each depth of brackets.
    expects_table = False
    for place, word in enumerate(words):
        before, expected, expects_table = words[place - 1].bare, expects_table, False
        if word.bare in ("(", "["):
            clauses.append("from" if expected else "")
            expects_table = expected
        elif word.bare in (")", "]"):
            clauses = clauses[:-1] or [""]
        elif before in (".", "as"):
            continue
        elif word.bare in _CHANGES and before in ("(", ")") and words[place + 1].is_name:
            raise DeclarationError(ONE_SELECT)
        elif word.bare in ("select", "with", "values", *_AFTER_FROM, *_SET_OPERATIONS):
            if word.bare != "with" or expected:
                clauses[-1] = word.bare
        elif word.bare == "from" and clauses[-1] == "select" and before != "distinct":
            clauses[-1], expects_table = "from", True
        elif (
            word.bare in ("join", "table")
            or (word.bare == "," and clauses[-1] == "from")
            or (expected and word.bare in _BEFORE_A_TABLE)
        ):
            expects_table = True
        elif expected and word.is_name:
            end = place + 1
            while words[end].bare == ".":
                end += 2
            if words[end].bare != "(":
                yield "".join(part.text for part in words.all[place:end])


def cte_names(words: Words) -> set[str]:
    names = set()
    for place, word in enumerate(words):
        if word.bare == "as" and words[place + 1].bare in ("(", "materialized", "not"):
            if words[place - 1].bare == ")":
                place = max((n for n in range(place) if words[n].bare == "("), default=0)
            names.add(words[place - 1].text)
    return names


def column_names(words: Words) -> tuple[str, ...] | None:
    """The outputs' names, if each is a plain column or has an AS."""
    items: list[list[Word]] = []
    depth = 0
    for place, word in enumerate(words):
        depth += (word.bare in ("(", "[")) - (word.bare in (")", "]"))
        ends_the_list = word.bare in ("from", *_AFTER_FROM, *_SET_OPERATIONS)
        if depth == 0 and items and ends_the_list and words[place - 1].bare not in ("distinct", "as", "."):
            break
        if depth == 0 and word.bare == ("," if items else "select"):
            items.append([])
        elif items:
            items[-1].append(word)

    def is_named(item: list[Word]) -> bool:
        is_column = len(item) == 1 or (len(item) == 3 and item[1].bare == ".")
        return len(item) > 0 and item[-1].is_name and (is_column or item[-2].bare == "as")

    return tuple(item[-1].text for item in items) if items and all(map(is_named, items)) else None
