"""The recipes that need an engine or a batch system, checked with their own tools."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml

from dcv.doctor import examine, make_certificates
from tests.keys import using_keys
from tests.processes import ROOT, environment

DEPLOY = ROOT / "deploy"


def compose_command():
    for command in (["docker-compose"], ["docker", "compose"]):
        works = shutil.which(command[0]) and subprocess.run([*command, "version"]).returncode == 0
        if works:
            return command
    return pytest.skip("Docker Compose is not installed")


def test_compose_accepts_the_file_and_publishes_on_loopback_only(tmp_path):
    command = [*compose_command(), "-f", DEPLOY / "compose.yaml", "config", "--format", "json"]
    keys = make_certificates(tmp_path / "keys")
    config = json.loads(subprocess.check_output(command, env={**os.environ, "DASK_CONFIG": keys}))
    scheduler, worker = config["services"]["scheduler"], config["services"]["worker"]
    published = {(port["host_ip"], port["target"]) for port in scheduler["ports"]}
    assert published == {("127.0.0.1", 8786), ("127.0.0.1", 8787)} and "ports" not in worker
    assert Path(config["secrets"]["tls"]["file"]) == keys / "tls.yaml"
    assert f"DASK_CONFIG={worker['secrets'][0]['target']}" in (DEPLOY / "Dockerfile").read_text()


def closed(schema):
    """Kubernetes drops a field that the schema lacks, so a misspelt one must fail here."""
    if isinstance(schema, list):
        return [closed(part) for part in schema]
    if not isinstance(schema, dict):
        return schema
    shut = {"additionalProperties": False} if isinstance(schema.get("properties"), dict) else {}
    return shut | {name: closed(part) for name, part in schema.items()}


@pytest.mark.parametrize("kind", ["DaskCluster", "DaskAutoscaler"])
def test_the_manifest_fits_the_operators_schema(kind):
    package = importlib.util.find_spec("dask_kubernetes")
    if package is None:
        pytest.skip("dask-kubernetes, which ships the schema, is not installed")
    [file] = Path(package.origin).parent.glob(f"**/crds/{kind.lower()}.yaml")
    definition = yaml.load(file.read_text(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))["spec"]
    [version] = definition["versions"]
    objects = yaml.safe_load_all((DEPLOY / "kubernetes.yaml").read_text())
    [ours] = [each for each in objects if each["kind"] == kind]
    assert ours["apiVersion"] == f"{definition['group']}/{version['name']}"
    schema = closed(version["schema"]["openAPIV3Schema"]["properties"]["spec"])
    validator = jsonschema.Draft4Validator(schema)
    validator.validate(ours["spec"])
    assert not validator.is_valid({**ours["spec"], "misspelt": 1})


@pytest.mark.parametrize("recipe", [["sh", "start.sh", "scheduler"], [sys.executable, "slurm.py"]])
def test_nothing_starts_without_keys(recipe):
    if "slurm.py" in recipe:
        pytest.importorskip("dask_jobqueue")
    variables = {name: value for name, value in os.environ.items() if name != "DASK_CONFIG"}
    ended = subprocess.run(
        [*recipe, "127.0.0.1"],
        cwd=DEPLOY,
        env=variables,
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert ended.returncode and "DASK_CONFIG must name" in ended.stderr


def test_the_slurm_recipes_job_script_gives_a_healthy_worker(tmp_path):
    """Stand-ins for sbatch and scancel run the real job script, and end it."""
    pytest.importorskip("dask_jobqueue")
    if not shutil.which("setsid"):
        pytest.skip("setsid is not installed")
    for name, script in {
        "sbatch": 'cp "$1" job.sh; setsid env -i bash job.sh >job.log 2>&1 & echo $!',
        "scancel": 'kill -KILL "-$1" && touch cancelled',
    }.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o700)
    keys = make_certificates(tmp_path / "keys")
    variables = {"DASK_CONFIG": str(keys), "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    options = ["--port", "0", "--dashboard-port", "0", "--queue", "short", "--max-jobs", "1"]
    with subprocess.Popen(
        [sys.executable, DEPLOY / "slurm.py", "127.0.0.1", "--interface", "lo", *options],
        cwd=tmp_path,
        env=environment() | variables,
        stdout=subprocess.PIPE,
        text=True,
    ) as recipe:
        try:
            with using_keys(keys):
                checks = examine(recipe.stdout.readline().strip())
        finally:
            recipe.terminate()
    assert [check.detail for check in checks if not check.ok] == []
    assert checks[-1].name == "study" and checks[1].detail.startswith("Mutual TLS")
    script = (tmp_path / "job.sh").read_text()
    assert "#SBATCH -p short" in script and "#SBATCH --cpus-per-task=1" in script
    assert "Listening to: tls://127.0.0.1:" in " ".join((tmp_path / "job.log").read_text().split())
    assert "PRIVATE KEY" not in script and (tmp_path / "cancelled").exists()
