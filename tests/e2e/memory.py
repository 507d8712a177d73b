"""Read the memory of a recording."""

from collections import defaultdict

from harness import WORKLOADS

MIB = 1 << 20
STEPS = WORKLOADS / "memory-steps"
LEDGER = WORKLOADS / "memory-ledger"
FIGURES = ("peak_bytes", "live_bytes", "allocated_bytes")
# What the stand-ins' programs and opencl-buffers do.
BUFFERS = {
    "pass_through": (0, 0, 96 * MIB),
    "keep": (48 * MIB, 48 * MIB, 48 * MIB),
    "hold_briefly": (16 * MIB, 0, 16 * MIB),
}


def sites(recording, *kinds, selection=()):
    """By function, the bytes at the peak, at the end and in all. A missing one has zeros."""
    found = defaultdict(lambda: (0, 0, 0))
    for row in recording.table("memory", *selection):
        if row["kind"] in kinds:
            figures = (row[name] or 0 for name in FIGURES)
            found[row["function"]] = tuple(
                map(sum, zip(found[row["function"]], figures, strict=True))
            )
    return found


def mib(*figures):
    return tuple(figure * MIB for figure in figures)


def bytes_of(stacks):
    return round(stacks.seconds * 1e6)


def summary(recording):
    return " ".join(recording.summary().split())


def losses(recording):
    query = "SELECT cause, sum(count) FROM losses WHERE cause LIKE 'memory%' GROUP BY cause"
    return dict(recording.sql(query))
