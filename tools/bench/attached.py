"""Attach to LAMMPS as it runs: how soon samples come, how soon we let go, and what they cost."""

import contextlib
import signal
import sqlite3
import subprocess
import time
from collections.abc import Iterator
from statistics import median

from footprint import CollectorFootprint
from parts import ROUNDS, Figure, lammps
from runs import FREQUENCY_HZ, WATCH_INTERVAL_S, Bench, BenchError, Words

START_UP_S = 3
SAMPLING_S = 2
COST_RUN_S = 5
# Two launched runs differ by as much.
NOISE = 0.1


def timed_lammps(bench: Bench, seconds: int) -> Words:
    return lammps(bench, f"timer timeout {seconds} every 20\nrun 100000000")


@contextlib.contextmanager
def running(bench: Bench) -> Iterator[int]:
    job = bench.start(timed_lammps(bench, 600), "job")
    try:
        time.sleep(START_UP_S)
        yield job.pid
    finally:
        job.terminate()
        job.wait()


def attach(bench: Bench, pid: int, *options: object) -> "subprocess.Popen[bytes]":
    record = [bench.build / "rankflame", "record", "-F", FREQUENCY_HZ, "-o", bench.profile]
    return bench.start([*record, "--pid", pid, *options], "recorder")


def first_sample_s(bench: Bench) -> float:
    (store,) = bench.profile.glob("data/*.db")
    with contextlib.closing(sqlite3.connect(store)) as database:
        (first_ns,) = database.execute("SELECT min(first_ns) FROM blocks").fetchone()
    if first_ns is None:
        raise BenchError("the attached recording has no samples")
    return float(first_ns) / 1e9


def time_one_attach(bench: Bench, pid: int) -> tuple[float, float]:
    """The seconds until the first sample, and from Ctrl-C to the exit."""
    bench.output("rm", "-rf", bench.profile)
    began = time.monotonic()
    recorder = attach(bench, pid)
    time.sleep(SAMPLING_S)
    stopped = time.monotonic()
    recorder.send_signal(signal.SIGINT)
    bench.finish(recorder, "recorder")
    ended = time.monotonic()
    return first_sample_s(bench) - began, ended - stopped


def sample_cost(footprint: CollectorFootprint) -> float:
    if not footprint.bpf_samples:
        raise BenchError(f"{footprint.bench.bpftool} could not read the sampler's cost")
    return footprint.bpf_ns / footprint.bpf_samples


def attached_cost(bench: Bench) -> float:
    footprint = CollectorFootprint(bench)
    with running(bench) as pid:
        recorder = attach(bench, pid, "--duration", COST_RUN_S)
        while recorder.poll() is None:
            footprint.watch(recorder.pid)
            time.sleep(WATCH_INTERVAL_S)
        bench.finish(recorder, "recorder")
    return sample_cost(footprint)


def launched_cost(bench: Bench) -> float:
    footprint = CollectorFootprint(bench)
    bench.under_rankflame(timed_lammps(bench, COST_RUN_S), footprint.watch)
    return sample_cost(footprint)


def attached(bench: Bench) -> Iterator[Figure]:
    with running(bench) as pid:
        waits = [time_one_attach(bench, pid) for _ in range(ROUNDS)]
    yield Figure("Attached: first sample", "s", median(first for first, _ in waits), at_most=1)
    yield Figure("Attached: Ctrl-C to results", "s", median(last for _, last in waits), at_most=1)
    ratio = median(attached_cost(bench) / launched_cost(bench) for _ in range(ROUNDS))
    yield Figure("Attached: time in BPF, a sample", "× launched", ratio, at_most=1 + NOISE)
