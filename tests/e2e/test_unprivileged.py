"""The two ways without BPF, as a user with no privileges, against programs' known times."""

import errno
import json
import os
import re
import shutil
from pathlib import Path

import pytest

import harness
from harness import AS_NOBODY, MPIRUN, Recording, assert_one_line, assert_spinner, run, tolerance
from memory import MIB, sites

RATE = 499
# The kernel's tick, which is 250 Hz on many, bounds the timer's rate.
SURE_RATE = 250
SECONDS = 0.3
USER = AS_NOBODY if os.geteuid() == 0 else []
PARANOIA = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())
WITH_PERFMON = ["--inh-caps=+perfmon", "--ambient-caps=+perfmon"]

only_perf = pytest.mark.parametrize("user", ["perf"], indirect=True)
only_timer = pytest.mark.parametrize("user", ["timer"], indirect=True)


class User:
    """One whose kernel allows no better way than this."""

    def __init__(self, way, build, home):
        self.way, self.program, self.workloads = way, build / "rankflame", build / "workloads"
        self.home = home
        self.prefix = list(USER)
        if way == "timer":
            self.prefix += [self.workloads / "refuse_call", "perf_event_open", errno.EACCES]
        elif PARANOIA > 2:
            if not USER:
                pytest.skip("this kernel refuses perf events to its users")
            self.prefix += WITH_PERFMON

    def run(self, *command, env=None, **options):
        return run(*self.prefix, *command, env={"HOME": self.home} | (env or {}), **options)

    def record(self, *command, options=(), rate=RATE, **run_options):
        out = self.home / "out"
        line = harness.record_command(
            out, *command, rate=rate, options=options, program=self.program
        )
        recording = Recording(out, self.run(*line, **run_options))
        assert recording.sql("SELECT sampler FROM run") == [(self.way,)]
        return recording


@pytest.fixture(params=["perf", "timer"])
def user(request, public_build, work):
    return User(request.param, public_build, work)


def summary(recording):
    return " ".join(recording.summary().split())


def unsampled_seconds(recording):
    found = re.search(r"Lost ([\d,]+) ms of CPU time", summary(recording))
    return int(found[1].replace(",", "")) / 1000 if found else 0


def assert_time(stacks, expected):
    assert abs(stacks.seconds - expected) <= tolerance(expected, SURE_RATE), stacks


def test_ranks_have_their_own_whole_stacks(user):
    job = [*MPIRUN["openmpi"], "-n", 2, user.workloads / "staircase-openmpi", SECONDS]
    recording = user.record(*job)
    assert [row["rank"] for row in recording.ranks()] == [0, 1]
    for rank in 0, 1:
        work = recording.stacks("--ranks", rank).matching("work")
        assert_time(work, (rank + 1) * SECONDS)
        assert work.complete().through("main").seconds > 0.97 * work.seconds, work
    how = {"perf": "by perf events", "timer": "by a timer"}[user.way]
    assert re.search(f"Sampled without BPF, {how}.*kernel's frames.*sudo", summary(recording))


def test_wrappers_inside_the_launcher_share_a_profile(user, out):
    job = [user.workloads / "staircase-mpich", SECONDS]
    line = harness.record_command(out, *job, rate=RATE, program=user.program)
    user.run(*MPIRUN["mpich"], "-n", 2, *line)
    for rank in 0, 1:
        assert_time(Recording(out).stacks("--ranks", rank).matching("work"), (rank + 1) * SECONDS)


def test_forks_execs_and_exits_are_followed(user):
    first, second = user.workloads / "spinner-first", user.workloads / "spinner-second"
    script = f"{first} {SECONDS} {second} {SECONDS} & {user.workloads}/lost_leader {SECONDS}; wait"
    recording = user.record("sh", "-c", f"{script}; exit 3", status=3)
    stacks = recording.stacks()
    assert_spinner(stacks, ("main", "first_work"), SECONDS, SURE_RATE)
    assert_spinner(stacks, ("main", "second_work"), SECONDS, SURE_RATE)
    assert_spinner(stacks, ("survive", "survivor_work"), SECONDS, SURE_RATE)
    rows = recording.sql(
        "SELECT p.name, q.name, p.end_ns > p.start_ns FROM processes p"
        " LEFT JOIN processes q ON q.id = p.parent ORDER BY 1"
    )
    assert rows == [("lost_leader", "sh", 1), ("sh", None, 1), ("spinner-second", "sh", 1)]
    assert recording.sql("SELECT exit_code FROM processes WHERE name = 'sh'") in ([(3,)], [(None,)])
    assert "outlived" not in summary(recording)


def test_libraries_that_reuse_an_address_never_cross_over(user):
    plugins = [user.workloads / "plugin-a.so", user.workloads / "plugin-b.so"]
    stacks = user.record(user.workloads / "plugin_host", *plugins, 0.04, 4).stacks()
    for own, other in ("a", "b"), ("b", "a"):
        path = (f"host_of_{own}", "plugin_run", f"plugin_{own}_caller", f"plugin_{own}_work")
        assert_time(stacks.complete().through("main", *path), 0.32)
        assert not stacks.matching(f"^plugin_{own}_").matching(f"_{other}($|_)").entries


def test_system_time_is_sampled_or_reported(user):
    script = "dd if=/dev/zero of=/dev/null bs=1M count=20000 2>&-; times"
    recording = user.record("bash", "-c", script)
    true = sum(map(float, re.findall(r"0m([\d.]+)s", recording.result.stdout)))
    sampled = recording.stacks().seconds
    assert sampled + unsampled_seconds(recording) == pytest.approx(true, rel=0.2, abs=0.03)
    assert (sampled > true / 2) == (user.way == "timer" or PARANOIA != 2)


@only_perf
def test_short_threads_are_reported(user):
    recording = user.record(user.workloads / "short_threads", 500, 0.001, rate=99)
    assert unsampled_seconds(recording) > 0.45 and recording.stacks().seconds < 0.1


@only_timer
def test_a_rate_above_the_kernels_tick_keeps_the_time_and_is_reported(user):
    recording = user.record(user.workloads / "spinner", 0.5, rate=4999)
    assert_time(recording.stacks(), 0.5)
    reached = re.search(r"rate reached was about (\d+) .* of 4999", summary(recording))
    samples = sum(row["samples"] for row in recording.table("ranks"))
    assert int(reached[1]) == pytest.approx(samples / 0.5, rel=0.15) and samples < 600


@only_perf
def test_a_copy_that_was_cut_is_reported(user):
    recording = user.record(user.workloads / "recursion-large", 3, SECONDS)
    assert_time(recording.stacks().truncated().through("bottom_work"), SECONDS)
    assert "the kernel's copy stopped at a page that was never touched" in summary(recording)


def test_a_static_program_is_sampled_or_named(user):
    recording = user.record("sh", "-c", f"{user.workloads}/neighbours-static 0.8; true")
    if user.way == "perf":
        assert_spinner(recording.stacks(), ("choose_function", "function_27"), 0.8, SURE_RATE)
    else:
        assert "neighbours-static ran without the timer" in summary(recording)
        assert 0.4 < unsampled_seconds(recording) < 1


@only_timer
def test_the_timer_takes_no_signal_and_none_kills_the_job(user):
    seconds = 0.2
    recording = user.record(user.workloads / "signal_traps", seconds)
    stacks = recording.stacks()
    for name in (
        *("with_defaults", "with_handlers", "with_all_blocked", "with_own_profiler"),
        *("between_sleeps", "in_thread", "in_c11_thread", "in_fork"),
    ):
        assert stacks.complete().through(name).seconds > seconds / 2, (name, stacks)
    assert stacks.truncated().through("in_coroutine").seconds > seconds / 2, stacks
    assert not stacks.matching("^run_.*thread").entries


@only_timer
def test_the_timers_signal_from_outside_does_what_it_would_have(user):
    job = ["sh", "-c", 'sh -c "kill -33 \\$\\$; echo alive"; echo $?']
    assert user.record(*job).result.stdout == user.run(*job).stdout


@only_timer
def test_a_program_with_a_sanitizer_still_runs(user):
    recording = user.record(user.workloads / "memory-steps-asan", "hold=30", "release")
    assert recording.table("ranks")[0]["peak_rss_bytes"] > 30 * MIB


@only_timer
def test_a_job_that_outlives_the_recording_goes_on(user):
    job = f"({user.workloads}/spinner 1; echo $? >status) >/dev/null 2>&1 & sleep 0.3"
    assert "outlived the recording" in summary(user.record("sh", "-c", job))
    assert harness.wait_for(lambda: Path("status").exists() and Path("status").read_text()) == "0\n"


def test_the_heap_and_the_peak(user):
    job = [user.workloads / "memory-steps", "hold=30", "rest=400", "release"]
    recording = user.record(*job, options=["--heap"])
    assert sites(recording, "heap")["hold"] == (30 * MIB, 0, 30 * MIB)
    assert 30 * MIB < recording.table("ranks")[0]["peak_rss_bytes"] < 40 * MIB


def test_gpu_kernels_have_their_launching_stacks(user):
    job = [user.workloads / "opencl-lifecycle", "launch"]
    recording = user.record(*job, env={"POCL_CACHE_DIR": user.home})
    assert [row["calls"] for row in recording.table("kernels")] == [100]
    stacks = recording.stacks("--metric", "gpu")
    assert stacks.entries and stacks.complete().through("main").entries == stacks.entries
    assert "GPU work is unseen" not in summary(recording)


def test_attaching_is_refused(user, out):
    job = harness.start(*USER, "sleep", 60)
    harness.wait_for(lambda: harness.process_status(job.pid)["Name"] == "sleep")
    line = [user.program, "record", "-o", out, "--pid", job.pid]
    assert_one_line(user.run(*line, status=125), "sudo")
    assert_one_line(user.run(*line, "--sampler", user.way, status=125), "cannot attach", "COMMAND")
    assert not out.exists()


@only_timer
def test_a_way_that_cannot_be_had_is_refused(user, out, work):
    def refusal(*options, program=user.program):
        line = harness.record_command(out, "touch", "ran", options=options, program=program)
        return user.run(*line, status=125)

    assert_one_line(refusal("--sampler", "perf"), "perf_event_paranoid", "--sampler timer")
    assert_one_line(refusal("--sampler", "timer", "--no-agent"), "without --no-agent")
    assert_one_line(refusal("--no-agent"), "sudo")
    alone = shutil.copy(user.program, work / "rankflame")
    assert re.search("librankflame-timer.so.*make install", refusal(program=alone).stderr)
    assert not (work / "ran").exists() and not list(out.glob("data/*"))


@only_perf
def test_little_locked_memory_is_enough(user):
    user.prefix += ["prlimit", "--memlock=65536"]
    stacks = user.record(user.workloads / "spinner", SECONDS, rate=99).stacks()
    assert_spinner(stacks, ("main", "plain_work"), SECONDS, 99)


def test_doctor_says_which_way_this_user_gets(user):
    result = user.run(user.program, "doctor", "--format", "json", env={"OCL_ICD_VENDORS": "/none"})
    parts = {row["part"]: f"{row['status']}: {row['detail']}" for row in json.loads(result.stdout)}
    assert re.match(f"limited: {user.way}: .*sudo", parts["Sampler"])
    assert all(parts[name].startswith("works") for name in ("CPU stacks", "Heap"))
    assert all(parts[name].startswith("limited") for name in ("Attaching", "Memory"))


@pytest.mark.full
def test_the_demos_job(user):
    job = shutil.copy(harness.BUILD / "demo-job", user.home)
    recording = user.record(*MPIRUN["openmpi"], "-n", 2, job, env={"POCL_CACHE_DIR": user.home})
    light, heavy = (recording.stacks("--ranks", rank).matching("^pair_energy") for rank in (0, 1))
    assert heavy.seconds > 2 * light.seconds > 0
    assert {row["calls"] for row in recording.table("kernels")} == {150}
