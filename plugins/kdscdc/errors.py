"""Errors that a user can act on. Each message names the thing, the cause and the next step."""


class KdscdcError(Exception):
    """The CLI prints these without a traceback."""


class DeclarationError(KdscdcError):
    """A pipeline file or a target is wrong."""


class LossError(KdscdcError):
    """Nothing was changed, because that would lose stored data."""

    def __init__(self, message: str, refused: dict[str, str]) -> None:
        super().__init__(message)
        self.refused = refused
        """Each change, by the name that `--discard` takes."""


class BusyError(KdscdcError):
    """Another process holds the lock. The work stays pending, so trying again later is enough."""


class SwappedError(BusyError):
    """A table has been given another edition of its target since it was opened."""


class AwaitsEditError(KdscdcError):
    """An edited target has no old edition that could run. Its changes stay pending until the edit is applied."""


class UnreachableError(KdscdcError):
    """A queue or a destination does not answer. Nothing is lost while it stays down."""


class MissingExtraError(KdscdcError):
    """An optional dependency is not installed."""

    def __init__(self, extra: str, purpose: str) -> None:
        super().__init__(
            f"{purpose} needs the '{extra}' extra. Install kdscdc again with it, "
            f"for example `pip install '.[{extra}]'` in a checkout."
        )
