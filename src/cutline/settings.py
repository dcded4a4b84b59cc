"""Reading params.yaml into the typed settings that each part declares."""

import io
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError
from ruamel.yaml import YAML, YAMLError

from cutline.errors import CutlineError

Count = Annotated[int, Field(ge=0, strict=True)]
Size = Annotated[int, Field(ge=1, strict=True)]
Share = Annotated[float, Field(ge=0, lt=1)]
Weight = Annotated[float, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]


class Settings(BaseModel):
    """The base of every group of settings. A setting added after a release needs a default."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)


def unknown(what: str, name: object, choices: Iterable[str]) -> CutlineError:
    """The error for a mistyped name."""
    choices = list(choices)
    guess = "".join(
        f" Did you mean {close}?" for close in get_close_matches(str(name).rpartition(".")[2], choices, n=1)
    )
    return CutlineError(f"unknown {what} {name!r}.{guess} The choices are: {', '.join(choices)}.")


def parse[T](kind: type[T], value: object, where: str = "") -> T:
    """`value` as a `kind`, or an error that names the setting at fault."""
    try:
        return TypeAdapter(kind).validate_python(value)
    except ValidationError as invalid:
        # A mistyped key also shows as a missing one; the mistyped one says more.
        error = min(invalid.errors(), key=lambda error: error["type"] != "extra_forbidden")
    name = ".".join(str(part) for part in (where, *error["loc"]) if part != "")
    if error["type"] == "extra_forbidden":
        raise unknown("setting", name, getattr(kind, "model_fields", ()))
    if error["type"] == "missing":
        raise CutlineError(f"the setting {name} is missing from params.yaml.")
    given = "" if isinstance(error["input"], dict) else f" (got {error['input']!r})"
    raise CutlineError(f"{name or 'settings'}: {error['msg'].removeprefix('Value error, ')}{given}.")


def load_yaml(text: str | bytes, name: object, editable: bool = False) -> Any:
    """YAML 1.2, as DVC reads it. What is `editable` keeps its comments and layout through `dump_yaml`."""
    yaml = YAML(typ="rt" if editable else "safe", pure=True)
    yaml.preserve_quotes = True
    try:
        return yaml.load(text)
    except YAMLError as error:
        raise CutlineError(f"{name} is not valid YAML: {' '.join(str(error).split())[:300]}") from None


def dump_yaml(values: object) -> str:
    yaml = YAML()
    yaml.width = 4096
    yaml.indent(sequence=4, offset=2)
    yaml.representer.add_representer(type(None), lambda r, _: r.represent_scalar("tag:yaml.org,2002:null", "null"))
    yaml.dump(values, buffer := io.StringIO())
    return buffer.getvalue()


class Params:
    """The contents of a params.yaml."""

    def __init__(self, values: dict[str, Any]) -> None:
        self.values = values

    @classmethod
    def read(cls, path: Path) -> "Params":
        values = load_yaml(path.read_bytes(), path)
        if not isinstance(values, dict):
            raise CutlineError(f"{path} holds no settings.")
        return cls(values)

    def get[T](self, key: str, kind: type[T]) -> T:
        """The value or section at a dotted key."""
        value: Any = self.values
        for part in key.split("."):
            if not isinstance(value, dict) or part not in value:
                raise CutlineError(f"the setting {key} is missing from params.yaml.")
            value = value[part]
        return parse(kind, value, key)

    def choice(self, key: str) -> tuple[str, Any]:
        """The name that `dataset`, `encoder` or `decoder` holds, and that entry of its table."""
        name, table = self.get(key, str), self.get(f"{key}s", dict)
        if name not in table:
            raise unknown(key, name, table)
        return name, table[name]
