"""A stopped target: one that a mistake keeps from running. Its table stays as it is, and its changes stay pending."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from kdscdc.declarations.check_names import is_check_name
from kdscdc.declarations.files import TargetFile
from kdscdc.declarations.targets import is_target_name

_DESTINATION = re.compile(rb"""(?:^|[{,]\s*)["']?(collection|redshift)["']?\s*:""", re.MULTILINE)


@dataclass(frozen=True)
class StoppedTarget:
    name: str
    mistakes: tuple[str, ...]
    """Each names a file: its own, or that of something it reads."""
    has_collection: bool
    is_published: bool

    @classmethod
    def of(cls, select: Path, mistakes: Iterable[str], name: str = "", declared: TargetFile | None = None) -> Self:
        """A stopped target. Its YAML may not parse, so its text tells where it is published, and so its task ids."""
        name, mistakes = name or select.stem, tuple(dict.fromkeys(mistakes))
        if declared:
            return cls(name, mistakes, bool(declared.collection), bool(declared.collection or declared.redshift))
        try:
            destinations = _DESTINATION.findall(select.with_suffix(".yaml").read_bytes())
        except OSError:
            destinations = []
        return cls(name, mistakes, b"collection" in destinations, bool(destinations))

    @property
    def has_tasks(self) -> bool:
        """Whether a task has its name. None has a check's, or that of a file such as `orders copy.sql`."""
        return is_target_name(self.name) and not is_check_name(self.name)

    def __str__(self) -> str:
        return "\n".join(f"Target {self.name} is stopped: {each}" for each in self.mistakes)
