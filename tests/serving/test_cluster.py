import json
import subprocess
import sys
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from threading import Timer

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from uv import find_uv_bin

from conll_ner.runtime.errors import UserError
from conll_ner.serving.cluster import plan_actors


def is_loopback(host):
    address = ip_address(host)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def kill_descendants(process):
    for child in process.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            child.kill()


def test_rows_survive_a_killed_worker_under_uv_run(cli, articles):
    """Each short text counts as 100 characters, so these make several quick batches."""
    texts = [*articles[:3], None, *(f"Oslo {number}" for number in range(2600))]
    pq.write_table(pa.table({"id": range(len(texts)), "text": texts}), "in.parquet")
    assert cli("tag", "in.parquet", "-o", "plain.jsonl", fails=True) == "3"
    command = [find_uv_bin(), "run", "--no-project", "--offline", sys.executable]
    command += ["-m", "conll_ner", "tag", "in.parquet", "--ray", "--workers", "2"]
    with psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        watchdog = Timer(900, kill_descendants, [process])
        watchdog.daemon = True
        watchdog.start()
        lines, descendants = [process.stdout.readline()], process.children(recursive=True)
        actors, hosts, directories, script_names = [], set(), set(), set()
        for child in descendants:
            with suppress(psutil.NoSuchProcess):
                hosts |= {c.laddr.ip for c in child.net_connections() if c.status == "LISTEN"}
                actors += [child] * ("MapWorker" in " ".join(child.cmdline()))
                directories.add(child.cwd())
                script_names |= {Path(argument).name for argument in child.cmdline()}
        actor_niceness = {actor.nice() for actor in actors}
        for actor in actors:
            actor.kill()
        lines += process.stdout.readlines()
        row_error, *_, progress, _ = process.stderr.read().decode().splitlines()
        watchdog.cancel()
    assert max(actor_niceness) <= psutil.Process().nice()
    assert directories - {""} == {str(Path.cwd())}  # Ray's uv hook would run workers in a copy
    assert "log_monitor.py" in script_names
    assert "dashboard.py" not in script_names  # it queries cloud metadata addresses
    assert set(map(is_loopback, hosts)) == {True}
    assert (process.returncode, row_error) == (
        3,
        "in.parquet, row 4: 'text' is null. Give a string.",
    )
    assert progress.startswith("2,603 text(s)")
    plain = list(map(json.loads, Path("plain.jsonl").read_bytes().splitlines()))
    for entity in (span for row in plain for span in row["ents"]):
        entity["score"] = pytest.approx(entity["score"], abs=1.1e-4)
    assert list(map(json.loads, lines)) == plain
    _, alive = psutil.wait_procs(descendants, timeout=30)
    assert not [child for child in alive if child.status() != psutil.STATUS_ZOMBIE]


@pytest.mark.parametrize(
    ("resources", "device", "workers", "expected"),
    [
        ({"CPU": 8.0}, "auto", 0, (8, False)),
        ({"CPU": 8.0, "GPU": 2.0}, "auto", 0, (2, True)),
        ({"CPU": 8.0, "GPU": 2.0}, "cpu", 0, (8, False)),
        ({}, "cuda", 5, (5, True)),
    ],
)
def test_one_actor_per_gpu_or_else_per_core(resources, device, workers, expected):
    assert plan_actors(resources, device, workers) == expected


def test_invalid_options_are_rejected_before_ray_starts(cli):
    with pytest.raises(UserError, match="no GPU"):
        plan_actors({"CPU": 8.0}, "cuda", 0)
    Path("a.txt").touch()
    for address, message in (("ray://127.0.0.1:10001", "Ray Client"), ("head", "no Ray at")):
        assert message in cli("tag", "a.txt", "--ray", "--address", address, fails=True)
