"""Places in a SELECT's text that the syntax tree does not keep, found by matching brackets."""

from collections.abc import Iterator

from kdscdc.lineage.parsing.skim import words_of
from kdscdc.lineage.parsing.syntax import statement

_AFTER_ORDER = {"limit", "offset", "fetch", "for", "union", "intersect", "except"}
_CLAUSES = ("from", "where", "group by", "having", "window", "order by", *_AFTER_ORDER)
_FRAMES = {"rows", "range", "groups"}


class Brackets:
    """A SELECT's words and brackets. All places are offsets in the text."""

    def __init__(self, text: str) -> None:
        self.text, self._tokens = statement(text)
        self._words = words_of(self._tokens)
        self._numbers = {token.start: number for number, token in enumerate(self._tokens)}

    def after(self, place: int) -> int:
        """The end of the word that starts there."""
        return self._tokens[self._numbers[place]].end + 1

    def inside(self, closing: int) -> str:
        """What a pair of brackets holds."""
        first = self._opening(closing) + 1
        return self.text[self._tokens[first + (self._words[first].bare == "all")].start : closing]

    def next_pair(self, place: int) -> tuple[int, int]:
        """Where what the first pair of brackets after a place holds starts and ends."""
        opening = next(n for n, token in enumerate(self._tokens) if token.start >= place and self._step(n) > 0)
        return self._tokens[opening].end + 1, self._tokens[max(self._at_one_depth(opening + 1))].end + 1

    def window_order(self, closing: int, has_base: bool, has_frame: bool) -> tuple[int, int]:
        """Where a window's PARTITION BY and ORDER BY start and end, without the name before and the frame after."""
        last = self._numbers[closing]
        if self._words[last].bare != ")":
            return closing, closing
        first = self._opening(closing) + 1 + has_base
        if has_frame:
            last = max(number for number in self._at_one_depth(first) if self._words[number].bare in _FRAMES)
        return self._tokens[first].start, self._tokens[last].start

    def end_of_order(self, first_output: int) -> int:
        """Where a SELECT's ORDER BY ends, or would stand."""
        last = self._numbers[first_output]
        for number in self._at_one_depth(last):
            if self._words[number].bare in _AFTER_ORDER and self._words[number - 1].bare not in (".", "as"):
                break
            last = number
        return self._tokens[last].end + 1

    def clause(self, first_output: int, word: str) -> tuple[int, int]:
        """Where the word that opens one of a SELECT's clauses starts and ends, or would stand."""
        last = self._numbers[first_output]
        for number in self._at_one_depth(last):
            found = self._words[number].bare
            if found in _CLAUSES[_CLAUSES.index(word) :] and self._words[number - 1].bare not in (
                ".",
                "as",
                "distinct",
            ):
                token = self._tokens[number]
                return token.start, token.end + 1 if found == word else token.start
            last = number
        return self._tokens[last].end + 1, self._tokens[last].end + 1

    def _at_one_depth(self, first: int) -> Iterator[int]:
        """The words outside further brackets, with those brackets' ends, up to the end of the enclosing ones."""
        depth = 0
        for number in range(first, len(self._tokens)):
            depth += self._step(number)
            if depth < 0:
                return
            if depth == 0:
                yield number

    def _opening(self, closing: int) -> int:
        number, depth = self._numbers[closing], -1
        while depth:
            number -= 1
            depth += self._step(number)
        return number

    def _step(self, number: int) -> int:
        return (self._words[number].bare in ("(", "[")) - (self._words[number].bare in (")", "]"))
