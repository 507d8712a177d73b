"""Mappings, resident pages, peaks and kills, as they are recorded by default."""

import json
import re
import signal

import pytest
from pytest import approx

from attaching import attach, record_to_end, start_at_gate
from harness import MPIRUN, WORKLOADS, Recording, assert_one_line, finish, rankflame, record
from memory import BUFFERS, LEDGER, MIB, STEPS, bytes_of, losses, mib, sites, summary

root = pytest.mark.root

EVERY_CALL = [
    *["reserve=100", "commit=10", "extend=6", "retract=2"],
    *["map=20", "fill", "remap=50", "populate=24", "tell_peak", "unmap"],
]
# Pages are sampled 1 MiB or so at a time, and older kernels count them in batches.
FAULT_ERROR = 3 * MIB


def assert_every_call(recording, true_peak):
    mapped, resident = sites(recording, "mapped"), sites(recording, "resident")
    assert {
        name: mapped[name] for name in ("reserve", "commit", "extend", "map", "remap", "populate")
    } == {
        "reserve": mib(0, 0, 0),
        "commit": mib(10, 10, 10),
        "extend": mib(4, 4, 6),
        "map": mib(0, 0, 20),
        "remap": mib(50, 50, 50),
        "populate": mib(24, 0, 24),
    }
    assert resident["fill"] == approx(mib(20, 20, 20), abs=FAULT_ERROR)
    assert resident["populate"] == approx(mib(24, 0, 24), abs=FAULT_ERROR)
    (row,) = recording.table("ranks")
    assert row["peak_rss_bytes"] == approx(true_peak, abs=MIB)
    assert sum(peak for peak, _, _ in resident.values()) == row["peak_rss_bytes"]
    assert losses(recording) == {}


@root
def test_each_call_that_changes_mappings(out):
    recording = record(out, STEPS, *EVERY_CALL)
    assert_every_call(recording, int(recording.result.stdout))


def test_each_call_on_other_kernels_costs_other_processes_nothing(guest, out):
    result = guest.run(f"$RANKFLAME record -o out -F 19 -- {STEPS} {' '.join(EVERY_CALL)}")
    assert_every_call(Recording(out), int(result.stdout))
    assert "system-call tracepoints" not in summary(Recording(out))


@root
def test_the_peak_is_not_who_allocated_most(out):
    recording = record(out, LEDGER)
    truth, mapped = json.loads(recording.result.stdout), sites(recording, "mapped")
    for name in "by_mmap", "overlay":
        assert mapped[name] == tuple(truth[name])
    # An allocator rounds up, and keeps some of what is freed.
    for name in "untouched", "by_malloc", "by_calloc", "by_allocate", "leak", "churn":
        assert mapped[name][::2] == approx(tuple(truth[name][::2]), rel=0.02, abs=MIB / 4), name
    peak, allocated = (recording.stacks("--metric", name) for name in ("peak", "allocated"))
    assert "churn" not in peak.names
    assert bytes_of(allocated.through("main", "churn")) == mapped["churn"][2]
    assert bytes_of(peak.complete().through("main", "untouched")) == mapped["untouched"][0]
    assert sites(recording, "resident")["untouched"][0] < FAULT_ERROR
    assert re.search(
        r"2\d\d MiB resident .* 5\.3\d GiB in mappings, .* touched", summary(recording)
    )
    assert "untouched" in (out / "memory.svg").read_text()


@root
def test_resident_pages_go_to_who_touched_them_until_they_are_given_back(out):
    steps = ["map=60", "fill", "discard", "map=90", "also_fill", "rest=1200", "unmap", "rest=1700"]
    recording = record(out, STEPS, *steps)
    resident = sites(recording, "resident")
    assert resident["fill"] == approx(mib(0, 0, 60), abs=FAULT_ERROR)
    assert resident["also_fill"] == approx(mib(90, 0, 90), abs=FAULT_ERROR)
    stacks = recording.stacks("--metric", "resident")
    assert bytes_of(stacks.through("main", "also_fill")) == resident["also_fill"][0]
    sizes = [row["rss_bytes"] for row in recording.table("memory_readings")]
    assert (max(sizes), sizes[-1]) == approx(mib(91, 1), abs=FAULT_ERROR)
    assert {row["estimated"] for row in recording.table("memory") if row["kind"] == "resident"} == {
        1
    }


@root
def test_an_exec_chain_keeps_the_applications_memory_and_not_its_parents(out):
    chain = f"exec env taskset -c 0 {WORKLOADS}/spinner-first 0.05 {STEPS} hold=64 fill"
    large_parent = "import subprocess, sys; held = b'x' * (300 << 20); subprocess.run(sys.argv[1:])"
    job = [*MPIRUN["openmpi"], "-n", 2, "bash", "-c", chain]
    recording = record(out, "/usr/bin/python3", "-c", large_parent, *job)
    for rank in 0, 1:
        held = sites(recording, "mapped", selection=("--ranks", rank))["hold"]
        assert held == approx(mib(64, 64, 64), rel=0.01)
        assert recording.ranks()[rank]["peak_rss_bytes"] == approx(65 * MIB, abs=FAULT_ERROR)
    peaks = {row["command"].split()[0]: row["peak_rss_bytes"] for row in recording.table("ranks")}
    assert peaks["mpirun.openmpi"] < 100 * MIB < peaks["/usr/bin/python3"]


@root
def test_the_peak_of_a_rank_is_of_its_processes_together(out):
    """The first ends before the other two begin, and those overlap."""
    script = f"{STEPS} map=70 fill; {STEPS} hold=50 fill rest=1500 & "
    script += f"{STEPS} also_hold=40 fill rest=1500; wait"
    recording = record(out, *MPIRUN["mpich"], "-n", 1, "sh", "-c", script)
    mapped = sites(recording, "mapped", selection=("--ranks", 0))
    assert [mapped[name][0] for name in ("map", "hold", "also_hold")] == approx(
        mib(0, 50, 40), rel=0.01
    )
    (row,) = recording.ranks()
    assert row["peak_rss_bytes"] == approx(71 * MIB, abs=FAULT_ERROR)
    assert row["total_rss_bytes"] == approx(95 * MIB, abs=2 * FAULT_ERROR)


@root
def test_a_site_that_only_grows_is_named(out):
    recording = record(out, STEPS, "hold=100", "grow=200")
    rows = [row for row in recording.table("memory") if row["kind"] == "mapped"]
    assert [row["function"] for row in rows if row["grows"]] == ["grow"]
    assert re.search("mapped memory of grow only grew", summary(recording))


@root
def test_an_attach_sees_what_comes_after_it_and_says_so(out):
    before = ["map=200", "fill", "unmap", "hold=80", "fill"]
    job = start_at_gate(STEPS, *before, "gate", "map=30", "also_fill")
    recording = record_to_end(out, "--pid", job.pid)
    resident = sites(recording, "resident")
    assert (sites(recording, "mapped")["map"], sites(recording, "mapped")["hold"]) == (
        mib(30, 30, 30),
        mib(0, 0, 0),
    )
    assert resident["also_fill"][0] == approx(30 * MIB, abs=FAULT_ERROR)
    assert resident["[unattributed]"][0] == approx(81 * MIB, abs=2 * FAULT_ERROR)
    assert re.search(
        r"20\d MiB resident at its peak before the recording.* cannot see what was allocated",
        summary(recording),
    )


@root
def test_an_idle_process_that_outlives_the_recording_has_its_peak(out):
    job = start_at_gate(STEPS, "hold=40", "fill", "gate")
    recorder = attach(out, "--pid", job.pid)
    recorder.send_signal(signal.SIGINT)
    (row,) = Recording(out, finish(recorder)).table("ranks")
    assert row["peak_rss_bytes"] == approx(41 * MIB, abs=FAULT_ERROR)


HOG = f"{STEPS} hold=30 fill release also_hold=20 also_fill grow=400"


def assert_killed(recording, rank):
    said = summary(recording)
    pattern = (
        f"Out of memory: the kernel killed {rank}.* limit of 128 MiB.* last second(.*?)Memory: "
    )
    assert re.search(
        r"resident +10\d MiB yes grow .* resident +[12]\d\.\d MiB yes also_fill",
        re.search(pattern, said)[1],
    ), said
    assert sites(recording, "mapped")["hold"][1] < MIB


@root
def test_a_rank_that_is_killed_for_memory(out, memory_cgroup):
    group, limit = memory_cgroup
    (group / limit).write_text(str(128 * MIB))
    confined = f"echo $$ >{group}/cgroup.procs; exec {HOG}"
    job = [*MPIRUN["mpich"], "-n", 1, STEPS, "rest=60000", ":", "-n", 1, "sh", "-c", confined]
    recording = record(out, *job, status=None)
    assert_killed(recording, "rank 1")
    assert [row["oom_killed"] for row in recording.ranks()] == [0, 1]


@pytest.mark.full
def test_a_kill_on_other_kernels_at_the_limit_of_a_parent_cgroup(guest, out):
    guest.run(f"""
        cd /sys/fs/cgroup; echo +memory >cgroup.subtree_control
        mkdir -p job/step; echo 128M >job/memory.max; echo +memory >job/cgroup.subtree_control
        cd - >/dev/null
        $RANKFLAME record -o out -F 19 -- \
            sh -c 'echo $$ >/sys/fs/cgroup/job/step/cgroup.procs; exec {HOG}' || [ $? = 137 ]
        rmdir /sys/fs/cgroup/job/step /sys/fs/cgroup/job
    """)
    assert_killed(Recording(out), "process")


@root
def test_opencl_buffers(out, scratch):
    environment = {"POCL_CACHE_DIR": scratch(), "HOME": scratch()}
    recording = record(out, WORKLOADS / "opencl-buffers", env=environment)
    assert sites(recording, "device") == BUFFERS
    stacks = recording.stacks("--metric", "device")
    assert bytes_of(stacks) == 64 * MIB and bytes_of(stacks.through("main", "keep")) == 48 * MIB


@root
def test_without_memory_nothing_is_shown_as_zero(out):
    recording = record(out, STEPS, "hold=20", "fill", options=["--no-memory"])
    assert recording.table("ranks")[0]["peak_rss_bytes"] is None
    assert_one_line(
        rankflame("export", "--format", "folded", "--metric", "peak", out), "--no-memory"
    )
    assert not (out / "memory.svg").exists()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--heap", "--no-memory"], "--no-memory"),
        (["--heap", "--no-agent"], "--no-agent"),
        (["--heap-interval", "0"], "64k"),
        (["--heap-interval", "lots"], "'lots'"),
    ],
)
def test_bad_options(out, options, words):
    assert_one_line(rankflame("record", "-o", out, *options, "--", "true", status=125), words)
