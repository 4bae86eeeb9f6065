import re
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def blocks(kind):
    page = (ROOT / "docs" / f"tutorial-{kind}.md").read_text("utf-8")
    return re.findall(r"^```(\w+)\n(.*?)^```", page, re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("kind", ["function", "executable", "filter"])
def test_a_tutorial_quotes_its_starter_which_is_ready_to_run(kind, dawf_here):
    files = [each for each in (ROOT / "pipelines" / f"starter-{kind}").iterdir() if each.is_file()]
    for language, text in blocks(kind):
        assert language in ("sh", "py") or any(text in each.read_text("utf-8") for each in files)
    assert "Ready to run" in dawf_here("check", f"starter-{kind}")[1]


@pytest.mark.parametrize(
    "kind",
    [
        *(pytest.param(each, marks=pytest.mark.long) for each in ("function", "executable")),
        "filter",
    ],
)
def test_a_tutorial_can_be_followed_with_no_warning(kind, dawf_here, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for language, text in blocks(kind):
        if language == "py":
            exec(text, {})
        for line in text.splitlines() if language == "sh" else ():
            _, *arguments = shlex.split(line)
            status, printed = dawf_here(*arguments, *["--backend=serial"] * ("run" in arguments))
            assert status == 0, printed
