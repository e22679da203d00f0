"""A SELECT in pieces, each with the class that colours it."""

from collections.abc import Iterator

import sqlglot
from sqlglot.tokenizer_core import Token, TokenType

_CONSTANTS = {TokenType.STRING, TokenType.HEREDOC_STRING, TokenType.BYTE_STRING, TokenType.NUMBER}
_NAMES = {TokenType.VAR, TokenType.IDENTIFIER}


def highlighted(select: str) -> Iterator[tuple[str, str]]:
    """All of the text, in order. Between two tokens there are only spaces and comments."""
    done, previous = 0, None
    for token in sqlglot.tokenize(select, "postgres"):
        if done < token.start:
            yield "muted", select[done : token.start]
        yield _class(token, previous), select[max(done, token.start) : token.end + 1]
        done, previous = max(done, token.end + 1), token.token_type
    yield "muted", select[done:]


def _class(token: Token, previous: TokenType | None) -> str:
    if token.token_type in _CONSTANTS:
        return "good"
    is_name = token.token_type in _NAMES or previous in (TokenType.DOT, TokenType.ALIAS)
    return "info" if token.text[:1].isalpha() and not is_name else ""
