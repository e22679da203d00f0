"""Changes of declaration that would lose stored data."""

from collections.abc import Iterable

from kdscdc.errors import LossError


class Losses:
    """Collects the losses that the user has not agreed to, so that one message can name them all."""

    def __init__(self, discard: Iterable[str] = (), implied: Iterable[str] = ()) -> None:
        """The `implied` losses are those that a declaration itself asks for."""
        self._discarded = set(discard)
        self._agreed = self._discarded.union(implied)
        self._refused: dict[str, str] = {}

    def is_discarded(self, thing: str) -> bool:
        return thing in self._discarded

    def allows(self, thing: str, change: str) -> bool:
        if thing not in self._agreed:
            self._refused[thing] = change
        return thing in self._agreed

    def raise_if_refused(self) -> None:
        if self._refused:
            raise refusal_of(self._refused, self._discarded)


def refusal_of(refused: dict[str, str], discarded: Iterable[str], *options: str) -> LossError:
    """The error for these changes. It gives the command again, with its other `options`."""
    changes = "\n".join(f"  {thing}: {change}" for thing, change in refused.items())
    again = " ".join([*options, *(f"--discard {thing}" for thing in (*sorted(discarded), *refused))])
    may_be_read_again = not options and any("." in thing for thing in refused)
    hint = " If a column has changed so at the source, try `kdscdc db upgrade --source URL` first."
    return LossError(
        f"These changes would lose stored data, so nothing was changed:\n{changes}\n"
        f"Undo them, or run `kdscdc db upgrade {again}`.{hint if may_be_read_again else ''}",
        refused,
    )
