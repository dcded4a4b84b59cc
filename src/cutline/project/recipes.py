"""Recipes: whole systems, each the default settings plus a short file of overrides."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from cutline.errors import CutlineError
from cutline.files import replacing
from cutline.settings import Params, dump_yaml, load_yaml, unknown

# `dvc exp run -S` rewrites a params.yaml, so the recipe `default` is a copy of the defaults that stays as it is.
FOLDER = Path(__file__).with_name("recipes")
TABLES = ("datasets", "encoders", "decoders")
# What a project from before a setting gets, where the setting's default would change its results.
OLD_DEFAULTS = {"vocab.kind": "words"}


def recipe_names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.yaml"))


def recipe_text(name: str) -> str:
    if name not in recipe_names():
        raise unknown("recipe", name, recipe_names())
    return (FOLDER / f"{name}.yaml").read_text("utf-8")


def summary(name: str) -> str:
    return recipe_text(name).partition("\n")[0].removeprefix("# ")


def leaves(values: Mapping[str, Any], path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping) and value:
            yield from leaves(value, (*path, key))
        else:
            yield (*path, key), value


def override(values: Any, path: Sequence[str], value: object) -> None:
    """Set a setting. Only the tables of encoders and decoders take keys that they do not have."""
    for depth, key in enumerate(path):
        if not isinstance(values, dict):
            raise CutlineError(f"{'.'.join(path[:depth])} is a single setting, and has no {key}.")
        if key not in values and not (depth and path[0] in TABLES[1:]):
            raise unknown("setting", ".".join(path[: depth + 1]), values)
        if depth < len(path) - 1:
            values = values.setdefault(key, {})
    values[path[-1]] = value


def compose(recipe: str = "default", assignments: Sequence[str] = ()) -> Any:
    """The whole settings of a recipe, with their comments, after some `key=value` assignments."""
    values = load_yaml(recipe_text(recipe), recipe, editable=True)
    if recipe != "default":
        overrides, values = values, compose(values.pop("based_on", "default"))
        for path, value in leaves(overrides):
            override(values, path, value)
    assign(values, assignments)
    return values


def assign(values: Any, assignments: Sequence[str]) -> None:
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise CutlineError(f"-S takes key=value, and {assignment!r} has no =.")
        is_path = key.strip() in ("data_dir", "train.init_from") and not text.startswith(("'", '"'))
        value = text if is_path else load_yaml(text, f"the value of {key}", editable=True)
        override(values, key.strip().split("."), value)


def write_params(path: Path, values: Any) -> None:
    with replacing(path) as scratch:
        scratch.write_text(dump_yaml(values), "utf-8")


def apply_recipe(name: str, path: Path) -> list[tuple[str, object, object]]:
    """Rewrite a params.yaml as the recipe, but for what is the user's own. Returns the changes: key, old, new."""
    if not path.exists():
        raise CutlineError(f"there is no {path} here. Run this inside a project, or make one with `cutline init`.")
    old, values = Params.read(path).values, compose(name)
    kept = [("data_dir",), ("train", "init_from"), ("runtime",), ("datasets", "custom"), ("datasets", "coco_karpathy")]
    kept += [("dataset",)] * (old.get("dataset") == "custom")
    kept += [(table, key) for table in TABLES for key in old.get(table, {}) if key not in values[table]]
    for key, entry in old.get("encoders", {}).items():
        if entry.get("repository") and Path(entry["repository"]).expanduser().is_dir():
            kept += [("encoders", key, part) for part in ("backbone", "repository", "file")]
    before = dict(leaves(old))
    for key, value in before.items():
        if any(key[: len(start)] == start for start in kept):
            override(values, key, value)
    previous = load_yaml(path.read_bytes(), path, editable=True)
    for key in (key for key in previous if key not in values):  # The sections of the user's own stages.
        values[key] = previous[key]
    write_params(path, values)
    after = dict(leaves(Params.read(path).values))
    pairs = [(".".join(key), before.get(key, "-"), after.get(key, "-")) for key in before | after]
    return [(key, was, now) for key, was, now in pairs if was != now]


def add_new_settings(path: Path) -> list[str]:
    """Give a params.yaml the settings that it lacks, and change none that it has. Returns their names."""
    values = load_yaml(path.read_bytes(), path, editable=True)
    if added := list(_add_missing(values, compose(), "")):
        write_params(path, values)
    return added


def _add_missing(values: Any, defaults: Any, prefix: str) -> Iterator[str]:
    for key, default in defaults.items():
        if key not in values:
            values[key] = OLD_DEFAULTS.get(prefix + key, default)
            if key in defaults.ca.items and not values.fa.flow_style():
                values.ca.items[key] = defaults.ca.items[key]  # Its comment.
            yield prefix + key
        # An encoder's entry describes one set of weights, and a part of another entry would not fit them.
        elif isinstance(default, dict) and isinstance(values[key], dict) and prefix != "encoders.":
            yield from _add_missing(values[key], default, f"{prefix}{key}.")
