"""The columns of a derived key or scope whose values may be too long for a B-tree. They are found by their hash."""

from collections.abc import Mapping

from kdscdc.declarations.targets import Target
from kdscdc.lineage.indexing import hash_of, is_equal_as_bytes

_HASH_OF_TEXT = "pg_catalog.hash_array(array[{}])"


def hashes_of(target: Target, types: Mapping[str, str]) -> dict[str, str]:
    """By column: the SQL of its hash, with a `{}` for its value."""
    content = (column for column in target.columns if target.may_be_long(column))
    hashes = {c: _HASH_OF_TEXT if is_equal_as_bytes(types[c]) else hash_of(types[c]) for c in content}
    return {column: hashed for column, hashed in hashes.items() if hashed}
