import logging
import sys
from types import SimpleNamespace

import pytest

from handful.cli import main


@pytest.fixture
def handful(toy_task, toy_models, monkeypatch, capsys):
    """Runs the command in this process, in the folder that holds `support` and `target`."""
    monkeypatch.chdir(toy_task.support.parent)
    monkeypatch.setenv("HANDFUL_MODELS", str(toy_models))
    monkeypatch.setattr(logging.getLogger("handful"), "handlers", [])

    def run(line, *more):
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as end:
            patch.setattr(sys, "argv", ["handful", *line.split(), *more])
            patch.setattr(sys, "stdout", sys.stdout)
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(status=end.value.code or 0, out=out, err=err)

    return run
