import json
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from threadpoolctl import threadpool_limits

import dcv
from dcv.cli.app import app

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """On a busy machine, threads make small fits many times slower."""
    with threadpool_limits(1):
        yield


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Runs a command in this process, in a folder that holds penguins.csv."""
    shutil.copy(EXAMPLES / "penguins.csv", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(line, status=0):
        with dcv.options(n_jobs=1):
            done = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
        assert done.exit_code == status, done.output
        return done

    return run


@pytest.fixture
def rows(command):
    """The summary of a command."""
    return lambda line: json.loads(command(f"{line} --format json").stdout)
