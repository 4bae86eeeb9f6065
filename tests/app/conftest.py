import sys

import pytest

from dawf.app.cli import main


@pytest.fixture
def dawf_here(monkeypatch, capsys):
    """The command line in this process: its exit status and all that it printed."""

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["dawf", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, "".join(capsys.readouterr())

    return call
