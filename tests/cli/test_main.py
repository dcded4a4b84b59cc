import shutil

from helpers import command


def test_help_imports_nothing_heavy():
    imported = command("cutline", "--help", PYTHONPROFILEIMPORTTIME="1").stderr
    assert "typer" in imported
    assert not any(f" {name}\n" in imported for name in ("torch", "numpy", "pydantic"))


def test_results_are_utf8_whatever_the_locale(project, scenes, tmp_path):
    photo = shutil.copy(scenes[0], tmp_path / "照片.png")
    result = command("cutline", "caption", photo, "--model", project / "data/model", PYTHONIOENCODING="cp1252")
    assert result.stdout.startswith(f"{photo}\t")


def test_a_command_that_imported_timm_ends_silently():
    """Triton, which timm brings in, lists its objects as leaks unless Python collects them at the exit."""
    script = "import sys, timm; from cutline.cli.main import main; sys.argv = ['cutline', 'recipe']; main()"
    assert command("python", "-c", script).stderr == ""
