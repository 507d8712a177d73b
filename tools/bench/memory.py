"""What following memory costs a job, beside heaptrack."""

import resource
from collections.abc import Iterator
from statistics import median

from footprint import CollectorFootprint
from parts import MIB, ROUNDS, Figure, lammps
from runs import Bench, Words

PAIRS = 5_000_000
FAULT_ROUNDS = 10
LAMMPS_STEPS = 1000


def loop(bench: Bench, *arguments: object) -> Words:
    return [bench.build / "bench/memory_loop", *arguments]


def recorder(bench: Bench, *options: str) -> Words:
    bench.output("rm", "-rf", bench.profile)
    return [bench.build / "rankflame", "record", "-o", bench.profile, *options, "--"]


def ns_each(output: str) -> float:
    return float(next(line for line in output.splitlines() if line.endswith(" ns")).split()[0])


def run_costs(bench: Bench, wrapper: Words, job: Words) -> tuple[float, float]:
    """The nanoseconds that the job measured for each call, and the CPU seconds of everything."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    output = bench.output(*wrapper, *job)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return ns_each(output), after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def collector_mib(bench: Bench, pairs: int) -> float:
    footprint = CollectorFootprint(bench)
    bench.run(recorder(bench, "--heap"), loop(bench, "pairs", pairs, 4096), footprint.watch)
    return footprint.memory_bytes / MIB


def heap(bench: Bench) -> Iterator[Figure]:
    job = loop(bench, "pairs", PAIRS, 64)
    added: list[list[float]] = [[], [], [], []]
    for _ in range(ROUNDS):
        bare = run_costs(bench, [], job)
        plain = run_costs(bench, recorder(bench), job)
        ours = run_costs(bench, recorder(bench, "--heap"), job)
        theirs = run_costs(bench, ["heaptrack", "-o", "heaptrack"], job)
        differences = (
            ours[0] - bare[0],
            theirs[0] - bare[0],
            ours[1] - plain[1],
            theirs[1] - bare[1],
        )
        for figures, difference in zip(added, differences, strict=True):
            figures.append(difference)
    our_ns, their_ns, our_s, their_s = (median(figures) for figures in added)
    yield Figure(
        "--heap: added to a malloc and free", "ns; heaptrack", our_ns, their_ns, at_most=10
    )
    yield Figure("--heap: CPU time added", "s; heaptrack", our_s, their_s, at_most=their_s / 10)
    growth = collector_mib(bench, 20 * PAIRS) / collector_mib(bench, 4 * PAIRS)
    yield Figure("Collector's memory at 5× the calls", "×", growth, at_most=1.1)


def count_events(bench: Bench, job: Words) -> dict[str, float]:
    """Of the job alone. Its time is in the key task-clock, in milliseconds."""
    events = "task-clock,page-faults,raw_syscalls:sys_enter,syscalls:sys_enter_mmap"
    events += ",syscalls:sys_enter_munmap,syscalls:sys_enter_brk,syscalls:sys_enter_mprotect"
    tracefs = 'mount -t tracefs none /sys/kernel/tracing; exec "$@"'
    stat = ["perf", "stat", "-x,", "-o", "counts", "-e", events]
    bench.output("unshare", "--mount", "sh", "-c", tracefs, "sh", *stat, *job)
    rows = [line.split(",") for line in (bench.work / "counts").read_text().splitlines()]
    return {row[2]: float(row[0]) for row in rows if len(row) > 2}


def added_ns(bench: Bench, kind: str, count: int) -> tuple[float, float]:
    """What each turn of a loop takes without memory tracking, and how much more with it."""
    pairs = [
        [
            run_costs(bench, recorder(bench, "--no-memory"), loop(bench, kind, count))[0],
            run_costs(bench, recorder(bench), loop(bench, kind, count))[0],
        ]
        for _ in range(FAULT_ROUNDS)
    ]
    # Runs differ by a third on a virtual machine, and only ever upwards.
    without, with_it = (min(pair[side] for pair in pairs) for side in (0, 1))
    return without, with_it - without


def memory(bench: Bench) -> Iterator[Figure]:
    fault_ns, fault_added = added_ns(bench, "faults", 40)
    _, call_added = added_ns(bench, "calls", 50)
    _, mapping_added = added_ns(bench, "mappings", 20)
    yield Figure("Memory: added to a loop of faults", "%", 100 * fault_added / fault_ns, at_most=5)
    yield Figure("Memory: added to any system call", "ns", call_added)
    yield Figure("Memory: added to mmap and munmap", "ns", mapping_added)
    counts = count_events(bench, lammps(bench, f"run {LAMMPS_STEPS}"))
    mappings = sum(count for name, count in counts.items() if name.startswith("syscalls:"))
    total_ns = counts["page-faults"] * max(fault_added, 0) + mappings * mapping_added
    total_ns += counts["raw_syscalls:sys_enter"] * max(call_added, 0)
    yield Figure("Memory: added to LAMMPS", "%", total_ns / counts["task-clock"] / 1e4, at_most=0.2)
