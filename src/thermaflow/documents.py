"""The typed document that a property's job gives, and what can be read off its fields."""

from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any, Generic, Literal, NamedTuple, TypeVar, get_args

import orjson
from monty.json import jsanitize
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer

from thermaflow.material import PlainStructure, as_plain, as_species, to_sites

SCHEMA_VERSION = 2

Record = dict[str, Any]  # a document as it is stored: plain JSON


def inert(settings: Any) -> Any:
    """As JSON values, without the marks by which jobflow would turn them back into objects."""
    text = orjson.dumps(jsanitize(settings, strict=True, enum_values=True), float)
    return orjson.loads(text.replace(b'"@module":', b'"module":'))


def as_structure(given: Any) -> Any:
    from pymatgen.core import Structure

    if not isinstance(given, Mapping):
        return given
    plain = as_plain(given)
    sites = plain["lattice"], plain["species"], plain["coords"]
    return Structure(*sites, site_properties=plain.get("site_properties"))


def plain_of(structure: Any) -> PlainStructure:
    return {
        "lattice": structure.lattice.matrix.tolist(),
        "species": [as_species({k.symbol: v for k, v in s.species.items()}) for s in structure],
        "coords": structure.frac_coords.tolist(),
        "site_properties": structure.site_properties,
    }


if TYPE_CHECKING:
    from pymatgen.core import Structure as Crystal
else:  # pymatgen takes a second to import, which reading rows need not pay
    Crystal = Annotated[
        Any,
        BeforeValidator(as_structure),
        PlainSerializer(lambda structure: to_sites(plain_of(structure)), when_used="unless-none"),
    ]


class Quantity(NamedTuple):
    """How a field of `Values` is shown and learned."""

    unit: str | None = None  # "1" for a pure number, and None for what is no quantity
    heading: str | None = None  # in printed tables, which leave out a field without one
    # "number" can be learned, as can each of a "series", which runs parallel to `temperatures`.
    shape: Literal["number", "series", "other"] = "other"


def quantity(
    unit: str,
    description: str,
    heading: str | None = None,
    series: bool = False,
    title: str = "",
    default: Any = ...,
) -> Any:
    """A field with a unit. With `series`, it lists one number for each temperature.

    `title` is what the report calls it, where its name would not do.
    """
    extra: dict[str, Any] = {"unit": unit, "heading": heading, "series": series}
    return Field(default, title=title or None, description=description, json_schema_extra=extra)


class Fields(BaseModel):
    """Read by attribute or by key."""

    model_config = ConfigDict(defer_build=True)

    def keys(self) -> list[str]:
        return [*type(self).model_fields, *(self.model_extra or ())]

    def items(self) -> list[tuple[str, Any]]:
        return [(name, getattr(self, name)) for name in self.keys()]

    def __iter__(self) -> Any:
        return iter(self.keys())

    def __len__(self) -> int:
        return len(self.keys())

    def get(self, name: str, default: Any = None) -> Any:
        return getattr(self, name) if name in self else default

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise KeyError(name)
        return getattr(self, name)

    def __contains__(self, name: str) -> bool:
        return name in type(self).model_fields or name in (self.model_extra or ())


class Values(Fields):
    """What a property found. Each field becomes a column of the material's row."""

    model_config = ConfigDict(extra="allow")

    @classmethod
    @cache
    def quantities(cls) -> dict[str, Quantity]:
        described = {}
        for name, field in cls.model_fields.items():
            extra: Any = field.json_schema_extra or {}
            is_optional = field.annotation == float | None and not field.is_required()
            is_number = (field.annotation is float or is_optional) and "unit" in extra
            shape: Any = "series" if extra.get("series") else "number" if is_number else "other"
            described[name] = Quantity(extra.get("unit"), extra.get("heading"), shape)
        return described


V = TypeVar("V", bound=Values)
NoValues = Annotated[dict[str, Any], Field(max_length=0)]


class Document(Fields, Generic[V]):
    """One property of one crystal, with where it came from."""

    property: str = Field(description="Its name in campaigns, such as bulk_modulus")
    status: Literal["ok", "failed", "unconverged", "unstable"]
    reason: str | None = Field(None, description="Why the status is not ok")
    blocked_by: str | None = Field(None, description="The upstream step whose trouble this is")
    structure: Crystal | None = Field(None, description="The relaxed primitive cell")
    values: NoValues | V = Field(union_mode="left_to_right", description="Empty unless ok")
    details: dict[str, Any] = Field({}, description="Evidence, such as the points of a fit")
    arrays: Any = Field(None, description="Large arrays that later steps need")
    units: dict[str, str] = Field(description="Of the values")
    settings: dict[str, Any] = Field(description="As they were used, with defaults filled in")
    engine: dict[str, Any]
    versions: dict[str, str]
    key: str = Field(description="Equal keys mean equal results")
    inputs: dict[str, str] = Field(description="The keys of the upstream steps")
    calculations: list[str] = Field([], description="The keys of its DFT calculations")
    dir_name: str | None = Field(None, description="The folder of the last of those")
    completed_at: str = Field(description="ISO 8601, in UTC")
    seconds: float = 0.0
    filing: dict[str, Any] = Field({}, repr=False, description="Its place in the store's rows")
    schema_version: int = SCHEMA_VERSION

    @classmethod
    def values_class(cls) -> type[Values]:
        declared = get_args(cls.model_fields["values"].annotation)[1]
        return declared if isinstance(declared, type) else Values
