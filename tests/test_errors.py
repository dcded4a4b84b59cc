"""Control characters in a file name never reach the terminal."""

import pytest

from cutline.errors import CutlineError, as_command, say

NAME = "é\x1b]0;title\x07\x9b2J\r.png"
ESCAPED_NAME = r"é\x1b]0;title\x07\x9b2J\r.png"


def test_a_message_is_escaped_and_keeps_its_layout(capsys):
    say(f"Skipped:\n\t{NAME}")
    assert capsys.readouterr().err == f"Skipped:\n\t{ESCAPED_NAME}\n"
    assert str(CutlineError(str(CutlineError(NAME)))) == ESCAPED_NAME


@pytest.mark.parametrize("error_type", [CutlineError, OSError, RuntimeError, ValueError])
def test_an_error_or_a_traceback_is_escaped(error_type):
    with pytest.raises(SystemExit) as caught, as_command():
        raise error_type(NAME)
    assert caught.value.code.endswith(ESCAPED_NAME)
    assert caught.value.code.startswith("error: " if error_type in (CutlineError, OSError) else "Traceback")


@pytest.mark.parametrize("arguments", [[NAME], ["export", "a", NAME], ["caption", f"--{NAME}"], ["caption", "-\x07"]])
def test_a_usage_error_from_a_shell_glob_is_escaped(cutline, arguments):
    status, _, stderr = cutline(*arguments)
    assert status == 2
    assert stderr.replace("\n", "").isprintable()
