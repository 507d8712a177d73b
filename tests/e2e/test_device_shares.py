"""Each rank's share of each GPU, from made-up fdinfo and KFD records of real processes."""

import re
import signal
from pathlib import Path

import pytest

from attaching import attach
from gpu_stand_in import GIB, HOLDER, MIB, NVIDIA_MAJOR, Client, StandInNode
from harness import MPIRUN, WORKLOADS, Recording, finish, record_command, start, wait_for

pytestmark = pytest.mark.root

COMPUTE_QUEUE, COPY_QUEUE = 0, 1
INITIAL_PID_NAMESPACE = 0xEFFFFFFC


@pytest.fixture
def node(work):
    return StandInNode(work / "node")


def ranks(*steps_of_each):
    """A job whose ranks take these steps, tell their pids in pid0 and so on, and await the end."""
    command = [*MPIRUN["openmpi"]]
    for rank, steps in enumerate(steps_of_each):
        command += ["-n", 1, HOLDER, *steps, f"tell=pid{rank}", "await=end", ":"]
    return command[:-1]


def launch(node, out, command, around=(), options=(), **start_options):
    line = record_command(out, "env", "-u", "LD_PRELOAD", *command, rate=99, options=options)
    return start(*around, *node.prefix, *line, **start_options)


def pid_of(rank):
    path = Path(f"pid{rank}")
    return int(wait_for(lambda: path.exists() and path.read_text()))


def outcome(recorder, out):
    Path("end").touch()
    return Recording(out, finish(recorder))


def shares(recording):
    """Seconds, bytes and whether kernels are unseen, by rank and address."""
    rows = recording.table("device_shares")
    found = {
        (row["rank"], row["address"]): (
            row["busy_s"],
            row["peak_used_bytes"],
            row["unseen_kernels"],
        )
        for row in rows
    }
    assert len(found) == len(rows), rows
    return found


def summary(recording):
    return " ".join(recording.summary().split())


def test_two_ranks_have_their_own_time_and_peak_on_each_driver(node, out):
    gpus = [node.amdgpu(), node.i915(), node.xe()]
    first, second = ([Client(gpu) for gpu in gpus] for _ in range(2))
    extra = Client(gpus[0])
    steps = [client.open for client in (*first, extra)], [client.open for client in second]
    recorder = launch(node, out, ranks(*steps))
    for seconds, size in (0.25, 1), (0.5, 3), (0.4, 2), (0.75, 2):  # a counter may step back
        extra.set(seconds / 5, 100 * MIB)
        for client in first:
            client.set(seconds, size * GIB)
        for client in second:
            client.set(seconds * 2, size * 500 * MIB)
        first[0].wait_until_read()
    second[-1].wait_until_read()
    recording = outcome(recorder, out)
    amd, i915, xe = (gpu.address for gpu in gpus)
    assert shares(recording) == {
        (0, amd): (0.9, 3 * GIB + 100 * MIB, 1),
        (0, i915): (0.75, 3 * GIB, 1),
        (0, xe): (pytest.approx(0.75, rel=0.05), 3 * GIB, 1),
        (1, amd): (1.5, 1500 * MIB, 1),
        (1, i915): (1.5, 1500 * MIB, 1),
        (1, xe): (pytest.approx(1.5, rel=0.05), 1500 * MIB, 1),
    }
    assert re.search(r"Ranks 0.1 held .* not seen.*no submission was seen", summary(recording))


def test_a_client_counts_once_however_it_is_shared(node, out):
    gpu = node.amdgpu()
    client = Client(gpu).set(2, GIB)
    job = [HOLDER, "await=go", client.open, "dup", "fork", "fork", "await=end"]
    recorder = launch(node, out, job)
    gpu.wait_until_read("answers/power_w", 4)
    Path("go").touch()
    client.wait_until_read(24)
    client.set(3, GIB).wait_until_read(16)
    recording = outcome(recorder, out)
    (root,) = recording.sql("SELECT min(id) FROM processes")[0]
    uses = recording.sql("SELECT process, busy_ns, peak_memory_bytes FROM device_uses")
    assert uses == [(root, 3_000_000_000, GIB)]


def test_attached_only_the_time_since_then_counts(node, out):
    amd, xe = node.amdgpu(), node.xe()
    old, new, idle = Client(amd).set(500, GIB), Client(amd).set(0.5, GIB), Client(amd).set(9, MIB)
    old_xe, stranger = Client(xe).set(700, GIB), Client(amd).set(1, GIB)
    steps = [old.open, old_xe.open, "tell=pid0", "await=go", new.open], [idle.open]
    job = start(*node.enter, *ranks(*steps))
    start(*node.enter, HOLDER, stranger.open, "await=end")
    pid_of(0), pid_of(1)
    recorder = attach(out, "--pid", job.pid, prefix=node.prefix)
    old_xe.wait_until_read()
    old.set(501.25, GIB)
    old_xe.set(702, GIB)
    Path("go").touch()
    new.wait_until_read(4)
    recorder.send_signal(signal.SIGINT)
    assert shares(Recording(out, finish(recorder))) == {
        (0, amd.address): (1.75, 2 * GIB, 1),
        (0, xe.address): (pytest.approx(2, rel=0.05), GIB, 1),
        (1, amd.address): (0, MIB, 0),
    }
    assert stranger.readings == 0


def test_ranks_that_are_left_out_are_not_looked_at(node, out):
    gpu = node.amdgpu()
    skipped, chosen = Client(gpu).set(1, GIB), Client(gpu).set(2, MIB)
    recorder = launch(node, out, ranks([skipped.open], [chosen.open]), options=["--ranks", 1])
    pid_of(0)
    chosen.wait_until_read(3)
    assert shares(outcome(recorder, out)) == {(1, gpu.address): (2, MIB, 1)}
    assert skipped.readings == 0


@pytest.mark.parametrize("has_pasid", [True, False])
def test_kfd_and_fdinfo_do_not_count_the_same_bytes(node, out, has_pasid):
    """fdinfo shows a buffer on each GPU that maps it. Linux 6.14 gave up the process's pasid."""
    if Path("/proc/self/ns/pid").stat().st_ino != INITIAL_PID_NAMESPACE:
        pytest.skip("KFD's pids are those of the initial PID namespace, which this is not")
    own, peer = node.amdgpu(), node.amdgpu("0001:c6:00.0")
    own_id, partition_id, peer_id = own.add_to_kfd(), own.add_to_kfd(3), peer.add_to_kfd()
    compute, mapped, graphics = Client(own), Client(peer), Client(own).set(0, 10 * MIB)
    mapped.pasid = compute.pasid
    enumerator = Client(peer).set(0.5, 20 * MIB)
    steps = ["tell=pid0", "await=go", "open=/dev/kfd", compute.open, mapped.open, graphics.open]
    idle_steps = ["tell=pid1", "await=go", "open=/dev/kfd", enumerator.open]
    recorder = launch(node, out, ranks(steps, idle_steps))
    sizes = {own_id: GIB, partition_id: GIB, peer_id: 0}
    queues = [(own_id, COMPUTE_QUEUE), (peer_id, COPY_QUEUE)]
    process = node.kfd_process(pid_of(0), compute.pasid if has_pasid else 0, sizes, queues)
    node.kfd_process(pid_of(1), 60000 if has_pasid else 0, dict.fromkeys(sizes, 0))
    Path("go").touch()
    for size in 5, 1:
        process.set({f"vram_{own_id}": size * GIB})
        compute.set(0.001, (size + 1) * GIB)
        mapped.set(0, (size + 1) * GIB)
        process.wait_until_read(f"vram_{own_id}", 3)
    enumerator.wait_until_read()
    recording = outcome(recorder, out)
    assert shares(recording) == {
        (0, own.address): (None, 6 * GIB + (10 * MIB if has_pasid else 0), 1),
        (0, peer.address): (0, 0, 0),
        (1, peer.address): (0.5, 20 * MIB, 1),
    }
    assert re.search(r"held .*MI250X.* not seen.*compute queues.*attached", summary(recording))


def test_in_a_pid_namespace_a_strangers_kfd_record_is_not_taken(node, out):
    gpu = node.amdgpu()
    gpu_id = gpu.add_to_kfd()
    known, unknown = Client(gpu).set(0, 9 * GIB), Client(gpu).set(0, GIB)
    node.kfd_process(70001, known.pasid, {gpu_id: 2 * GIB}, [(gpu_id, COMPUTE_QUEUE)])
    steps = (["await=go", "open=/dev/kfd", client.open] for client in (known, unknown))
    command = ranks(*([f"tell=pid{rank}", *each] for rank, each in enumerate(steps)))
    recorder = launch(node, out, command, around=["unshare", "--pid", "--fork", "--mount-proc"])
    for rank in 0, 1:
        node.kfd_process(pid_of(rank), 50000 + rank, {gpu_id: 50 * GIB})
    Path("go").touch()
    known.wait_until_read()
    unknown.wait_until_read()
    assert shares(outcome(recorder, out)) == {
        (0, gpu.address): (None, 2 * GIB, 1),
        (1, gpu.address): (None, GIB, 1),
    }


def test_holders_of_nvidia_gpus_are_named_with_the_way_to_see_their_kernels(node, out):
    low, high = node.nvidia("0000:17:00.0", 1), node.nvidia("0000:2a:00.0", 0)
    node.make_device("nvidiactl", NVIDIA_MAJOR, 255)
    node.make_device("nvidia7", NVIDIA_MAJOR, 7)
    witness = node.amdgpu()
    seen = [Client(witness) for _ in range(4)]
    held = ["nvidia0", "nvidia1", "nvidiactl", "nvidia7"]
    steps = ([f"open=/dev/{name}", c.open] for name, c in zip(held, seen, strict=True))
    recorder = launch(node, out, ranks(*steps))
    wait_for(lambda: all(client.readings >= 2 for client in seen))
    recording = outcome(recorder, out)
    assert {key: row for key, row in shares(recording).items() if key[1] != witness.address} == {
        (0, high.address): (None, None, 1),
        (1, low.address): (None, None, 1),
        (3, None): (None, None, 1),
    }
    text = summary(recording)
    assert re.search(r"Ranks 0.1 held NVIDIA H100 80GB HBM3, but their kernels", text)
    assert text.count("rankflame times CUDA's") == 1


def test_a_holder_whose_launches_are_seen_is_not_reported(node, out, scratch):
    gpu = node.amdgpu()
    client = Client(gpu).set(1, GIB)
    opens = "import os, sys; os.set_inheritable(os.open(sys.argv[1], os.O_PATH), True)"
    waits = "import time\nwhile not os.path.exists('end'): time.sleep(0.01)"
    script = f"{opens}\n{waits}\nos.execv(sys.argv[2], sys.argv[2:])"
    job = ["/usr/bin/python3", "-c", script, client.open[5:], WORKLOADS / "opencl-shapes"]
    recorder = launch(node, out, job, env={"POCL_CACHE_DIR": scratch(), "HOME": scratch()})
    client.wait_until_read()
    recording = outcome(recorder, out)
    assert recording.table("kernels")
    assert shares(recording) == {(None, gpu.address): (1, GIB, 0)}
    assert not re.search("not seen|no submission", summary(recording))


def test_a_share_outlasts_its_descriptor_and_says_what_polling_missed(node, out):
    gpu = node.i915()
    client, silent = Client(gpu), Client(node.i915("0000:3b:00.0"))
    client.set_text("drm-engine-render:\t{1000/s} ns\ndrm-resident-local0:\t64 MiB\n")
    silent.set_text("")  # as Linux 6.1 with GuC submission
    job = [HOLDER, "crowd=10000", silent.open, client.open, "await=go", "close", "await=end"]
    recorder = launch(node, out, job)
    client.wait_until_read(3)
    Path("go").touch()
    silent.wait_until_read(3)
    recording = outcome(recorder, out)
    found = shares(recording)
    assert found[None, gpu.address][0] > 0
    assert found[None, gpu.address][1] == 64 * MIB
    assert found[None, silent.gpu.address] == (None, None, 0)
    assert "lacks what came between the last poll and its end" in summary(recording)


def test_a_partition_belongs_to_the_gpu_that_its_fdinfo_names(node, out):
    gpu = node.amdgpu()
    client = Client(gpu, minor=150).set(1, GIB)
    recorder = launch(node, out, [HOLDER, client.open, "await=end"])
    client.wait_until_read()
    assert shares(outcome(recorder, out)) == {(None, gpu.address): (1, GIB, 1)}
