import os
import pty
import re
from contextlib import suppress

from tests.processes import run_script, start_script

STUDY = """
    import dcv
    from tests.models import Probe
    from tests.parity import regression_data
    with dcv.options(n_jobs=2):
        space = dict(act=["fit", "raise"], shift=[0, 1])
        dcv.search(Probe(seconds=0.2), space, *regression_data(), scoring="mae", refit=False)
"""


def test_a_terminal_shows_how_far_it_is_and_where_the_dashboard_is(tmp_path):
    screen, terminal = pty.openpty()
    script = start_script(tmp_path, STUDY, stderr=terminal)
    os.close(terminal)
    shown = b""
    with suppress(OSError), open(screen, "rb", buffering=0) as reader:
        while chunk := reader.read(4096):
            shown += chunk
    assert script.communicate()[0] == "" and script.returncode == 0
    text = shown.decode()
    assert re.search(r"\d+/20 trials, 00:00:0\d left", text)
    assert re.search(r"20/20 trials, 10 failed, best mae 1\.\d+", text)
    assert "http://127.0.0.1:" in text


def test_it_is_silent_when_piped(tmp_path):
    assert run_script(tmp_path, STUDY) == ("", "")
