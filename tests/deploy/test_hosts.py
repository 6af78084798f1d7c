import json
import subprocess
import sys

from numpy.testing import assert_allclose

from dcv.doctor import make_certificates
from tests.deploy.hosts import Hosts
from tests.processes import ROOT, wait_until

START = ROOT / "deploy" / "start.sh"
# The least that Dask allows. With its defaults, the test would only take longer.
IMPATIENT = {
    "DASK_DISTRIBUTED__COMM__TIMEOUTS__TCP": "11s",
    "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "10s",
}

MODEL = """
import os, pathlib, time
from sklearn.linear_model import Ridge

class Stalls(Ridge):
    def fit(self, X, y):
        if os.environ.get("IS_DOOMED"):
            pathlib.Path("fitting").touch()
            time.sleep(600)
        return super().fit(X, y)
"""

STUDY = """
import asyncio, json, ssl, sys
from distributed import Client
from distributed.comm import connect
from sklearn.datasets import make_regression
from sklearn.tree import DecisionTreeRegressor
import dcv
from dcv.doctor import examine
from model import Stalls

address = sys.argv[1]
X, y = make_regression(300, 8, noise=30, random_state=0)

def studies():
    bootstrap = dcv.bootstrap(DecisionTreeRegressor(max_depth=3), X, y, n_replicates=40)
    search = dcv.search(Stalls(), {"alpha": [0.1, 1, 10, 100]}, X, y, refit=False)
    return [each.scores["score"].tolist() for each in (bootstrap, search)]

async def is_let_in(address, **how):
    try:
        (await connect(address, timeout=1, **how)).abort()
    except OSError:
        return False
    return True

with Client(address, timeout=60, set_as_default=False) as client:
    client.wait_for_workers(2, timeout=60)
    workers = client.scheduler_info()["workers"]
    ports = [address, *workers, *(worker["nanny"] for worker in workers.values())]
    with_key = client.security.get_connection_args("client")["ssl_context"]
without_key = ssl.create_default_context()
without_key.check_hostname, without_key.verify_mode = False, ssl.CERT_NONE
print(json.dumps({
    "TLS ports": [each for each in ports if each.startswith("tls://")],
    "with key": asyncio.run(is_let_in(address, ssl_context=with_key)),
    "without key": asyncio.run(is_let_in(address, ssl_context=without_key)),
    "without TLS": asyncio.run(is_let_in(address.replace("tls", "tcp"))),
    "faults": [check.detail for check in examine(address) if not check.ok],
}), flush=True)
input()
with dcv.options(client=address):
    there = studies()
with dcv.options(n_jobs=1):
    print(json.dumps([there, studies()]))
"""


def test_a_tls_cluster_of_several_hosts_survives_losing_one(tmp_path):
    with Hosts(tmp_path, make_certificates(tmp_path / "made")) as hosts:
        for host in ("head", "steady", "doomed", "caller"):
            hosts.add(host)
        address = f"tls://{hosts.addresses['head']}:8786"
        hosts.start("head", START, "scheduler", hosts.addresses["head"], variables=IMPATIENT)
        for host, extra in (("steady", {}), ("doomed", {"IS_DOOMED": "1"})):
            hosts.start(
                host, START, "worker", address, "--nworkers", 1, variables=IMPATIENT | extra
            )
        (tmp_path / "caller" / "model.py").write_text(MODEL)
        (tmp_path / "caller" / "study.py").write_text(STUDY)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        caller = hosts.start("caller", sys.executable, "study.py", address, **pipes)

        found = json.loads(caller.stdout.readline())
        listening = {port for host in hosts.addresses for port in hosts.listeners(host)}
        exposed = {each.split(":")[-1] for each in listening if not each.startswith("127.0.0.1:")}
        assert exposed == {each.split(":")[-1] for each in found.pop("TLS ports")}
        assert "127.0.0.1:8787" in listening
        assert found == {"with key": True, "without key": False, "without TLS": False, "faults": []}

        print(file=caller.stdin, flush=True)
        wait_until((tmp_path / "doomed" / "fitting").exists)
        hosts.cut_off("doomed")
        there, here = json.loads(caller.communicate(timeout=90)[0])
    assert [len(scores) for scores in here] == [40, 20]
    for got, expected in zip(there, here, strict=True):
        assert_allclose(got, expected, rtol=1e-12)
