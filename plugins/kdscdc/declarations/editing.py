"""Editing a YAML file that a user wrote. Its comments, its order and its layout stay."""

import io
import re
import sys
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import Any

import yaml
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.error import CommentMark
from ruamel.yaml.scalarstring import DoubleQuotedScalarString
from ruamel.yaml.tokens import CommentToken

Field = Sequence[str]
"""The keys that lead to a value."""
_AFTER_VALUE = {CommentedMap: 2, CommentedSeq: 0}
"""Where ruamel keeps what follows an entry: the comment on its line, and all lines up to the next entry."""


def needs_no_quotes(text: str) -> bool:
    """Whether text stays text without quotes, in a block or in brackets."""
    return bool(re.fullmatch(r"[A-Za-z][\w./-]*(\([0-9]+\))?( [a-z]\w*)?", text, re.ASCII)) and (
        yaml.safe_load(text) == text
    )


class EditedYaml:
    """A file's text, and edits to it."""

    def __init__(self, text: str) -> None:
        self._original, self._yaml = text, YAML()
        self._yaml.preserve_quotes, self._yaml.width = True, sys.maxsize
        nested = re.search(r"^\w+:.*\n(?:\s*(?:#.*)?\n)*( +)[^-\s#]", text, re.MULTILINE)
        self._indent = len(nested[1]) if nested else 2
        dash = re.search(r"^( *)\S.*:.*\n(?:\s*(?:#.*)?\n)*\1( *)- ", text, re.MULTILINE)
        offset = len(dash[2]) if dash else self._indent
        self._yaml.indent(mapping=self._indent, sequence=offset + 2, offset=offset)
        self._top = self._yaml.load(text)
        self._unedited = self._dumped()

    def set(self, field: Field, value: Any, before: str | None = None, comments: Sequence[str] | None = None) -> None:
        """Give a field a value. A new field, or its new mapping, goes `before` another or else last.

        With `comments`, even none, it starts a paragraph.
        """
        if len(field) > 1 and _key(above := self._holder(field[:-1]), field[-2]) not in above:
            self.set(field[:-1], {field[-1]: value}, before)
            return
        holder = self._holder(field)
        if (key := _key(holder, field[-1])) in holder:
            lines = _take_lines_after(holder, key)
            holder[key] = _like(holder[key], value)
            _put_lines_after(holder, key, lines)
            return
        keys = list(holder)
        place = keys.index(before) if before in keys else len(keys)
        lines = _take_lines_after(holder, keys[place - 1]) if place else ""
        holder.insert(place, key := _node(key), _node(value))
        if place and not holder.fa.flow_style():
            indent = " " * self._indent * (len(field) - 1)
            gap = "\n" if comments is not None else ""
            _put_lines_after(holder, keys[place - 1], gap + "".join(f"{indent}# {each}\n" for each in comments or ()))
        _put_lines_after(holder, key, lines)

    def rename(self, field: Field, new: str) -> None:
        holder = self._holder(field)
        old = _key(holder, field[-1])
        place, comments = list(holder).index(old), holder.ca.items.pop(old, None)
        holder.insert(place, _node(new), holder.pop(old))
        if comments:
            holder.ca.items[new] = comments

    def remove(self, field: Field) -> None:
        """Remove a field with the comments inside it, and the mapping around it if that is then empty."""
        holder = self._holder(field)
        if len(holder) == 1:
            self.remove(field[:-1])
            return
        keys = list(holder)
        place = keys.index(key := _key(holder, field[-1]))
        lines = _take_lines_after(holder, key)
        holder.ca.items.pop(key, None)
        del holder[key]
        if place:
            _put_lines_after(holder, keys[place - 1], lines)
        elif lines.strip() and not holder.fa.flow_style():
            holder.ca.items.setdefault(keys[1], [None] * 4)[1] = [CommentToken(lines, CommentMark(0))]

    @property
    def text(self) -> str:
        """The edited text. The lines that no edit touched are the user's own, however ruamel would write them."""
        dumped = self._dumped()
        original, unedited, edited = (each.splitlines(True) for each in (self._original, self._unedited, dumped))
        kept = SequenceMatcher(None, unedited, edited, autojunk=False).get_matching_blocks()
        for tag, start, end, first, last in reversed(SequenceMatcher(None, unedited, original, False).get_opcodes()):
            for block in kept if tag != "equal" else ():
                shift, low, high = block.b - block.a, max(start, block.a), min(end, block.a + block.size)
                if end - start == last - first and low < high:
                    edited[low + shift : high + shift] = original[first + low - start : first + high - start]
                elif block.a <= start and end <= block.a + block.size:
                    edited[start + shift : end + shift] = original[first:last]
                    break
        return restored if _means_the_same(restored := "".join(edited), dumped) else dumped

    def _dumped(self) -> str:
        self._yaml.dump(self._top, text := io.StringIO())
        return text.getvalue()

    def _holder(self, field: Field) -> Any:
        """The mapping that holds a field. If an anchor shares it with other fields, it is copied first."""
        holder = self._top
        for name in field[:-1]:
            if holder[key := _key(holder, name)].anchor.value or holder[key].merge:
                holder[key] = _own_copy(holder[key])
            holder = holder[key]
        return holder


def _key(holder: CommentedMap, name: str) -> Any:
    """The mapping's key for a name. ruamel reads one such as 2030 as a number."""
    return next((key for key in holder if str(key) == name), name)


def _node(value: Any, flow: bool = False) -> Any:
    """A plain value as `init` would write it."""
    if isinstance(value, dict):
        mapping = CommentedMap((_node(key), _node(each, flow=key == "route")) for key, each in value.items())
        if flow:
            mapping.fa.set_flow_style()
        return mapping
    if isinstance(value, list | tuple):
        sequence = CommentedSeq(map(_node, value))
        sequence.fa.set_flow_style()
        return sequence
    return value if not isinstance(value, str) or needs_no_quotes(value) else DoubleQuotedScalarString(value)


def _like(old: Any, value: Any) -> Any:
    """A new value in the style of the old one. The items that a list keeps also keep their comments."""
    new = _node(value, flow=isinstance(old, CommentedMap) and bool(old.fa.flow_style()))
    if isinstance(old, CommentedSeq) and isinstance(new, CommentedSeq) and not old.fa.flow_style():
        new.fa.set_block_style()
        new.ca.items.update({new.index(old[n]): each for n, each in old.ca.items.items() if old[n] in new})
    return new


def _own_copy(shared: CommentedMap) -> CommentedMap:
    copy = CommentedMap(shared.items())
    copy.ca.items.update({key: list(comments) for key, comments in shared.ca.items.items()})
    if shared.fa.flow_style():
        copy.fa.set_flow_style()
    return copy


def _last_line(holder: Any, key: Any) -> tuple[list[Any], int]:
    """The comments of an entry's last line, and the place among them of what follows it."""
    while isinstance(value := holder[key], CommentedMap | CommentedSeq) and value and not value.fa.flow_style():
        holder, key = value, list(value)[-1] if isinstance(value, CommentedMap) else len(value) - 1
    return holder.ca.items.setdefault(key, [None] * 4), _AFTER_VALUE[type(holder)]


def _take_lines_after(holder: CommentedMap, key: Any) -> str:
    """Take away the comments and blank lines below an entry. They are about what comes next."""
    comments, place = _last_line(holder, key)
    if not (token := comments[place]):
        return ""
    own, _, lines = str(token.value).partition("\n")
    comments[place] = CommentToken(f"{own}\n", token.start_mark) if own else None
    return lines


def _put_lines_after(holder: CommentedMap, key: Any, lines: str) -> None:
    if lines and not holder.fa.flow_style():
        comments, place = _last_line(holder, key)
        token = comments[place] or CommentToken("\n", CommentMark(0))
        comments[place] = CommentToken(token.value + lines, token.start_mark)


def _means_the_same(one: str, other: str) -> bool:
    try:
        return bool(yaml.safe_load(one) == yaml.safe_load(other))
    except yaml.YAMLError:
        return False
