"""Measure rankflame beside perf, and fail if a target is missed. `make bench` calls this."""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from attached import attached
from cuda import cuda, cuda_attached
from daemon import daemon_cost, daemon_decay, history
from driver_jobs import driver_jobs
from gpu_answers import gpu_answers
from hip import hip
from level_zero import level_zero
from many_nodes import many_nodes
from memory import heap, memory
from parts import HPCC_INPUT, MELT_INPUT, Figure, flood, launch, long_run, stacks, stolen, waits
from runs import Bench, BenchError
from unprivileged import unprivileged, unprivileged_intel
from wrappers import wrappers

ALL = (stacks, long_run, waits, stolen, flood, launch, attached, driver_jobs, heap, memory)
ALL_DAY = (daemon_cost, daemon_decay, history)
ON_CLUSTERS = (wrappers, unprivileged, unprivileged_intel, many_nodes)
ON_GPUS = (hip, level_zero, cuda, cuda_attached, gpu_answers)
PARTS = {part.__name__: part for part in (*ALL, *ALL_DAY, *ON_CLUSTERS, *ON_GPUS)}
ROW = "{:<36} {:>9} {:>9} {:>7} {:>9}  {:<12} {}"


def is_missed(figure: Figure) -> bool:
    return (figure.at_most is not None and figure.ours > figure.at_most) or (
        figure.at_least is not None and figure.ours < figure.at_least
    )


def number(value: float | None, prefix: str = "") -> str:
    if value is None:
        return ""
    return prefix + (f"{value:.0f}" if value >= 1000 else f"{value:.4g}")


def describe(figure: Figure) -> str:
    ratio = figure.ours / figure.perf if figure.perf and figure.perf > 0 else None
    target = number(figure.at_most, "≤ ") + number(figure.at_least, "≥ ")
    cells = number(figure.ours), number(figure.perf), "" if ratio is None else f"{ratio:.3f}"
    verdict = "MISSED" if is_missed(figure) else ""
    return ROW.format(figure.name, *cells, target, figure.unit, verdict).rstrip()


def check_tools() -> None:
    missing = [
        name for name in ("perf", "lmp", "hpcc", "clpeak", "heaptrack") if not shutil.which(name)
    ]
    missing += [str(path) for path in (MELT_INPUT, HPCC_INPUT) if not path.exists()]
    if missing:
        raise BenchError(f"{', '.join(missing)} not found: run tools/setup bench")


def measure(bench: Bench, parts: list[str]) -> int:
    """Returns how many targets were missed."""
    missed = 0
    print(ROW.format("", "rankflame", "peer", "ratio", "target", "", "").rstrip(), flush=True)
    for part in parts:
        for figure in PARTS[part](bench):
            print(describe(figure), flush=True)
            missed += is_missed(figure)
    return missed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True)
    parser.add_argument("--bpftool", required=True)
    parser.add_argument("parts", nargs="*", help=f"some of: {' '.join(PARTS)}")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no part is called {min(unknown)}: choose from {' '.join(PARTS)}")
    try:
        check_tools()
        with tempfile.TemporaryDirectory(prefix="rankflame-bench-") as work:
            bench = Bench(options.build.resolve(), Path(work), options.bpftool)
            return int(measure(bench, options.parts or list(PARTS)) > 0)
    except BenchError as error:
        print(f"bench: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
