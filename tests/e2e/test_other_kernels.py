"""The BPF programs pass older verifiers, and give the same answers there."""

import shlex
import shutil

import pytest

from harness import (
    BUILD,
    ENVIRONMENT,
    MPIRUN,
    REPOSITORY,
    WORKLOADS,
    Recording,
    assert_seconds,
    assert_spinner,
    record_command,
    run,
)

pytestmark = pytest.mark.time_limit(600)

# An emulated CPU is slow enough for a higher rate to take most of it.
RATE = 199
SECONDS = 0.7
NEWER_CLANG = "clang-19"
FURTHER_KERNELS = [pytest.param(series, marks=pytest.mark.full) for series in ("5.10", "6.12")]


def run_in_guest(series, directory, *commands):
    if not shutil.which("qemu-system-x86_64") or not (BUILD / "guest" / series).exists():
        pytest.skip(f"needs QEMU and Linux {series}: run `tools/setup full` on Debian")
    script = " && ".join(shlex.join(map(str, command)) for command in commands)
    variables = [f"{name}={value}" for name, value in ENVIRONMENT.items()]
    boot = [REPOSITORY / "tests/guest/boot", series, directory]
    return run(*boot, "env", *variables, "sh", "-c", script, env={"BUILD": BUILD})


@pytest.fixture(scope="module", params=["6.1", *FURTHER_KERNELS])
def guest(request, scratch):
    """The directory in which one boot left its recordings. They are read on this machine."""
    directory = scratch()
    plugins = [WORKLOADS / "plugin-a.so", WORKLOADS / "plugin-b.so"]
    jobs = {
        "frames": [WORKLOADS / "special_frames", SECONDS],
        "deep": [WORKLOADS / "spinner-first", SECONDS, WORKLOADS / "recursion", 300, SECONDS],
        "plugins": [WORKLOADS / "plugin_host", *plugins, SECONDS / 2, 1],
        "ranks": [*MPIRUN["openmpi"], "-n", 2, WORKLOADS / "staircase-openmpi", SECONDS],
    }
    commands = [record_command(name, *job, rate=RATE) for name, job in jobs.items()]
    result = run_in_guest(request.param, directory, ["uname", "-r"], *commands)
    assert result.stdout.startswith(f"{request.param}.")
    return directory


def test_plt_vdso_kernel_and_signal_frames(guest):
    stacks = Recording(guest / "frames").stacks()
    for caller in "through_plt", "through_vdso", "through_kernel", "through_signal":
        assert_spinner(stacks, ("main", caller), SECONDS, RATE)
    assert stacks.through("through_kernel").through("vfs_read_[k]").seconds > SECONDS / 3


def test_exec_and_deep_stacks(guest):
    stacks = Recording(guest / "deep").stacks()
    assert_spinner(stacks, ("main", "first_work"), SECONDS, RATE)
    assert_spinner(stacks, ("main", *["descend"] * 300, "bottom_work"), SECONDS, RATE)


def test_libraries_at_one_address(guest):
    stacks = Recording(guest / "plugins").stacks()
    for name in "ab":
        path = [f"host_of_{name}", "plugin_run", f"plugin_{name}_caller", f"plugin_{name}_work"]
        assert_seconds(stacks.through("main", *path), SECONDS, RATE)


def test_ranks(guest):
    recording = Recording(guest / "ranks")
    assert [row["rank"] for row in recording.ranks()] == [0, 1]
    for rank in 0, 1:
        stacks = recording.stacks("--ranks", rank)
        assert_spinner(stacks, ("MAIN__", "stairs::climb"), (rank + 1) * SECONDS, RATE)


def test_the_kernel_had_no_complaint(guest):
    console = (guest / "guest/console").read_text(errors="replace")
    assert "Call Trace" not in console, console


@pytest.mark.full
@pytest.mark.parametrize("series", ["5.10", "6.1"])
def test_a_newer_clangs_programs_pass_older_verifiers(work, series):
    if not shutil.which(NEWER_CLANG):
        pytest.skip(f"needs {NEWER_CLANG}: run `tools/setup full`")
    build = work / "build"
    run("make", "-C", REPOSITORY, "-j2", f"BUILD={build}", f"CLANG={NEWER_CLANG}", "CFLAGS=-O1")
    job = [WORKLOADS / "spinner", SECONDS]
    run_in_guest(series, work, record_command("out", *job, rate=RATE, program=build / "rankflame"))
    assert_spinner(Recording(work / "out").stacks(), ("main", "plain_work"), SECONDS, RATE)
