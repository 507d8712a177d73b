"""The two ways without BPF, as a user with no privileges, against programs' known times."""

import errno
import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

import harness
from harness import AS_NOBODY, MPIRUN, Recording, assert_one_line, assert_spinner, run, tolerance
from memory import MIB, sites
from test_inside_launcher import task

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
        # A daemon on this machine would be the better way.
        self.env = {"HOME": home, "RANKFLAME_CONFIG": home / "config"}
        (home / "config").write_text(f"socket = {home}/socket\n")
        self.prefix = list(USER)
        if way == "timer":
            self.prefix += [self.workloads / "refuse_call", "perf_event_open", errno.EACCES]
        elif PARANOIA > 2:
            if not USER:
                pytest.skip("this kernel refuses perf events to its users")
            self.prefix += WITH_PERFMON

    def run(self, *command, env=None, **options):
        return run(*self.prefix, *command, env=self.env | (env or {}), **options)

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


@pytest.fixture(scope="module")
def pocl(scratch):
    return {"POCL_CACHE_DIR": scratch(), "POCL_WORK_GROUP_SPECIALIZATION": 0}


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
        work = recording.stacks("--ranks", rank).through("stairs::climb")
        assert_time(work, (rank + 1) * SECONDS)
        assert work.complete().through("main").seconds > 0.97 * work.seconds, work
    how = {"perf": "by perf events", "timer": "by a timer"}[user.way]
    assert re.search(f"Sampled without BPF, {how}.*kernel's frames.*sudo", summary(recording))


def test_wrappers_inside_the_launcher_share_a_profile(user, out):
    job = [user.workloads / "staircase-mpich", SECONDS]
    line = harness.record_command(out, *job, rate=RATE, program=user.program)
    user.run(*MPIRUN["mpich"], "-n", 2, *line)
    for rank in 0, 1:
        assert_time(
            Recording(out).stacks("--ranks", rank).through("stairs::climb"), (rank + 1) * SECONDS
        )


@only_perf
def test_a_rank_outside_the_collectors_cpuset_is_sampled(user, out):
    cpus = sorted(os.sched_getaffinity(0))[:2]
    if len(cpus) < 2:
        pytest.skip("it takes two CPUs")
    # A binding that cannot be widened stands for a cpuset.
    bound = [user.workloads / "refuse_call", "sched_setaffinity", errno.EPERM]
    job = ["sh", "-c", f"echo; read _; {user.workloads}/spinner 0.1"]
    line = harness.record_command(out, *job, rate=RATE, program=user.program)
    ranks = []
    for rank, cpu in enumerate(cpus):
        command = [*user.prefix, "taskset", "-c", cpu, *bound, *line]
        ranks.append(harness.start(*command, env=user.env | task(rank, 1), stdin=subprocess.PIPE))
        assert ranks[-1].stdout.readline() == "\n"
    for each in ranks:
        harness.finish(each, 0, "\n")
    for rank in 0, 1:
        assert Recording(out).stacks("--ranks", rank).through("plain_work").seconds > 0.05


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


@pytest.mark.full
@only_perf
@pytest.mark.parametrize(("nodes", "where"), [(2, os.uname().nodename), (9, "one or more nodes")])
def test_the_rate_of_one_node_among_several_says_so(user, out, nodes, where):
    line = harness.record_command(out, user.workloads / "spinner", 0.1, program=user.program)
    user.run(*line, env=task(0, nodes, 1))
    assert f"The rate reached on {where} was about" in summary(Recording(out))


@only_perf
def test_a_copy_that_was_cut_is_reported(user):
    recording = user.record(user.workloads / "recursion-large", 3, SECONDS)
    assert_time(recording.stacks().truncated().through("bottom_work"), SECONDS)
    assert "the kernel's copy stopped at a page that was never touched" in summary(recording)


def test_a_static_program_is_sampled_or_named(user):
    recording = user.record("sh", "-c", f"env {user.workloads}/neighbours-static 0.8; true")
    if user.way == "perf":
        assert_spinner(recording.stacks(), ("choose_function", "function_27"), 0.8, SURE_RATE)
    else:
        assert "neighbours-static ran without the timer" in summary(recording)
        assert 0.4 < unsampled_seconds(recording) < 1
        assert "too little CPU time" not in summary(recording)


@only_timer
def test_the_timer_takes_no_signal_and_none_kills_the_job(user):
    seconds = 0.15
    recording = user.record(user.workloads / "signal_traps", seconds)
    stacks = recording.stacks()
    for name in (
        *("with_defaults", "with_handlers", "with_all_blocked", "with_own_profiler"),
        *("between_sleeps", "with_small_signal_stack", "in_thread", "in_c11_thread", "in_fork"),
    ):
        assert stacks.complete().through(name).seconds > seconds / 2, (name, stacks)
    for name in "in_coroutine", "in_handler":
        assert stacks.truncated().through(name).seconds > seconds / 2, (name, stacks)
    assert not stacks.matching("^run_.*thread").entries


@only_timer
def test_the_timers_signal_from_outside_does_what_it_would_have(user):
    job = ["sh", "-c", 'sh -c "kill -33 \\$\\$; echo alive"; echo $?']
    assert user.record(*job).result.stdout == user.run(*job).stdout


@only_timer
@pytest.mark.parametrize("sanitizer", ["address", "thread"])
def test_a_program_with_a_sanitizer_still_runs(user, sanitizer):
    job = [user.workloads / f"guarded_stack-{sanitizer}", 0.1, 2]
    if user.run(job[0], 0, 1, status=None).returncode:
        pytest.skip("this sanitizer does not run on this kernel")
    recording = user.record(*job)
    if sanitizer == "address":
        assert recording.stacks().complete().through("guarded_work").seconds > 0.1
    else:
        assert unsampled_seconds(recording) > 0.15


@only_timer
def test_a_program_that_confines_itself_is_not_killed_for_the_timers_calls(user):
    """It cannot tell its time at exit, so it runs long enough for several looks at /proc."""
    recording = user.record(user.workloads / "confined", 0.5)
    assert recording.stacks().complete().through("main", "before_filter").seconds > 0.25
    assert not recording.stacks().through("under_filter").entries
    assert unsampled_seconds(recording) > 0.1


@only_timer
def test_a_filter_that_a_program_inherits_within_the_job_keeps_the_timer_off(user):
    confine = [user.workloads / "refuse_call", "socket", "kill"]
    recording = user.record(*confine, user.workloads / "spinner", 2)
    assert re.search("spinner ran without the timer.*seccomp", summary(recording))


@only_timer
def test_a_wrapper_that_execs_while_it_is_read_is_named_for_its_program(user):
    """The program sends no greeting, so only a look at /proc can find it."""
    script = "for i in $(seq 100); do env -u LD_PRELOAD tail -f /dev/null --pid $$ & done; sleep 1"
    recording = user.record("sh", "-c", script)
    names = [name for (name,) in recording.sql("SELECT name FROM processes")]
    assert (names.count("tail"), names.count("env")) == (100, 0)


@only_timer
def test_a_filter_around_record_that_would_kill_for_the_timer_is_found_first(user, out):
    user.prefix += [user.workloads / "refuse_call", "timer_create", "kill"]
    job = ["sh", "-c", "exit 3"]
    line = harness.record_command(out, *job, options=["--best-effort"], program=user.program)
    assert_one_line(user.run(*line, status=3), "seccomp", "unprofiled")


@pytest.mark.full
@only_timer
def test_valgrind_finds_no_fault_of_the_timers(user):
    recording = user.record("valgrind", "-q", "--error-exitcode=1", user.workloads / "spinner", 1)
    assert "memcheck-amd64-linux ran without the timer" in summary(recording)


def test_the_timers_library_needs_little_and_no_version_of_it():
    """What the handler calls must be out of other libraries' reach, and in every C library."""
    listing = run("nm", "-D", "--undefined-only", harness.BUILD / "librankflame-timer.so").stdout
    assert set(re.findall(r" U (\S+)", listing)) <= {
        *("__errno_location", "__stack_chk_fail", "getauxval", "secure_getenv", "strstr"),
        *("dlsym", "malloc", "free", "pthread_once", "pthread_key_create", "pthread_setspecific"),
        *("pthread_self", "pthread_getattr_np", "pthread_attr_getstack", "pthread_attr_destroy"),
    }
    assert "malloc" in listing and "@" not in listing


@only_timer
def test_the_timers_own_signal_is_no_launchers_business(user):
    """Open MPI's launcher passes on the usual signals of profilers, and says so each time."""
    script = "import signal; print(signal.getsignal(signal.SIGPROF), sum(range(10**7)))"
    job = [*MPIRUN["openmpi"], "-n", 1, "/usr/bin/python3", "-X", "faulthandler", "-c", script]
    recording = user.record(*job)
    assert recording.result.stdout == f"0 {sum(range(10**7))}\n"
    assert "orwarding signal" not in recording.result.stderr
    assert recording.stacks().complete().through("Py_RunMain").entries


@only_timer
def test_threads_shorter_than_a_tick_are_sampled_or_reported(user):
    recording = user.record(user.workloads / "short_threads", 100, 0.003, rate=199)
    assert recording.stacks().seconds + unsampled_seconds(recording) > 0.28
    assert unsampled_seconds(recording) < 0.6


@only_timer
def test_a_job_goes_on_when_the_collector_is_killed(user, out):
    job = ["sh", "-c", f"echo; {user.workloads}/spinner 0.5; exit 3"]
    line = harness.record_command(out, *job, rate=RATE, program=user.program)
    recorder = harness.start(*user.prefix, *line, env=user.env)
    assert recorder.stdout.readline() == "\n"
    os.kill(harness.wait_for_descendants(recorder.pid, "rf-collector")[0], signal.SIGKILL)
    harness.finish(recorder, status=3)


@pytest.mark.full
@pytest.mark.time_limit(300)
@only_timer
@pytest.mark.parametrize("has_c", [False, True])
def test_go_keeps_its_own_stacks_and_signals(user, work, has_c):
    """Both load the library. Without C, Go takes the thread pointer and the signal for itself."""
    source = harness.REPOSITORY / "tests/workloads/goroutines.go"
    build = ["go", "build", "-buildmode=pie", *["-ldflags=-linkmode=external"] * has_c]
    run(*build, "-o", work / "goroutines", source, env={"HOME": work, "CGO_ENABLED": int(has_c)})
    script = "for i in $(seq 100); do ./goroutines 1 || exit; done; ./goroutines 500"
    recording = user.record("sh", "-c", script, rate=999)
    assert recording.result.stdout == "done\n" * 101
    assert recording.stacks().matching("main.work").entries or not has_c
    assert recording.stacks().seconds + unsampled_seconds(recording) > 0.2


@only_timer
def test_a_job_that_outlives_the_recording_goes_on(user):
    job = f"({user.workloads}/spinner 1; echo $? >status) >/dev/null 2>&1 & sleep 0.3"
    assert "outlived the recording" in summary(user.record("sh", "-c", job))
    assert harness.wait_for(lambda: Path("status").exists() and Path("status").read_text()) == "0\n"


def test_the_heap_and_the_peak(user):
    job = [user.workloads / "memory-steps", "hold=30", "fill=30", "rest=1500", "release"]
    recording = user.record(*job, options=["--heap"])
    assert sites(recording, "heap")["hold"] == (30 * MIB, 0, 30 * MIB)
    assert 30 * MIB < recording.table("ranks")[0]["peak_rss_bytes"] < 40 * MIB


@only_timer
def test_a_process_that_ends_early_keeps_its_peak(user):
    recording = user.record("sh", "-c", f"{user.workloads}/memory-steps hold=30 fill=30; sleep 3.5")
    assert 30 * MIB < max(row["peak_rss_bytes"] or 0 for row in recording.table("ranks")) < 40 * MIB


def test_gpu_kernels_have_their_launching_stacks(user, pocl):
    job = [user.workloads / "opencl-lifecycle", "start", "launch", "finish"]
    recording = user.record(*job, env=pocl)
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
    assert re.match("absent: .*sudo", parts["Sampler bpf"])
    assert re.match("absent: no daemon listens", parts["Sampler daemon"])
    refused = "absent: .*perf_event_paranoid"
    assert re.match("works" if user.way == "perf" else refused, parts["Sampler perf"])
    assert all(parts[name].startswith("works") for name in ("Sampler timer", "CPU stacks", "Heap"))
    assert all(parts[name].startswith("limited") for name in ("Attaching", "Memory"))


@pytest.mark.full
def test_debians_kernel_leaves_a_user_the_timer_until_perf_events_are_allowed(
    guest, public_build, work
):
    record = " ".join(map(str, [*AS_NOBODY, public_build / "rankflame", "record", "-F", 99]))
    guest.run(f"""
        before=$(sysctl -n kernel.perf_event_paranoid)
        test $before -gt 2
        {record} -o timer -- {public_build}/workloads/signal_traps 0.5
        trap "sysctl kernel.perf_event_paranoid=$before" EXIT
        for level in 2 1; do
            sysctl kernel.perf_event_paranoid=$level
            {record} -o perf$level -- {public_build}/workloads/spinner 1
        done
    """)
    for name, way, function in (
        ("timer", "timer", "between_sleeps"),
        ("perf2", "perf", "plain_work"),
        ("perf1", "perf", "plain_work"),
    ):
        recording = Recording(work / name)
        assert recording.sql("SELECT sampler FROM run") == [(way,)]
        assert recording.stacks().complete().through("main", function).seconds > 0.25


@pytest.mark.full
@pytest.mark.root
@pytest.mark.time_limit(300)
@pytest.mark.parametrize("way", ["bpf", "daemon", "perf", "timer"])
def test_the_demo_in_each_way(way, new_daemon, work, out):
    if way == "perf" and PARANOIA > 2:
        pytest.skip("this kernel refuses perf events to its users")
    env = {"HOME": work, "DEMO_OUTPUT": out, "BUILD": harness.BUILD.name}
    if way == "daemon":
        env["RANKFLAME_CONFIG"] = new_daemon(frequency=19, user_recordings=1).start().config
    run("make", "-C", harness.REPOSITORY, "all", f"{harness.BUILD.name}/demo-job", env=env)
    # Nobody may enter the clone where it is.
    (work / "clone").mkdir()
    script = 'mount --bind "$0" clone && exec "$@"'
    prefix = ["unshare", "--mount", "sh", "-c", script, harness.REPOSITORY]
    run(*prefix, *([] if way == "bpf" else AS_NOBODY), "clone/tools/demo", way, env=env)
    recording = Recording(out)
    assert recording.sql("SELECT sampler FROM run") == [(way,)]
    light, heavy = (recording.stacks("--ranks", rank).matching("^pair_energy") for rank in (0, 1))
    assert heavy.seconds > 2 * light.seconds > 0
    assert {row["calls"] for row in recording.table("kernels")} == {150}
