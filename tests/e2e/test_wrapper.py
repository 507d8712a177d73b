"""The job runs under `rankflame record` just as it does without."""

import os
import pty
import signal
import sys
import time
from pathlib import Path

import pytest

from harness import (
    AS_NOBODY,
    MPIRUN,
    NOBODY,
    SPINNER,
    UNDER_SUDO_FROM_NOBODY,
    WORKLOADS,
    Recording,
    assert_spinner,
    children,
    finish,
    record,
    record_command,
    run,
    start,
    start_recording,
)

pytestmark = pytest.mark.root

AGENT_VARIABLES = {"OPENCL_LAYERS", "CUDA_INJECTION64_PATH", "HSA_TOOLS_LIB", "RANKFLAME_COLLECTOR"}
AGENT_VARIABLES |= {"LD_LIBRARY_PATH", "ZE_ENABLE_VALIDATION_LAYER", "ZE_ENABLE_TRACING_LAYER"}
AGENT_VARIABLES |= {"NVTX_INJECTION64_PATH"}
# Long enough for a second copy of a signal to arrive, if there is one.
ECHO_SECONDS = 0.3

SURROUNDINGS = {
    "plain": [],
    "limits": ["prlimit", "--nofile=200:300", "--memlock=65536", "--core=0", "--stack=4000000"],
    "signals": ["env", "--block-signal=USR2,TERM", "--ignore-signal=HUP,INT,PIPE,CHLD"],
    "binding": ["nice", "-n", "3", "taskset", "-c", min(os.sched_getaffinity(0))],
    "descriptors": ["sh", "-c", 'umask 027; exec "$@" 3</dev/null 9>/dev/null', "sh"],
    "closed-input": ["sh", "-c", 'exec "$@" <&-', "sh"],
    "closed-error": ["sh", "-c", 'exec "$@" 2>&-', "sh"],
}


@pytest.mark.parametrize("surroundings", SURROUNDINGS)
def test_the_job_inherits_what_it_would_have(out, surroundings):
    job = [WORKLOADS / "describe_self", "two words", "", "-o", "--", "--help", "*"]

    def output(command):
        process = start(*SURROUNDINGS[surroundings], *command, stdin=-1)
        return finish(process, status=3, stdin_text="some input\nwithout an end").stdout

    bare = output(job)
    assert "argument <two words>" in bare and "SigBlk" in bare
    assert output(record_command(out, *job)) == bare
    assert "describe_self" in Recording(out).summary()


def environment_of(result):
    return dict(entry.split("=", 1) for entry in result.stdout.split("\0") if entry)


def test_only_the_agents_variables_are_added(out):
    bare = environment_of(run("env", "-0"))
    wrapped = environment_of(record(out, "env", "-0").result)
    assert {name: wrapped[name] for name in wrapped.keys() - AGENT_VARIABLES} == bare


def test_no_agent_leaves_the_environment_untouched(out):
    assert record(out, "env", "-0", options=["--no-agent"]).result.stdout == run("env", "-0").stdout


def test_the_jobs_own_error_output_comes_first_and_whole(out):
    result = record(out, "sh", "-c", "echo first >&2; echo second >&2").result
    assert result.stdout == ""
    assert result.stderr.startswith("first\nsecond\n")


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["to-the-wrapper", "to-its-group"])
def test_each_signal_arrives_once(out, send):
    process = start_recording(out, WORKLOADS / "echo_signals", stdin=-1)
    assert process.stdout.readline() == "ready\n"
    for name in "SIGUSR1", "SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGRTMIN":
        number = getattr(signal, name)
        send(process.pid, number)
        assert process.stdout.readline() == f"{number:d}\n"
        time.sleep(ECHO_SECONDS)
    process.stdin.close()
    assert process.stdout.read() == ""
    assert process.wait() == 0


def test_control_c_on_a_terminal_arrives_once(out):
    keyboard, terminal = pty.openpty()
    own_terminal = "import fcntl, os, sys, termios; fcntl.ioctl(0, termios.TIOCSCTTY, 0); "
    become = [sys.executable, "-c", own_terminal + "os.execv(sys.argv[1], sys.argv[1:])"]
    job = ["env", "--default-signal", WORKLOADS / "echo_signals"]
    process = start(*become, *record_command(out, *job), stdin=terminal)
    assert process.stdout.readline() == "ready\n"
    os.write(keyboard, b"\x03")
    assert process.stdout.readline() == f"{signal.SIGINT:d}\n"
    time.sleep(ECHO_SECONDS)
    os.write(keyboard, b"\n")
    assert process.stdout.read() == ""
    assert process.wait() == 0
    os.close(keyboard)
    os.close(terminal)


@pytest.mark.parametrize("name", ["TERM", "SEGV", "KILL"])
def test_death_by_a_signal_is_passed_on(out, name):
    number = getattr(signal, f"SIG{name}")
    recording = record(out, "sh", "-c", f'"$0" 0.2; kill -{name} $$', SPINNER, status=-number)
    assert_spinner(recording.stacks(), ("main", "plain_work"), 0.2)


def test_a_process_left_behind_does_not_keep_the_wrapper(out):
    recording = record(out, "sh", "-c", "sleep 1000 >/dev/null 2>&1 & echo $!")
    left_behind = int(recording.result.stdout)
    os.kill(left_behind, signal.SIGKILL)  # Raises if rankflame has ended it.
    assert recording.store.exists()


def test_under_sudo_the_job_and_its_results_are_the_users(out, work, public_build):
    report = 'grep -E "^(Uid|Gid|Groups|Cap|NoNew)" /proc/self/status; echo ${LD_LIBRARY_PATH#*:}'
    rank = ["sh", "-c", f'{report}; touch written; "$0" 0.2', public_build / "workloads/spinner"]
    job = [*MPIRUN["openmpi"], "-n", 1, *rank]
    env = {"LD_LIBRARY_PATH": "/opt/lib", "HOME": work, "OMPI_ALLOW_RUN_AS_ROOT": 0}
    command = record_command(out, *job, program=public_build / "rankflame")
    wrapped = run(*command, env=env | UNDER_SUDO_FROM_NOBODY)
    owners = {(p.stat().st_uid, p.stat().st_gid) for p in [work / "written", out, *out.rglob("*")]}
    assert owners == {(NOBODY, NOBODY)}
    assert wrapped.stdout == run(*AS_NOBODY[:-1], "--init-groups", *job, env=env).stdout
    assert "CapEff:\t0000000000000000" in wrapped.stdout
    assert_spinner(Recording(out).stacks("--ranks", 0), ("main", "plain_work"), 0.2)


def test_the_job_can_unmount_what_it_has_just_run(out, work):
    (work / "m").mkdir()
    script = f"mount -t tmpfs none m && cp {SPINNER} m && m/spinner 0.2 && umount m"
    assert_spinner(record(out, "sh", "-c", script).stacks(), ("main", "plain_work"), 0.2)


def test_the_job_can_unmount_a_debug_file(out, work):
    (work / "m").mkdir()
    run("objcopy", "--only-keep-debug", SPINNER, "app.debug")
    run("objcopy", "--strip-all", "--add-gnu-debuglink=app.debug", SPINNER, "app")
    script = "mount -t tmpfs none m && mv app app.debug m && m/app 0.5 && umount m"
    assert_spinner(record(out, "sh", "-c", script).stacks(), ("main", "plain_work"), 0.5)


def test_a_signal_to_the_jobs_parent_reaches_the_caller(out):
    job = record_command(out, "sh", "-c", "kill -USR1 $PPID; sleep 0.3; echo done")
    result = run("sh", "-c", 'trap "echo trapped" USR1; "$@"', "sh", *job)
    assert result.stdout == "done\ntrapped\n"


def test_a_signal_to_all_that_show_records_command_line_reaches_the_job(out):
    process = start_recording(out, WORKLOADS / "echo_signals", stdin=-1)
    assert process.stdout.readline() == "ready\n"
    for pid in [*children(process.pid), process.pid]:
        if b"rankflame\0record" in Path(f"/proc/{pid}/cmdline").read_bytes():
            os.kill(pid, signal.SIGUSR1)
    assert process.stdout.readline() == f"{signal.SIGUSR1:d}\n"
    assert finish(process, stdin_text="").stdout == ""


def test_a_job_that_suspends_itself_gives_the_prompt_back(out):
    keyboard, terminal = pty.openpty()
    job = record_command(out, "env", "--default-signal", "sh", "-c", "kill -TSTP $$; echo resumed")
    shell = ["setsid", "--wait", "--ctty", "bash", "-c", 'set -m; "$@"; echo $?; fg >&2', "bash"]
    result = run(*shell, *job, stdin=terminal, stderr=terminal)
    assert result.stdout == f"{128 + signal.SIGTSTP}\nresumed\n"
    os.close(keyboard)
    os.close(terminal)
