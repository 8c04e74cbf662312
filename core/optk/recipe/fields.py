"""The kinds of value that recipe keys take."""

from typing import Annotated, Any, TypeAlias

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field


def _listed(value: Any) -> Any:
    return [] if value is None else [value] if isinstance(value, str | int) else value


def _spelt(value: Any) -> Any:
    """YAML reads the label 1 as a number, and the label true as a truth value."""
    return str(value).lower() if isinstance(value, int | float) else value


Count: TypeAlias = Annotated[int, Field(gt=0, le=10**15)]
Layers: TypeAlias = Annotated[int, Field(gt=0, le=1000)]
Positive: TypeAlias = Annotated[float, Field(gt=0)]
Share: TypeAlias = Annotated[float, Field(ge=0, lt=1)]
Name: TypeAlias = Annotated[str, Field(min_length=1)]
Word: TypeAlias = Annotated[Name, BeforeValidator(_spelt)]
ONE_OR_A_LIST = BeforeValidator(_listed)
Paths: TypeAlias = Annotated[list[Name], ONE_OR_A_LIST]
Words: TypeAlias = Annotated[list[Word], ONE_OR_A_LIST]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


def key(default: Any, meaning: str) -> Any:
    """Its meaning goes into the JSON Schema, and from there into the manual."""
    return Field(default, description=meaning)
