"""How a text column is ordered and compared at the source."""

import re
from dataclasses import dataclass

_SPELLING = re.compile(r"(icu:)?([A-Za-z][\w.@=;/ -]*?)( nondeterministic)?", re.ASCII)
_MAX_NAME_BYTES = 63


@dataclass(frozen=True)
class Collation:
    locale: str
    """For the C library, `C/en_US.UTF-8` is LC_COLLATE and then a different LC_CTYPE."""
    icu: bool = False
    deterministic: bool = True

    @classmethod
    def parse(cls, spelling: object) -> "Collation":
        """Read a collation as a declaration has it, or as the warehouse names it."""
        text = str(spelling)
        match = _SPELLING.fullmatch(text.removeprefix("cdc.").strip('"'))
        if not match or len(match[0]) > _MAX_NAME_BYTES or (match[3] and not match[1]):
            expected = "expected a collation like C, en_US.UTF-8, icu:de or icu:und-u-ks-level2 nondeterministic"
            raise ValueError(f"{expected}; found {text!r}")
        return cls(match[2], bool(match[1]), not match[3])

    def __str__(self) -> str:
        return f"{'icu:' if self.icu else ''}{self.locale}{'' if self.deterministic else ' nondeterministic'}"

    @property
    def order(self) -> str:
        """Its LC_COLLATE."""
        return self.locale.partition("/")[0]

    @property
    def letters(self) -> str:
        """Its LC_CTYPE."""
        return self.locale.rpartition("/")[2]

    @property
    def in_sql(self) -> str:
        """Its name in the warehouse. The name is its definition, so another definition is another collation."""
        return f'cdc."{self}"'
