"""NVIDIA's GPUs, through a stand-in for NVML on a made-up node."""

import os
import time
from pathlib import Path

import pytest

from cuda import CUDA, needs_nvml
from gpu_stand_in import GIB, HOLDER, StandInNode
from harness import MPIRUN, Recording, finish, record_command, start, wait_for

pytestmark = [pytest.mark.root, needs_nvml]

WITH_NVML = {"LD_LIBRARY_PATH": CUDA}
INITIAL_PID_NAMESPACE = 0xEFFFFFFC
NOT_SUPPORTED, NO_PERMISSION = "{fail 3}", "{fail 4}"


@pytest.fixture
def node(work):
    return StandInNode(work / "node")


def answer(gpu, **answers):
    return gpu.set({f"answers/nvml_{name}": value for name, value in answers.items()})


def h100(node, address, minor, name="NVIDIA H100 80GB HBM3"):
    return answer(
        node.nvidia(address, minor, name),
        handle="",
        name="H100 by NVML",
        memory=f"{80 * GIB} {5 * GIB}",
        load_percent=64,
        clock_mhz=1980,
        power_mw=512500,
        processes="",
        has_samples="",
    )


def summary(recording):
    return " ".join(recording.summary().split())


def test_each_gpu_has_the_readings_that_nvml_gives_or_a_cure(node, out):
    whole = h100(node, "0000:17:00.0", 0)
    split = answer(h100(node, "0000:2a:00.0", 1, "Unknown"), load_percent=NOT_SUPPORTED)
    denied = answer(h100(node, "0000:3d:00.0", 2), handle=NO_PERMISSION)
    asleep = h100(node, "0000:5d:00.0", 3).may_suspend("suspended")
    job = [HOLDER, "open=/dev/nvidia2", "tell=pid", "await=end"]
    recorder = start(*node.prefix, *record_command(out, *job), env=WITH_NVML)
    wait_for(Path("pid").exists)
    denied.wait_until_read("answers/nvml_handle", 8)
    Path("end").touch()
    recording = Recording(out, finish(recorder))

    devices = {row["address"]: row for row in recording.table("devices")}
    assert [devices[gpu.address]["memory_bytes"] for gpu in (whole, denied)] == [80 * GIB, None]
    assert devices[split.address]["device"] == "H100 by NVML"
    readings = {
        (row["address"], row["load_pct"], row["used_bytes"], row["clock_mhz"], row["power_w"])
        for row in recording.table("device_readings")
        if row["address"] != denied.address
    }
    assert readings == {
        (whole.address, 64, 5 * GIB, 1980, 512.5),
        (split.address, None, 5 * GIB, 1980, 512.5),
        (asleep.address, 0, None, None, None),
    }
    assert not [name for name in asleep.questions() if "nvml" in name]
    assert "NVML cannot reach it (Insufficient Permissions)" in summary(recording)


def test_each_rank_has_its_memory_and_an_estimate_of_its_busy_time(node, out):
    if os.stat("/proc/self/ns/pid").st_ino != INITIAL_PID_NAMESPACE:
        pytest.skip("NVML's pids are those of the initial PID namespace")
    shared, plain = h100(node, "0000:17:00.0", 0), h100(node, "0000:2a:00.0", 1)
    answer(plain, has_samples=NOT_SUPPORTED)
    job = [*MPIRUN["openmpi"]]
    for rank, minor in enumerate([0, 0, 1]):
        job += ["-n", 1, HOLDER, f"open=/dev/nvidia{minor}", "dup", f"tell=pid{rank}"]
        job += ["await=end", ":"]
    line = record_command(out, "env", "-u", "LD_PRELOAD", *job[:-1], rate=99)
    recorder = start(*node.prefix, *line, env=WITH_NVML)
    files = [Path(f"pid{rank}") for rank in range(3)]
    pids = [int(wait_for(lambda path=path: path.exists() and path.read_text())) for path in files]
    # The list is longer than the room that is first made for it.
    strangers = "".join(f"{1 << 22 | number} 1 0\n" for number in range(70))

    def plant(first_bytes, percents):
        ours = f"{pids[0]} {first_bytes} {percents[0]}\n{pids[1]} {GIB} {percents[1]}\n"
        answer(shared, processes=strangers + ours)
        shared.wait_until_read("answers/nvml_has_samples", 3)

    answer(plain, processes=f"{pids[2]} {7 * GIB} 0")
    plant(2 * GIB, (0, 0))
    began = time.monotonic()
    plant(3 * GIB, (60, 20))
    plant(GIB, (0, 0))
    longest_s = time.monotonic() - began + 1
    plain.wait_until_read("answers/nvml_has_samples")
    Path("end").touch()
    recording = Recording(out, finish(recorder))

    shares = {row["rank"]: row for row in recording.table("device_shares")}
    assert {rank: (row["address"], row["peak_used_bytes"]) for rank, row in shares.items()} == {
        0: (shared.address, 3 * GIB),
        1: (shared.address, GIB),
        2: (plain.address, 7 * GIB),
    }
    assert 0.6 * 0.1 < shares[0]["busy_s"] < 0.6 * longest_s
    assert shares[0]["busy_s"] == pytest.approx(3 * shares[1]["busy_s"], rel=0.02)
    assert shares[2]["busy_s"] is None
    assert "is an estimate, from NVML's samples" in summary(recording)
