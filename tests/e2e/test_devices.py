"""The node, and each GPU as a whole, read through the real libdrm from made-up drivers."""

import csv
import errno
import io
import json
import os
import re
import shutil
from pathlib import Path

import pytest

from attaching import attach
from gpu_stand_in import AMD, GIB, HOLDER, INTEL, NVIDIA, Client, StandInNode, plant
from harness import (
    WORKLOADS,
    Recording,
    finish,
    is_running,
    process_status,
    rankflame,
    record,
    record_command,
    run,
    start,
    wait_for,
    wait_for_descendants,
)

pytestmark = pytest.mark.root

READING = ("load_pct", "used_bytes", "clock_mhz", "power_w")
NOTHING = (None, None, None, None)


@pytest.fixture
def node(work):
    return StandInNode(work / "node")


def begin(node, out, *steps):
    """Records a job that takes these steps and then waits for end()."""
    return start(*node.prefix, *record_command(out, HOLDER, *steps, "await=end", rate=99))


def end(recorder, out):
    Path("end").touch()
    return Recording(out, finish(recorder))


def by_address(recording):
    return {row["address"]: row for row in recording.table("devices")}


def readings(recording, gpu):
    rows = [row for row in recording.table("device_readings") if row["address"] == gpu.address]
    return [tuple(row[name] for name in READING) for row in rows]


def changes(values):
    return [value for i, value in enumerate(values) if i == 0 or value != values[i - 1]]


def notes(recording):
    return " ".join(text for (text,) in recording.sql("SELECT text FROM notes"))


def test_the_node_is_described_as_lscpu_and_meminfo_do(out):
    (row,) = record(out, "true").table("nodes")
    facts = {fact["field"]: fact["data"] for fact in json.loads(run("lscpu", "-J").stdout)["lscpu"]}
    cores = re.findall(r"^\d.*", run("lscpu", "--parse=SOCKET,CORE").stdout, re.M)
    memory_kib = re.search(r"MemTotal: +(\d+)", Path("/proc/meminfo").read_text())[1]
    assert row["cpu"] == facts["Model name:"]
    assert (row["cores"], row["cpus"]) == (len(set(cores)), len(cores))
    assert row["memory_bytes"] == int(memory_kib) * 1024


def test_without_a_gpu_no_monitor_is_started(node, out):
    node.pci_device("0000:03:00.0", 0x1A03, 0x2000).add_drm_nodes(["card"]).bind("ast")
    node.pci_device("0000:04:00.0", AMD, 0x515E).add_drm_nodes().bind("radeon")
    node.pci_device("0000:05:00.0", NVIDIA, 0x22A3, pci_class=0x068000).bind("nvidia-nvswitch")
    node.pci_device("0000:06:00.0", INTEL, 0x7D1D, pci_class=0x120000).bind("intel_vpu")
    recorder = begin(node, out, "tell=pid")
    wait_for(Path("pid").exists)
    (collector,) = wait_for_descendants(recorder.pid, "rf-collector")
    commands = run("ps", "-o", "args=", "--ppid", collector, status=None).stdout
    recording = end(recorder, out)
    assert "devices" not in commands
    assert recording.table("devices") == []
    assert recording.table("nodes")[0]["gpus"] == 0


def test_the_shortest_run_names_every_gpu_and_has_a_reading(node, out):
    amd, i915, xe = node.amdgpu(), node.i915(), node.xe()
    board = node.amdgpu("0001:05:00.0", model=0xFFF1, pci_class=0x120000)
    board.set({"product_name": "Instinct Next OAM\n"})
    nvidia = node.nvidia("0000:17:00.0", 0)
    unbound = node.pci_device("0000:18:00.0", NVIDIA, 0x20B0, 0x030200)
    other = node.pci_device("0000:19:00.0", 0x1ED5, 0x0201).add_drm_nodes().bind("mtgpu")
    ids = "1002  AMD\n\t56c0  Not this\n8086  Intel Corporation\n# 1\n\t56c0  ATS-M [Flex 170]\n"
    plant(node.path, {"misc/pci.ids": ids + "\t\t8086 e20b  A board\n8088  X\n\te20b  Nor this\n"})
    recording = record(out, "true", prefix=node.prefix)
    rows = by_address(recording)
    found = {key: (r["driver"], r["device"], r["memory_bytes"]) for key, r in rows.items()}
    assert "MI250X" in found[amd.address][1]
    assert found == {
        amd.address: ("amdgpu", found[amd.address][1], 64 * GIB),
        board.address: ("amdgpu", "Instinct Next OAM", 64 * GIB),
        i915.address: ("i915", "Intel ATS-M [Flex 170]", 16 * GIB),
        xe.address: ("xe", "Intel 8086:e20b", 12 * GIB),
        nvidia.address: ("nvidia", "NVIDIA H100 80GB HBM3", None),
        unbound.address: (None, "NVIDIA 10de:20b0", None),
        other.address: ("mtgpu", "GPU 1ed5:0201", None),
    }
    assert recording.table("nodes")[0]["gpus"] == 7
    assert readings(recording, amd)[0] == (37, 3 * GIB, 1700, 412)
    assert readings(recording, i915)[0] == (None, 3 * GIB, 2050, None)
    assert readings(recording, xe)[0] == (None, 5 * GIB, 2850, None)
    assert set(readings(recording, nvidia) + readings(recording, other)) <= {NOTHING}


def test_readings_follow_each_driver_over_time(node, out):
    amd, twin, i915, xe = node.amdgpu(), node.amdgpu("0000:c6:00.0"), node.i915(), node.xe()
    recorder = begin(node, out)
    amd.wait_until_read("answers/power_w")
    xe.wait_until_read("tile0/gt0/freq0/act_freq")
    i915.wait_until_read(f"{i915.card}/gt_act_freq_mhz")
    amd.set({"answers/load_percent": 99, "answers/memory": f"{64 * GIB} {60 * GIB}"})
    amd.set({"answers/clock_mhz": 800, "answers/power_w": 560})
    i915.set({f"{i915.card}/gt_act_freq_mhz": 300, "answers/memory": f"{16 * GIB} {9 * GIB}"})
    xe.set({"tile0/gt0/freq0/act_freq": 400, "answers/memory": f"{12 * GIB} {GIB}"})
    amd.wait_until_read("answers/power_w", 3)
    recording = end(recorder, out)

    def series(gpu, column):
        return changes([reading[READING.index(column)] for reading in readings(recording, gpu)])

    assert [series(amd, column) for column in READING] == [
        [37, 99],
        [3 * GIB, 60 * GIB],
        [1700, 800],
        [412, 560],
    ]
    assert set(readings(recording, twin)) == {(37, 3 * GIB, 1700, 412)}
    assert (series(i915, "clock_mhz"), series(xe, "clock_mhz")) == ([2050, 300], [2850, 400])
    assert series(i915, "used_bytes") == [3 * GIB, 9 * GIB]
    assert series(xe, "used_bytes") == [5 * GIB, GIB]
    rows = by_address(recording)
    for gpu, load, power in (i915, 75, 150), (xe, 40, 95):
        assert rows[gpu.address]["mean_load_pct"] == pytest.approx(load, abs=4)
        assert rows[gpu.address]["mean_power_w"] == pytest.approx(power, rel=0.06)
    assert re.search(r"load of an Intel GPU.*upper\s+bound", recording.summary(), re.S)
    assert amd.questions().count("answers/open") == 1


AMD_SYSFS = {
    "gpu_busy_percent": "88\n",
    "mem_info_vram_total": f"{32 * GIB}\n",
    "mem_info_vram_used": f"{5 * GIB}\n",
    "hwmon/hwmon7/name": "amdgpu\n",
    "hwmon/hwmon7/freq1_input": "1502000000\n",
    "hwmon/hwmon7/power1_average": f"{{fail {errno.EOPNOTSUPP}}}",
    "hwmon/hwmon7/power1_input": "290500000\n",
}


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ({"answers/open": f"{{fail {errno.EACCES}}}"}, "Permission denied.*join the group"),
        ({"answers/open": f"{{fail {errno.EPERM}}}"}, "not permitted.*batch system"),
        ({"answers/version": f"{{fail {errno.ENODEV}}}"}, "No such device.*dmesg"),
        ({"answers/is_working": 0}, "dmesg"),
        ({"drm/renderD128/dev": "226:140\n"}, "container"),
    ],
)
def test_sysfs_stands_in_for_a_render_node_that_cannot_be_used(node, out, fault, words):
    gpu = node.amdgpu().set(AMD_SYSFS | fault)
    client = Client(gpu)
    recorder = begin(node, out, client.open)
    client.wait_until_read()
    recording = end(recorder, out)
    assert set(readings(recording, gpu)) == {(88, 5 * GIB, 1502, 290.5)}
    assert by_address(recording)[gpu.address]["memory_bytes"] == 32 * GIB
    assert re.search(f"/dev/dri/renderD128 cannot be used.*{words}", notes(recording))


def test_what_a_driver_does_not_tell_is_not_measured(node, out):
    refusal = f"{{fail {errno.EINVAL}}}"
    amd = node.amdgpu().set({"answers/power_w": refusal, "answers/load_percent": 0xFFFF})
    amd.set({"answers/clock_mhz": refusal, "gpu_busy_percent": "lots\n"})
    # As they answer without CAP_PERFMON, and with the idle state off.
    i915 = node.i915().set({"answers/memory": f"{8 * GIB} 0", "hwmon/hwmon5/energy1_input": None})
    i915.set({f"{i915.card}/power/rc6_enable": "0\n", f"{i915.card}/gt_act_freq_mhz": "-5\n"})
    xe = node.xe().set({"answers/memory": f"{6 * GIB} 0", "hwmon/hwmon2/energy2_input": refusal})
    xe.set({"tile0/gt0/gtidle/idle_residency_ms": "0\n", "tile0/gt0/freq0/act_freq": ""})
    integrated = node.i915("0000:00:02.0").set({"answers/memory": ""})
    wedged = node.xe("0000:9b:00.0").set({"answers/memory": f"{{fail {errno.ECANCELED}}}"})
    recorder = begin(node, out)
    xe.wait_until_read("tile0/gt0/freq0/act_freq", 3)
    recording = end(recorder, out)
    rows = by_address(recording)
    assert set(readings(recording, amd)) == {(None, 3 * GIB, None, None)}
    assert set(readings(recording, i915)) == set(readings(recording, xe)) == {NOTHING}
    assert rows[i915.address]["memory_bytes"] == 8 * GIB
    for gpu in integrated, wedged:
        row = rows[gpu.address]
        assert (row["memory_bytes"], row["peak_used_bytes"]) == (None, None)
        assert row["peak_clock_mhz"] > 2000


def test_a_suspended_gpu_is_asked_nothing_until_it_wakes(node, out):
    amd = node.amdgpu().set(AMD_SYSFS).may_suspend("suspended")
    sleepers = [node.i915(), node.xe(), node.nvidia("0000:17:00.0", 0)]
    for gpu in sleepers:
        gpu.may_suspend("suspending")
    client = Client(sleepers[1])
    recorder = begin(node, out, client.open)
    amd.wait_until_read("power/runtime_status", 3)
    before_waking = amd.questions()
    amd.may_suspend("active").wait_until_read("gpu_busy_percent")
    recording = end(recorder, out)

    harmless = r"class|vendor|device|power/.*|product_name|mem_info_vram_total"
    for questions in before_waking, *(gpu.questions() for gpu in sleepers):
        assert [name for name in questions if not re.fullmatch(harmless, name)] == []
    assert client.readings == 0
    assert "information" not in (node.path / "log").read_text()
    assert changes(readings(recording, amd)) == [
        (0, None, None, None),
        (37, 3 * GIB, 1700, 412),
        (88, 5 * GIB, 1502, 290.5),
    ]
    assert "MI250X" in by_address(recording)[amd.address]["device"]
    (share,) = recording.table("device_shares")
    assert (share["busy_s"], share["peak_used_bytes"]) == (None, None)


def test_an_idle_gpu_is_left_to_suspend_unless_the_job_holds_it(node, out):
    idle = {"answers/load_percent": 0} | AMD_SYSFS | {"gpu_busy_percent": "0\n"}
    gpu = node.amdgpu().set(idle).may_suspend("active", delay_ms=600_000)
    client = Client(gpu)
    recorder = begin(node, out, "await=open", client.open)
    gpu.wait_until_read("power/runtime_status", 4)
    (monitor,) = wait_for_descendants(recorder.pid, "rf-devices")
    held = [os.readlink(link) for link in Path(f"/proc/{monitor}/fd").iterdir()]
    assert [path for path in held if "/dri/" in path] == []
    assert gpu.questions().count("gpu_busy_percent") == 1
    Path("open").touch()
    gpu.wait_until_read("gpu_busy_percent", 1)
    end(recorder, out)


def test_a_driver_that_is_loaded_later_is_read(node, out):
    gpu = node.pci_device("0000:c1:00.0", AMD, 0x740C).set({"answers/load_percent": 12})
    recorder = begin(node, out)
    gpu.wait_until_read("power/runtime_status")
    gpu.start_driver("amdgpu", f"{64 * GIB} {GIB}").wait_until_read("answers/load_percent", 1)
    (row,) = end(recorder, out).table("devices")
    assert (row["driver"], row["memory_bytes"], row["peak_load_pct"]) == ("amdgpu", 64 * GIB, 12)


@pytest.fixture
def hang(work):
    """A plant whose reader sleeps in the kernel, where not even KILL reaches it."""
    if not Path("/dev/fuse").exists():
        pytest.skip("this kernel has no FUSE")
    gate, switch = work / "tar-pit", work / "stalled"
    gate.mkdir()
    server = start(WORKLOADS / "stalling_fs", work, gate, switch)
    wait_for(gate.is_mount)
    switch.touch()
    yield f"{{reach {gate}/bottom}}"
    server.kill()
    run("umount", "--lazy", gate)


@pytest.mark.parametrize("question", ["answers/load_percent", "answers/open", "gpu_busy_percent"])
def test_a_driver_that_hangs_holds_up_nothing_else(node, out, hang, question):
    """Under sudo, since a process with a hung thread could not change its user."""
    stuck, sound = node.amdgpu(), node.amdgpu("0000:c6:00.0")
    stuck.set({"answers/load_percent": None}).set({question: hang})
    client = Client(sound).set(0, GIB)
    job = shutil.copy(HOLDER, ".")
    line = record_command(out, job, client.open, "await=end", rate=99)
    recorder = start(*node.prefix, *line, env={"SUDO_UID": 65534, "SUDO_GID": 65534})
    sound.wait_until_read("answers/power_w", 3)
    client.wait_until_read()
    (monitor,) = wait_for_descendants(recorder.pid, "rf-devices")
    recording = end(recorder, out)
    assert int(process_status(monitor)["Threads"]) > 1
    assert readings(recording, stuck) == []
    assert len(readings(recording, sound)) >= 2
    assert by_address(recording)[stuck.address]["driver"] == "amdgpu"
    assert recording.table("device_shares")[0]["peak_used_bytes"] == GIB
    assert re.findall(r"GPU (\S+) stopped answering", notes(recording)) == [stuck.address]


def test_a_share_that_hangs_is_reported_and_an_attached_job_is_let_go(node, out, hang):
    gpu = node.amdgpu()
    client = Client(gpu)
    client.set_text(hang)
    job = start(*node.enter, HOLDER, client.open, "tell=pid", "await=end")
    wait_for(Path("pid").exists)
    recorder = attach(out, "--pid", job.pid, "--duration", "1s", prefix=node.prefix)
    recording = Recording(out, finish(recorder))
    assert is_running(job.pid)
    assert client.readings == 1
    assert recording.table("device_shares") == []
    assert by_address(recording)[gpu.address]["mean_load_pct"] == 37
    assert "shares may be short or missing" in notes(recording)


def test_the_monitor_may_be_killed_and_never_outlives_the_collector(node, out):
    gpu = node.amdgpu()
    recorder = begin(node, out)
    gpu.wait_until_read("answers/power_w")
    os.kill(*wait_for_descendants(recorder.pid, "rf-devices"), 9)
    recording = end(recorder, out)
    assert readings(recording, gpu)[0] == (37, 3 * GIB, 1700, 412)
    assert "last readings are missing" in notes(recording)

    Path("end").unlink()
    recorder = begin(node, out)
    gpu.wait_until_read("answers/power_w")
    (monitor,) = wait_for_descendants(recorder.pid, "rf-devices")
    os.kill(*wait_for_descendants(recorder.pid, "rf-collector"), 9)
    wait_for(lambda: not is_running(monitor))
    end(recorder, out)


def test_a_hostile_name_stays_text(node, out):
    name = b"=cmd()\"',<script>\x1b[2J\xff%s%n\n'; DROP TABLE devices; --" + "é".encode() * 200
    node.amdgpu(model=0xFFF1).set({"product_name": name})
    recording = record(out, "true", prefix=node.prefix)
    table = rankflame("report", "--table", "devices", "--format", "csv", out).stdout
    (row,) = csv.DictReader(io.StringIO(table))
    for text in row["device"], recording.table("devices")[0]["device"]:
        assert "<script>\\x1b[2J\\xff%s%n\\x0a'; DROP TABLE devices; --é" in text
    assert "\x1b" not in recording.result.stderr + recording.summary()
