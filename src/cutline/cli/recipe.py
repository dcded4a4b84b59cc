"""`cutline recipe`."""

from typing import Annotated

from typer import Argument, Option

from cutline.errors import CutlineError, say
from cutline.tables import table


def recipe(
    name: Annotated[str | None, Argument(metavar="[NAME]")] = None,
    apply: Annotated[bool, Option("--apply", help="Write it into params.yaml.")] = False,
) -> None:
    """List the recipes, show one, or apply it."""
    from cutline.project import recipes
    from cutline.project.dvc import PARAMS

    if name and apply:
        if changes := recipes.apply_recipe(name, PARAMS):
            print(table([("Setting", "Was", "Now"), *changes]))
        say(f"{PARAMS} now holds the {name} recipe, with your own data, files and machine settings as they were.")
    elif apply:
        raise CutlineError(f"name the recipe to apply: {', '.join(recipes.recipe_names())}.")
    elif name:
        print(recipes.recipe_text(name), end="")
    else:
        print(table([("Recipe", "System"), *((name, recipes.summary(name)) for name in recipes.recipe_names())]))
