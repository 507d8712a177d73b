"""--heap, by the preloaded agent and by probes, against programs' own ledgers."""

import json
import math
import re
import shutil
import signal
from collections import Counter
from pathlib import Path

import pytest
from pytest import approx

from attaching import SHELL_FUNCTIONS, attach, open_gate, start_at_gate
from harness import MPIRUN, WORKLOADS, Recording, finish, record, run, wait_for
from memory import LEDGER, MIB, STEPS, bytes_of, losses, mib, sites, summary
from test_applications import LENNARD_JONES_MELT

OPERATORS = WORKLOADS / "memory-operators"
BREAKPOINTS = WORKLOADS / "opencl-breakpoints"
INTERVAL = 512 << 10
ALLOCATORS = {"glibc": "", "jemalloc": "libjemalloc.so.2", "tcmalloc": "libtcmalloc_minimal.so.4"}

root = pytest.mark.root


def launch(out, *job, options=("--heap",), **run_options):
    return record(out, *job, rate=199, options=options, **run_options)


def await_probes(pid, *libraries):
    """A probe's page is the process's own copy, and a set of them is placed at once."""

    def has_all():
        text = Path(f"/proc/{pid}/smaps").read_text()
        own = re.findall(r"r-xp .* (\S+)\n(?:.*\n)*?Anonymous: +(\d+)", text)
        return all(any(name in path and int(size) for path, size in own) for name in libraries)

    wait_for(has_all)
    counts = [None]
    while len(counts) < 4 or len(set(counts[-3:])) > 1:
        counts.append(run(BREAKPOINTS, pid).stdout)


def attached(out, *job, allocator="", probed=None):
    process = start_at_gate(*job, env={"LD_PRELOAD": allocator})
    recorder = attach(out, "--heap", "--pid", process.pid)
    await_probes(process.pid, "libc.so", probed or allocator.split(".")[0])
    open_gate()
    result = finish(process)
    finish(recorder)
    return Recording(out, result)


def either(way, out, *job, allocator):
    if way == "attached":
        return attached(out, *job, allocator=ALLOCATORS[allocator])
    return launch(out, *job, env={"LD_PRELOAD": ALLOCATORS[allocator]})


def assert_ledger(recording, output):
    truth = {name: tuple(figures) for name, figures in json.loads(output).items()}
    found, small = sites(recording, "heap", "mapped"), truth.pop("in_small_blocks")
    assert {name: found[name] for name in truth} == truth
    assert found["in_small_blocks"] == approx(small, abs=5 * math.sqrt(small[0] * INTERVAL))
    assert found["in_small_blocks"][1] == 0
    rows = [row for row in recording.table("memory") if row["kind"] != "resident"]
    assert {row["function"] for row in rows if row["estimated"]} & {*truth, "in_small_blocks"} == {
        "in_small_blocks"
    }
    assert {row["function"] for row in rows if row["kind"] == "mapped"} & {*truth} == {
        "by_mmap",
        "overlay",
    }
    assert bytes_of(recording.stacks("--metric", "live").through("main", "leak")) == 7 * MIB
    assert sites(recording, "resident")["untouched"][0] < 16 * MIB  # an allocator's own tables
    assert losses(recording) == {}


@root
@pytest.mark.parametrize("allocator", ALLOCATORS)
@pytest.mark.parametrize("way", ["launched", "attached"])
def test_each_site_matches_the_programs_ledger(out, way, allocator):
    recording = either(way, out, LEDGER, allocator=allocator)
    assert_ledger(recording, recording.result.stdout)
    assert ("µs to each call" in summary(recording)) == (way == "attached")


@pytest.mark.full
def test_attached_on_other_kernels(guest, out):
    script = f"""
        echo 1 >/proc/sys/vm/overcommit_memory # it asks for more than the guest has
        {LEDGER} 10000 >log & job=$!
        await has_lines 1 log
        attach -o out -F 19 --heap --pid $job
        is_probed() {{ [ $({BREAKPOINTS} $job) -ge 16 ]; }}
        await is_probed; sleep 1
        touch $GATE
        wait $job $recorder
        tail -1 log
    """
    assert_ledger(Recording(out), guest.run(SHELL_FUNCTIONS + script).stdout)


def assert_operators(recording):
    found = sites(recording, "heap")
    expected = {"by_new_array": 11, "by_nothrow_new": 3, "by_aligned_new": 6, "by_vector": 8}
    assert {name: found[name] for name in expected} == {
        name: mib(size, 0, size) for name, size in expected.items()
    }


@root
@pytest.mark.parametrize("allocator", ALLOCATORS)
@pytest.mark.parametrize("way", ["launched", "attached"])
def test_new_counts_once_and_still_throws(out, way, allocator):
    assert_operators(either(way, out, OPERATORS, allocator=allocator))


@root
def test_new_in_a_library_that_python_loads_later(out):
    script = f"import ctypes; exit(ctypes.CDLL('{OPERATORS}.so').run_operators())"
    recording = launch(out, "/usr/bin/python3", "-c", script)
    assert_operators(recording)
    assert "does not look into Python's pool" in summary(recording)


@root
def test_a_childs_free_does_not_reduce_its_parents_bytes(out):
    steps = ["hold=100", "fill", "free_in_child", "free_in_child", "shell"]
    recording = launch(out, *MPIRUN["openmpi"], "-n", 2, STEPS, *steps)
    for rank, row in enumerate(recording.ranks()):
        heap = sites(recording, "heap", selection=("--ranks", rank))
        assert (heap["hold"], heap["also_hold"]) == (mib(100, 100, 100), mib(3, 6, 6))
        assert row["total_rss_bytes"] == approx(104 * MIB, abs=8 * MIB)
    assert len(recording.ranks()) == 2


@root
def test_an_exec_chain(out):
    chain = f"exec env taskset -c 0 {WORKLOADS}/spinner-first 0.05 {STEPS} hold=64"
    recording = launch(out, *MPIRUN["openmpi"], "-n", 2, "bash", "-c", chain)
    assert sites(recording, "heap")["hold"] == mib(128, 128, 128)
    assert "is unseen" not in summary(recording)


@root
def test_probes_reach_the_c_library_of_a_mount_namespace(out, work):
    (work / "private").mkdir()
    shutil.copy(WORKLOADS / "spinner", "private/program")
    libc = re.search(r"=> (\S+libc.so\S+)", run("ldd", STEPS).stdout)[1]
    script = f"""mount -t tmpfs none private && cp {STEPS} private/program && cp {libc} private &&
        LD_LIBRARY_PATH=$PWD/private exec private/program gate hold=12"""
    recording = attached(out, "unshare", "--mount", "sh", "-c", script, probed="private/libc")
    assert sites(recording, "heap")["hold"] == mib(12, 12, 12)


@root
@pytest.mark.parametrize(
    ("job", "words"),
    [
        ([f"{STEPS}-static"], "memory-steps-static has no shared glibc"),
        ([f"{STEPS}-own"], "memory-steps-own has an allocator of its own"),
        (["env", "-u", "LD_PRELOAD", STEPS], "memory-steps ran without .* LD_PRELOAD"),
    ],
)
def test_an_allocator_that_is_not_covered_is_named(out, job, words):
    recording = launch(out, *job, "hold=30")
    assert re.search(words, summary(recording))
    assert sites(recording, "heap") == {}
    assert sites(recording, "mapped")["hold"] == approx(mib(30, 30, 30), rel=0.01)


@root
def test_probes_see_an_allocator_that_is_linked_in(out):
    recording = attached(out, f"{STEPS}-own", "gate", "hold=30", probed="steps-own")
    assert sites(recording, "heap", "mapped")["hold"] == mib(30, 30, 30)


@root
def test_a_program_with_a_sanitizer_still_runs(out):
    recording = launch(out, f"{STEPS}-asan", "hold=30", "release")
    assert sites(recording, "heap")["hold"] == mib(30, 0, 30)


@root
def test_probes_that_cost_too_much_are_taken_out(out):
    job = start_at_gate(STEPS, "gate", "hold=10", "churn=200", "rest=60000")
    recorder = attach(out, "--heap", "--pid", job.pid)
    await_probes(job.pid, "libc.so")
    open_gate()
    run(BREAKPOINTS, job.pid, 0)
    recorder.send_signal(signal.SIGINT)
    recording = Recording(out, finish(recorder))
    assert "probes were taken out of memory-steps" in summary(recording)
    (row,) = (
        row
        for row in recording.table("memory")
        if row["function"] == "hold" and row["kind"] == "heap"
    )
    assert (row["peak_bytes"], row["live_bytes"], row["estimated"]) == (10 * MIB, None, 1)


@root
@pytest.mark.full
def test_a_full_table_counts_what_it_drops_and_fails_no_allocation(out):
    recording = launch(out, STEPS, "litter=600", options=["--heap-interval", "1"])
    dropped = losses(recording)
    assert dropped["memory_untracked"] > 0
    assert sum(dropped.values()) >= 600_000 - (1 << 19)
    assert sites(recording, "heap")["litter"][2] / 16 + sum(dropped.values()) == approx(
        600_000, abs=20
    )
    assert {row["estimated"] for row in recording.table("memory")} == {1}
    assert "tables of live blocks were full" in summary(recording)


@root
def test_the_job_goes_on_without_its_collector(out):
    script = f"kill -KILL $(pgrep -x -P $PPID rf-collector); {LEDGER}"
    assert "untouched" in launch(out, "sh", "-c", script).result.stdout


def peaks_by_caller(stacks):
    """By the two innermost functions of LAMMPS's own, as far as both tools name them alike."""
    peaks = Counter()
    for frames, size in stacks:
        names = [
            re.split("[(<]", name)[0] for name in frames if "LAMMPS_NS::" in name.split("<")[0]
        ]
        peaks[tuple(names[-2:])] += size
    return peaks


@root
@pytest.mark.full
def test_the_top_sites_of_lammps_agree_with_heaptrack(out, work):
    if not shutil.which("heaptrack"):
        pytest.skip("needs heaptrack")
    job = ["lmp", "-in", "in.lj", "-log", "none"]
    Path("in.lj").write_text(LENNARD_JONES_MELT.format(steps=2).replace(" 16", " 32"))
    run("heaptrack", "-o", "theirs", *job)
    (data,) = work.glob("theirs.*")
    run("heaptrack_print", "-f", data, "--flamegraph-cost-type", "peak", "-F", "theirs.txt")
    lines = (line.rpartition(" ") for line in Path("theirs.txt").read_text().splitlines())
    theirs = peaks_by_caller((path.split(";"), int(size)) for path, _, size in lines)
    entries = launch(out, *job).stacks("--metric", "peak").entries
    ours = peaks_by_caller((frames, seconds * 1e6) for frames, seconds in entries)
    del theirs[()]
    top = dict(theirs.most_common(5))
    assert len(top) == 5 and {site: ours[site] for site in top} == approx(top, rel=0.1)
