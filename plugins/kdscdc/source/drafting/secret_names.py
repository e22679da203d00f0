"""Which columns look as if they held a secret, by their name and their type."""

import re

from kdscdc.source.catalog import SourceColumn, SourceTable

_TYPES = {"bpchar", "bytea", "citext", "hstore", "json", "jsonb", "text", "uuid", "varchar"}
"""A flag, a time or a count only tells about a secret, as `password_changed_at` does."""

_FORMS = (
    "b64|base64|bcrypt|bidx|cipher|ciphertext|crypt|data|digests?|enc|encrypted|hash|hashed|hashes|hex|hmac|iv|json"
    "|md5|pem|plain|plaintext|raw|salt|sha|sha1|sha256|sha512|string|value"
)
_HARMLESS_TOKENS = "base|concurrency|continuation|cursor|dedup|fencing|idempotency|lock|next|page|pagination|quote|sync"
_SECRET_TOKENS = "access|api|auth|authentication|bearer|oauth|refresh|remember|reset|session"
_SECRET_KEYS = (
    "2fa|access|activation|api|app|auth|authentication|client|consumer|encryption|hmac|master|mfa|otp|priv|private"
    "|recovery|reset|secret|service[ ]role|session|shared|signing|totp|webhook"
)
_SECRET_PASSES = (
    "admin|auth|database|db|email|encrypted|ftp|hashed|imap|ldap|mail|mysql|pg|pop3|proxy|redis|sftp|smtp|ssh|user"
)
_SECRET_CODES = "2fa|auth|backup|login|mfa|otp|recovery|reset|security|totp|two[ ]factor|verification"
_SECRET = re.compile(
    rf"""
    (?: ^ | .*[ ] )
    (?: pass(?:word|wd|phrase|code)s? | pwd | ^pass | (?:{_SECRET_PASSES})[ ]?(?:pass|pw)
      | secrets? | credentials? | salt | ^cookies? | (?:auth|session)[ ]cookies?
      | t?otp | jwt | cv[vc]2? | (?:api|secret|private)keys? | password(?:hash|salt)
      | (?:{_SECRET_TOKENS})[ ]?tokens? | token | ^tokens | secret[ ]key[ ]base | code[ ]verifier
      | (?:activation|confirmation|remember|reset|session|unlock)(?=[ ]digest) | session[ ]data
      | (?:database|db|redis)[ ]ur[il] | dsn
      | (?:{_SECRET_KEYS})[ ]keys? | (?:{_SECRET_CODES})[ ]codes? | (?:2fa|mfa|t?otp)[ ]seed
      | (?:security|secret)[ ]answer | connection[ ]string | pin(?=[ ](?:digest|hash))
    )
    (?: [ ](?:{_FORMS}|confirmation|current|new|old|previous) )*
    """,
    re.VERBOSE,
)
_HARMLESS = re.compile(rf"(?:.* )?(?:{_HARMLESS_TOKENS}) token|(?:has|is|use|uses) .*")
_ONLY_A_FORM = re.compile(rf"(?:(?:code|hashed|key|{_FORMS}) ?)+")
_BETWEEN_WORDS = re.compile("(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")


def looks_secret(table: SourceTable, column: SourceColumn) -> bool:
    if column.base not in _TYPES:
        return False
    words = _words(column.name)
    if _ONLY_A_FORM.fullmatch(words):
        # Of `api_keys.digest` and `access_tokens.key`, only the table's name tells what they hold.
        return _is_secret(words) or _is_secret(_words(table.name).removesuffix("s"))
    return _is_secret(words)


def _is_secret(words: str) -> bool:
    return bool(_SECRET.fullmatch(words)) and not _HARMLESS.fullmatch(words)


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", _BETWEEN_WORDS.sub(" ", name))).lower()
