"""Level Zero under the real loader, over the stand-in driver, whose work takes known times."""

from collections.abc import Iterator
from statistics import median

from footprint import CollectorFootprint
from parts import MIB, ROUNDS, Figure, in_turn, table
from runs import Bench, Run, Words

LAUNCHES = 1_000_000
FLOODS = {"flood": "immediate", "flood_counter": "with a counter", "flood_regular": "regular list"}
# The calls of the steps `immediate` and `regular`, and their nanoseconds.
KNOWN = {
    "lengthy": (1, 50_000_000),
    "vector_add": (100, 20_000),
    "stencil": (15, 100_000),
    "replayed": (50, 30_000),
    "after_reset": (5, 40_000),
}


def steps(bench: Bench, *names: object) -> Words:
    workloads = bench.build / "tests/workloads"
    driver = f"ZE_ENABLE_ALT_DRIVERS={workloads}/level_zero-driver.so"
    return ["env", driver, workloads / "level_zero-steps", *names]


def flood_figures(run: Run) -> list[float]:
    """The microseconds of a launch, and the job's peak in KiB after a fifth and at the end."""
    return [float(word) for word in run.output.split()[1:4]]


def accuracy(bench: Bench) -> Iterator[Figure]:
    bench.under_rankflame(steps(bench, "immediate", "regular"))
    rows = table(bench, "kernels")
    miscounted, error = 0.0, 0.0
    for name, (calls, each_ns) in KNOWN.items():
        own = [row for row in rows if str(row["kernel"]) == name]
        miscounted += abs(sum(row["calls"] for row in own) - calls)
        total_ns = sum(row["total_ns"] or 0 for row in own)
        error = max(error, abs(total_ns / (calls * each_ns) - 1))
    yield Figure("Level Zero: launches miscounted", "", miscounted, at_most=0)
    yield Figure("Level Zero: worst error in time", "%", 100 * error, at_most=1)


def level_zero(bench: Bench) -> Iterator[Figure]:
    yield from accuracy(bench)

    for step, kind in FLOODS.items():
        runs = in_turn(ROUNDS, steps(bench, LAUNCHES // 5, step), bench.bare, bench.under_rankflame)
        bare, ours = (median(flood_figures(run)[0] for run in each) for each in runs)
        yield Figure(f"Added to a launch, {kind}", "µs", ours - bare, at_most=5)

    collector = CollectorFootprint(bench)
    run = bench.under_rankflame(steps(bench, LAUNCHES, "flood"), collector.watch)
    timed = sum(row["calls"] - row["untimed_calls"] for row in table(bench, "kernels"))
    _, early_kib, last_kib = flood_figures(run)
    yield Figure("A million launches: lost", "", LAUNCHES - timed, at_most=0)
    yield Figure("A million: job's memory grew", "MiB", (last_kib - early_kib) / 1024, at_most=1)
    yield Figure("A million: collector's memory", "MiB", collector.memory_bytes / MIB, at_most=100)
