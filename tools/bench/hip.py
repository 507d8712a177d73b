"""HIP when launched, on AMD's real runtimes over the tests' software GPU."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from statistics import median
from typing import NamedTuple

from footprint import CollectorFootprint
from parts import MIB, ROUNDS, Figure, in_turn, table
from runs import Bench, BenchError, Run, Words

ITEMS = 256
KERNEL_NS = 250
# Less than a ring of packets, so that the host never waits for the device.
BURST = 2000
BURSTS = 50
MANY_LAUNCHES = 1_000_000
# More than a ring, so that the host does wait.
STRETCH = 20_000
FLAT_MIB = 8


class Usage(NamedTuple):
    cpu_ns: float
    clock_ns: float
    resident_bytes: float


def job(folder: Path, *steps: str) -> Words:
    warm_up = [f"add:{BURST}:{ITEMS}", "sync", "host:300"]
    return ["env", f"LD_PRELOAD={folder}/soft-kfd.so", folder / "hip-steps", *warm_up, *steps]


def usages(run: Run) -> list[Usage]:
    return [Usage(*map(float, line.split()[1:])) for line in run.output.splitlines()]


def launch_us(run: Run) -> float:
    """The launching thread's CPU time for a launch, in the median burst."""
    marks = usages(run)
    bursts = zip(marks[::2], marks[1::2], strict=True)
    return median(after.cpu_ns - before.cpu_ns for before, after in bursts) / BURST / 1e3


def lost_events(bench: Bench) -> float:
    (store,) = bench.profile.glob("data/*.db")
    with closing(sqlite3.connect(store)) as database:
        query = "SELECT total(count) FROM losses WHERE cause LIKE 'gpu%'"
        return float(database.execute(query).fetchone()[0])


def added_to_launch(bench: Bench, folder: Path) -> Figure:
    burst = ["usage", f"add:{BURST}:{ITEMS}", "usage", "sync"]
    runs = in_turn(ROUNDS, job(folder, *burst * BURSTS), bench.bare, bench.under_rankflame)
    bare, ours = (median(map(launch_us, each)) for each in runs)
    return Figure(f"{folder.name}: added to a launch", "µs", ours - bare, at_most=5)


def peak_bytes(bench: Bench, folder: Path, launches: int) -> tuple[float, float]:
    """The job's and the collector's. The older HIP keeps every command until it is waited for."""
    steps = [f"add:{STRETCH}:{ITEMS}", "sync", "usage"] * (launches // STRETCH)
    collector = CollectorFootprint(bench)
    run = bench.under_rankflame(job(folder, *steps), collector.watch)
    return max(usage.resident_bytes for usage in usages(run)), collector.memory_bytes


def many_launches(bench: Bench, folder: Path) -> Iterator[Figure]:
    few, many = (peak_bytes(bench, folder, MANY_LAUNCHES // part) for part in (5, 1))
    launches = BURST + MANY_LAUNCHES
    (row,) = table(bench, "kernels")
    missing = abs(launches - row["calls"]) + row["untimed_calls"] + lost_events(bench)
    error = abs(row["total_ns"] / (launches * KERNEL_NS) - 1)
    yield Figure(f"{folder.name}: lost of a million", "launches", missing, at_most=0)
    yield Figure(f"{folder.name}: error of their time", "%", 100 * error, at_most=1)
    for who, before, after in zip(("job", "collector"), few, many, strict=True):
        growth = (after - before) / MIB
        yield Figure(f"{folder.name}: growth of the {who}", "MiB", growth, at_most=FLAT_MIB)


def hip(bench: Bench) -> Iterator[Figure]:
    programs = sorted(bench.build.glob("tests/workloads/rocm-*/hip-steps"))
    if not programs:
        raise BenchError("the HIP workloads need ROCm: run tools/setup bench on Debian 12")
    for program in programs:
        yield added_to_launch(bench, program.parent)
        yield from many_launches(bench, program.parent)
