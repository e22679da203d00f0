"""The column types that a declaration can use."""

import re
from dataclasses import dataclass, field, replace

from kdscdc.events.collations import Collation

_ALIASES = {
    "bit varying": "varbit",
    "bool": "boolean",
    "bpchar": "char",
    "character": "char",
    "character varying": "varchar",
    "decimal": "numeric",
    "float8": "double precision",
    "int": "integer",
    "time with time zone": "timetz",
    "time without time zone": "time",
    "timestamp with time zone": "timestamptz",
    "timestamp without time zone": "timestamp",
    "tinyint": "smallint",
    "tinyint unsigned": "smallint",
    "smallint unsigned": "integer",
    "mediumint": "integer",
    "mediumint unsigned": "integer",
    "int unsigned": "bigint",
    "integer unsigned": "bigint",
    "datetime": "timestamp",
    "datetime2": "timestamp",
    "smalldatetime": "timestamp",
    "datetimeoffset": "timestamptz",
}
# MySQL's DATETIME has no fraction and SQL Server's has three digits. Both arrive in milliseconds.
_DEFAULT_PRECISIONS = {"bit": 1, "datetime": 3, "datetime2": 7, "smalldatetime": 0}
INTEGER_BITS = {"smallint": 16, "integer": 32, "bigint": 64}
RANGES = {"daterange", "int4range", "int8range", "numrange", "tsrange", "tstzrange"}
ADDRESSES = {"cidr", "inet", "macaddr", "macaddr8"}
_SHAPES = {"box", "circle", "line", "lseg", "path", "polygon"}
WITHOUT_EQUALITY = {*_SHAPES, "json", "jsonpath", "point", "xml"}
PRINTED = {*RANGES, *ADDRESSES, '"char"', "json", "money", "oid", "point", "timetz", "tsvector", "xml"}
"""The kinds whose values are stored from PostgreSQL's own text. `printed.py` has a line for each."""
SLOT_ONLY = {*_SHAPES, *(each.replace("range", "multirange") for each in RANGES)}
SLOT_ONLY |= {"extension", "jsonpath", "pg_lsn", "tsquery", "varbit"}
"""The kinds that Debezium drops or garbles. A replication slot sends PostgreSQL's own text of them."""
_STAND_INS = {"hstore": "jsonb", "ltree": "text", "opaque": "text"}
"""Types that the warehouse may lack, and the kinds that hold their values. `opaque` is any, such as a composite."""
_CAST_FROM = {
    **{kind: {"text"} for kind in (*RANGES, *ADDRESSES, *SLOT_ONLY, "xml")},
    "json": {"jsonb", "text"},
    "jsonb": {"json"},
    "money": {"numeric"},
    "oid": {"integer"},
    "text": PRINTED | SLOT_ONLY,
    "timetz": {"time"},
    "varbit": {"bit", "text"},
}
"""For a kind, the families of the columns that a cast can give it, unless PostgreSQL refuses one of their values."""
_TIMES = {"interval", "time", "timestamp", "timestamptz", "timetz"}
COLLATABLE = {"char", "citext", "text", "varchar"}
_SIZED = {*_TIMES, "bit", "char", "varbit", "varchar", "numeric"}
_KINDS = {*INTEGER_BITS, *_SIZED, *COLLATABLE, "boolean", "bytea", "date", "double precision", "jsonb", "real", "uuid"}
_KINDS |= PRINTED | SLOT_ONLY - {"extension"}
_COLLATE = re.compile(" collate ", re.IGNORECASE)
_ENUM = re.compile(r"enum (\w+)(\[\])?", re.ASCII)
_STORED_ENUM = re.compile(r'cdc\."?(\w+)_enum"?(\[\])?', re.ASCII)
_EXTENSION = re.compile(r"extension (\w{1,53})(\[\])?", re.ASCII)
_STORED_EXTENSION = re.compile(r'cdc\."?(\w+)_extension"?(\[\])?', re.ASCII)
_SPELLING = re.compile(r'([a-z][a-z0-9_ ]*?|"char") ?(?:\( ?(\d+) ?(?:, ?(\d+) ?)?\))?(\[\])?')


@dataclass(frozen=True)
class ColumnType:
    kind: str
    precision: int | None = None
    scale: int | None = None
    array: bool = False
    unsigned: bool = False
    """MySQL's BIGINT UNSIGNED, which its connector lets wrap."""
    collation: Collation | None = None
    enum: str | None = None
    """An enum's name. Once the pipeline is loaded, it starts with the pipeline's."""
    labels: tuple[str, ...] = ()
    stands_for: str | None = None
    """The source's type, if the warehouse keeps its values in another."""
    keeps_hours: bool = False
    """For an interval: whether the connector tells 24 hours from a day."""
    extension: str | None = None
    """The name of an extension's type. The warehouse keeps such values in its own type of that name, or as text."""
    is_exact: bool = field(default=False, compare=False)
    """Whether the stream carries all of a value, as a slot does: trailing zeros, an offset, an array's bounds."""

    @classmethod
    def parse(cls, spelling: object) -> "ColumnType":
        """Read a type as a declaration has it, or as the warehouse does."""
        plain, *collation = _COLLATE.split(" ".join(str(spelling).split()), 1)
        if enum := _ENUM.fullmatch(plain) or _STORED_ENUM.fullmatch(plain):
            column = cls("enum", array=bool(enum[2]), enum=enum[1])
        elif own := _EXTENSION.fullmatch(plain) or _STORED_EXTENSION.fullmatch(plain):
            column = cls("extension", array=bool(own[2]), extension=own[1])
        else:
            column = cls._built_in(plain)
        if collation and column.kind not in COLLATABLE:
            raise ValueError(f"expected `collate` only after {', '.join(sorted(COLLATABLE))}; found {spelling!r}")
        return replace(column, collation=Collation.parse(collation[0])) if collation else column

    @classmethod
    def _built_in(cls, spelling: str) -> "ColumnType":
        match = _SPELLING.fullmatch(spelling.lower())
        if match and match[0] == "bigint unsigned":
            return cls("numeric", 20, 0, unsigned=True)
        if match and match[1] in _STAND_INS and not match[2]:
            return cls(_STAND_INS[match[1]], array=bool(match[4]), stands_for=match[1])
        kind = _ALIASES.get(match[1], match[1]) if match else ""
        if not match or kind not in _KINDS or (match[2] and kind not in _SIZED) or (match[3] and kind != "numeric"):
            kinds = ", ".join(sorted({*_KINDS, *_STAND_INS}, key=lambda each: each.strip('"')))
            others = "`enum NAME`, `extension NAME`, or an array of one"
            raise ValueError(f"expected one of {kinds}, {others}; found {spelling!r}")
        precision = int(match[2]) if match[2] else _DEFAULT_PRECISIONS.get(match[1])
        scale = int(match[3] or 0) if kind == "numeric" and precision else None
        return cls(kind, precision, scale, bool(match[4]))

    def __str__(self) -> str:
        """The type in the warehouse. A time's precision only tells Debezium's unit, so it is left out."""
        name = self.kind
        if self.enum:
            name = f'cdc."{self.enum}_enum"'
        elif self.extension:
            name = f'cdc."{self.extension}_extension"'
        elif self.precision and self.kind == "numeric":
            name += f"({self.precision},{self.scale})"
        elif self.precision and self.kind in ("bit", "char", "varbit", "varchar"):
            name += f"({self.precision})"
        elif self.kind == "char":
            name = "bpchar"  # A bare `char` would be cut to one character.
        return name + ("[]" if self.array else "")

    def spelling(self, default: Collation | None = None) -> str:
        """The type as a declaration has it, in a pipeline with this collation."""
        sizes = ", ".join(str(size) for size in (self.precision, self.scale) if size is not None)
        kind = f"extension {self.extension}" if self.extension else self.stands_for or self.kind
        name = f"enum {self.enum}" if self.enum else f"{kind}({sizes})" if sizes else kind
        own_collation = f" collate {self.collation}" if self.collation and self.collation != default else ""
        return name + ("[]" if self.array else "") + own_collation

    @property
    def definition(self) -> str:
        """The type with its collation, as a column of the warehouse has it."""
        return f"{self} collate {self.collation.in_sql}" if self.collation else str(self)

    @property
    def portable(self) -> str:
        """A type that holds the same values in any database, without the warehouse's enums and extensions."""
        return f"text{'[]' if self.array else ''}" if self.kind in ("citext", "enum", "extension") else str(self)

    @property
    def is_loose(self) -> bool:
        """Whether values that are spelled differently can be equal, as `Night` and `night` are in citext."""
        return self.kind in ("citext", *RANGES) or bool(self.collation and not self.collation.deterministic)

    @property
    def has_one_spelling(self) -> bool:
        """Whether values that are equal are always the same."""
        if self.kind in ("char", "numeric") and not self.precision:
            return False
        return not self.is_loose and self.family not in ("float", "interval", "jsonb", *WITHOUT_EQUALITY, *SLOT_ONLY)

    @property
    def family(self) -> str:
        """The kind, without regard to its size. `FieldSchema.kind` uses the same words."""
        if self.kind in INTEGER_BITS:
            return "integer"
        if self.kind in COLLATABLE or self.enum:
            return "text"
        return {"real": "float", "double precision": "float"}.get(self.kind, self.kind)

    def holds(self, narrower: "ColumnType") -> bool:
        """Whether every value of `narrower` fits in this type unchanged."""
        if self.array != narrower.array:
            return False
        if self.kind in INTEGER_BITS and narrower.kind in INTEGER_BITS:
            return INTEGER_BITS[self.kind] >= INTEGER_BITS[narrower.kind]
        if (narrower.kind, self.kind) in (("real", "double precision"), ("cidr", "inet")):
            return True
        if self.kind in COLLATABLE and not self.precision and narrower.family == "text":
            return True
        if self.enum or self.extension:
            return (self.enum, self.extension) == (narrower.enum, narrower.extension)
        if {self.kind, narrower.kind} == {"char", "varchar"}:
            return replace(self, kind=narrower.kind).holds(narrower)
        if self.kind == "bit":
            return self == narrower
        if self.kind != narrower.kind or self.precision is None or self.kind in _TIMES:
            return self.kind == narrower.kind
        more_scale = (self.scale or 0) - (narrower.scale or 0)
        return narrower.precision is not None and 0 <= more_scale <= self.precision - narrower.precision

    def is_cast_from(self, old: "ColumnType") -> bool:
        """Whether a column of the old type becomes this one by a cast, which gives its values another meaning."""
        return self.array == old.array and old.family in _CAST_FROM.get(self.kind, ())


MONEY_AS_NUMBER = ColumnType("numeric", 19, 2)
