import subprocess
import sys

import pytest

from tests.processes import ROOT, environment

EXAMPLES = sorted((ROOT / "examples").glob("*.py"))


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_runs_and_leaves_its_report(example, tmp_path, request):
    # Starting another cluster would take longer than all the examples' work.
    is_on_cluster = example.stem == "cluster_search"
    arguments = [request.getfixturevalue("cluster").scheduler_address] if is_on_cluster else []
    command = [sys.executable, example, *arguments]
    done = subprocess.run(command, cwd=tmp_path, env=environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "estimate" in done.stdout
    assert "95% interval" in (tmp_path / f"{example.stem}.html").read_text("utf-8")
