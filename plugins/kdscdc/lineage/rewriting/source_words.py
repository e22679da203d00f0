"""Words that only the source knows, or that only PostgreSQL itself prints, replaced by ones that mean the same here.

This goes by the tokens where it can, because a type's name may be a keyword to the parser, as `role` or `object` is.
"""

from collections.abc import Iterator, Mapping
from functools import cached_property

from sqlglot import exp

from kdscdc.lineage.parsing.skim import words_of
from kdscdc.lineage.parsing.syntax import Edit, NotUnderstoodError, edited, parse, statement

Types = Mapping[tuple[str | None, str], str]
"""The warehouse's types, by the source's schema and name. A schema of None stands for any other, and for none."""

_BUILT_IN = """
bit bool boolean box bpchar bytea char character cidr circle date daterange decimal double float inet int integer
interval json jsonb line macaddr money name numeric oid path point polygon real record text time timestamp uuid xml
""".split()  # noqa: SIM905
"""Names that mean PostgreSQL's own type, unless they have a schema."""
_BEFORE_A_STRING = ("escape", "like", "ilike", "passing", "placing", "zone")
"""Keywords that can stand before a string, and yet could name a type."""


def in_own_words(text: str, types: Types) -> str:
    """The text with the warehouse's types in its casts, and without the words that the parser stumbles on."""
    text = edited(text, _Text(text).noise())
    if types:
        text = edited(text, _Text(text).retyping_casts(types))
        text = edited(text, _Text(text).retyping_column_lists(types))
    return text


class _Text:
    """A SELECT's words, by their numbers."""

    def __init__(self, text: str) -> None:
        self._text, self._tokens = statement(text)
        self._words = words_of(self._tokens)

    @cached_property
    def _openings(self) -> dict[int, int]:
        """For each word in brackets, the innermost opening one."""
        openings, open_brackets = {}, list[int]()
        for number, word in enumerate(self._words):
            if open_brackets:
                openings[number] = open_brackets[-1]
            if word.bare == "(":
                open_brackets.append(number)
            elif word.bare == ")":
                del open_brackets[-1:]
        return openings

    def noise(self) -> Iterator[Edit]:
        for number, word in enumerate(self._words):
            if word.bare == "lateral" and self._are_next(number, "rows", "from"):
                yield *self._span(number, number), ""
            elif word.bare == "operator" and self._are_next(number, "(", "public", "."):
                yield from self._plain_operator(number)

    def _are_next(self, number: int, *following: str) -> bool:
        return all(self._words[place].bare == each for place, each in enumerate(following, number + 1))

    def _plain_operator(self, first: int) -> Iterator[Edit]:
        """`(a OPERATOR(public.=) b)` as `(a = b)`. A dump has it so for citext, in brackets that fix its precedence."""
        opening, inside = self._openings.get(first), [n for n, each in self._openings.items() if each == first + 1]
        beside = (self._words[n] for n, each in self._openings.items() if each == opening)
        is_alone = all(
            (each.is_name and each.bare not in ("and", "or", "not", "is")) or each.bare in ("", "(", ")", ".", "::")
            for each in beside
        )
        if opening is not None and is_alone and len(inside) > 3:
            yield *self._span(first, inside[-1]), self._text[slice(*self._span(inside[2], inside[-1] - 1))]

    def retyping_casts(self, types: Types) -> Iterator[Edit]:
        words = self._words
        for first, last, kind in self._named_like(types):
            ends_a_cast = words[first - 1].bare == "as" and words[self._openings.get(first, 0) - 1].bare == "cast"
            if words[first - 1].bare == "::" or ends_a_cast:
                yield *self._span(first, last), kind
            elif words[last + 1].is_string and words[first].bare not in _BEFORE_A_STRING:
                # A constant with its type in front, as in mood 'happy'.
                yield *self._span(first, last + 1), f"{self._text[slice(*self._span(last + 1, last + 1))]}::{kind}"

    def retyping_column_lists(self, types: Types) -> Iterator[Edit]:
        """The edits in lists such as that of `jsonb_to_record(doc) as x (a mood)`, which only the parser can find."""
        try:
            kinds = [column.args.get("kind") for column in parse(self._text).find_all(exp.ColumnDef)]
        except NotUnderstoodError:
            return
        starts = {kind.meta["span"][0] for kind in kinds if kind and "span" in kind.meta}
        for first, last, kind in self._named_like(types):
            if self._tokens[first].start in starts:
                yield *self._span(first, last), kind

    def _named_like(self, types: Types) -> Iterator[tuple[int, int, str]]:
        """The first and the last word of each name that one of the types has, with that type."""
        words = self._words
        for first, word in enumerate(words):
            if not word.is_name or words[first - 1].bare == ".":
                continue
            last = first
            while words[last + 1].bare == "." and words[last + 2].is_name:
                last += 2
            schema, name = words[last - 2].text if last > first else None, words[last].text
            is_own = schema in ("cdc", "pg_catalog") or (not schema and name in _BUILT_IN)
            if not is_own and (kind := types.get((schema, name)) or types.get((None, name))):
                yield first, last, kind

    def _span(self, first: int, last: int) -> tuple[int, int]:
        return self._tokens[first].start, self._tokens[last].end + 1
