"""The BPF programs pass older verifiers, and give the same answers there."""

import shutil

import pytest

from harness import (
    MPIRUN,
    REPOSITORY,
    WORKLOADS,
    Recording,
    assert_seconds,
    assert_spinner,
    record_command,
    run,
)

# An emulated CPU is slow enough for a higher rate to take most of it.
RATE = 199
SECONDS = 0.7
NEWER_CLANG = "clang-19"


@pytest.fixture
def record(guest, out):
    """Records in the guest, to be read on this machine."""

    def record(*job):
        guest.run(record_command(out, *job, rate=RATE))
        return Recording(out)

    return record


def test_plt_vdso_kernel_and_signal_frames(record):
    stacks = record(WORKLOADS / "special_frames", SECONDS).stacks()
    for caller in "through_plt", "through_vdso", "through_kernel", "through_signal":
        assert_spinner(stacks, ("main", caller), SECONDS, RATE)
    assert stacks.through("through_kernel").through("vfs_read_[k]").seconds > SECONDS / 3


@pytest.mark.full
def test_exec_and_deep_stacks(record):
    job = [WORKLOADS / "spinner-first", SECONDS, WORKLOADS / "recursion", 300, SECONDS]
    stacks = record(*job).stacks()
    assert_spinner(stacks, ("main", "first_work"), SECONDS, RATE)
    assert_spinner(stacks, ("main", *["descend"] * 300, "bottom_work"), SECONDS, RATE)


@pytest.mark.full
def test_libraries_at_one_address(record):
    plugins = [WORKLOADS / "plugin-a.so", WORKLOADS / "plugin-b.so"]
    stacks = record(WORKLOADS / "plugin_host", *plugins, SECONDS / 2, 1).stacks()
    for name in "ab":
        path = [f"host_of_{name}", "plugin_run", f"plugin_{name}_caller", f"plugin_{name}_work"]
        assert_seconds(stacks.through("main", *path), SECONDS, RATE)


@pytest.mark.full
def test_ranks(record):
    recording = record(*MPIRUN["openmpi"], "-n", 2, WORKLOADS / "staircase-openmpi", SECONDS)
    assert [row["rank"] for row in recording.ranks()] == [0, 1]
    for rank in 0, 1:
        stacks = recording.stacks("--ranks", rank)
        assert_spinner(stacks, ("MAIN__", "stairs::climb"), (rank + 1) * SECONDS, RATE)


@pytest.fixture(scope="session")
def newer_clangs_build(scratch):
    if not shutil.which(NEWER_CLANG):
        pytest.skip(f"needs {NEWER_CLANG}: run `tools/setup full`")
    build = scratch()
    run("make", "-C", REPOSITORY, "-j2", f"BUILD={build}", f"CLANG={NEWER_CLANG}", "CFLAGS=-O1")
    return build


@pytest.mark.full
def test_a_newer_clangs_programs_pass_the_verifier(guest, newer_clangs_build, out):
    job = [WORKLOADS / "spinner", SECONDS]
    guest.run(record_command(out, *job, rate=RATE, program=newer_clangs_build / "rankflame"))
    assert_spinner(Recording(out).stacks(), ("main", "plain_work"), SECONDS, RATE)
