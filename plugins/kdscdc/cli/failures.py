"""Going on after a step that fails, so that one target's failure does not hold up the others."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Self

from kdscdc.errors import KdscdcError


@dataclass
class Failures:
    lines: list[str] = field(default_factory=list)

    @contextmanager
    def noted(self) -> Iterator[None]:
        try:
            yield
        except KdscdcError as error:
            self.lines += str(error).splitlines()

    @contextmanager
    def raised_last(self) -> Iterator[Self]:
        yield self
        if self.lines:
            raise KdscdcError("\n".join(dict.fromkeys(self.lines)))
