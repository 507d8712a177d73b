"""What it costs a job's start that each of a node's ranks has record in front of it."""

from collections.abc import Iterator
from statistics import median
from time import time

from parts import ROUNDS, Figure, table
from runs import Bench, BenchError, Words

RANKS = 64


def seconds_to_start(bench: Bench, wrapper: Words) -> float:
    """From starting the launcher until the last rank's command runs."""
    bench.output("rm", "-rf", bench.profile)
    began = time()
    # Open MPI 4.1's launcher often hangs at its end when so many ranks exit at once.
    stamps = bench.output("mpirun.mpich", "-n", RANKS, *wrapper, "date", "+%s.%N")
    return max(map(float, stamps.split())) - began


def wrappers(bench: Bench) -> Iterator[Figure]:
    record = [bench.build / "rankflame", "record", "-o", bench.profile, "--"]
    pairs = [(seconds_to_start(bench, []), seconds_to_start(bench, record)) for _ in range(ROUNDS)]
    if len({row["rank"] for row in table(bench, "ranks")} - {None}) != RANKS:
        raise BenchError(f"the {RANKS} wrappers did not leave one run with all their ranks")
    added = median(wrapped - bare for bare, wrapped in pairs)
    yield Figure(f"Added to the start by {RANKS} wrappers", "s", added, at_most=1)
