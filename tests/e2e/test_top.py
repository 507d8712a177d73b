"""top, in a real terminal."""

import re
import shlex
import shutil

import pytest

from harness import (
    AS_NOBODY,
    MPIRUN,
    RANKFLAME,
    REPOSITORY,
    WORKLOADS,
    assert_one_line,
    rankflame,
    run,
    start,
    wait_for,
)
from memory import STEPS

pytestmark = pytest.mark.root

UNEVEN = [
    *MPIRUN["mpich"],
    "-n",
    1,
    WORKLOADS / "staircase-mpich",
    0,
    ":",
    "-n",
    1,
    WORKLOADS / "staircase-mpich",
    600,
]


class Terminal:
    def __init__(self, socket):
        self.socket = socket

    def __call__(self, *arguments):
        return run("tmux", "-u", "-S", self.socket, "-f", "/dev/null", *arguments).stdout

    def open(self, *command):
        script = f"stty -g >before; echo untouched; {shlex.join(map(str, command))}; "
        script += "echo status $?; stty -g | cmp - before && echo same; sleep 600"
        self("new-session", "-d", "-x", 100, "-y", 20, script)

    def screen(self):
        return self("capture-pane", "-p")

    def await_text(self, pattern):
        return wait_for(lambda: re.search(pattern, self.screen()))


@pytest.fixture
def terminal(work):
    if not shutil.which("tmux"):
        pytest.skip("needs tmux")
    terminal = Terminal(work / "tmux")
    yield terminal
    print(terminal.screen())
    terminal("kill-server")


def test_ranks_keys_and_a_daemon_that_goes_away(new_daemon, terminal):
    daemon = new_daemon().start()
    daemon.start_job(*UNEVEN, job=7)
    daemon.start_job(STEPS, "hold=200", "fill", "rest=600000", job="\x1b[31mred")
    terminal.open(RANKFLAME, "top", "--config", daemon.config, "--cgroup", daemon.cgroup)
    terminal.await_text(
        r"sampled by the daemon in /[^$]*job 7 of root .*\n"
        r"  rank 0 .* \d+% +100% +[\d.]+ MiB  MPI_Allreduce\n"
        r"  rank 1 .* \d+% +0% +[\d.]+ MiB  \S"
    )
    terminal("send-keys", "m")
    terminal.await_text(r"function\njob \\x1b\[.* 20\d MiB")
    terminal("send-keys", "j")
    wait_for(lambda: "rank 0" not in terminal.screen())
    terminal("send-keys", "j", "i")
    terminal("resize-window", "-x", 70, "-y", 5)
    terminal.await_text(r"function\njob 7 .*\n  rank 0 .*\nq quit")
    terminal("send-keys", "Down")
    terminal.await_text(r"function\n  rank 0 .*\n  rank 1 .*\nq quit")
    daemon.stop()
    terminal.await_text("no daemon listens")
    daemon.start()
    terminal.await_text("sampled by the daemon")
    terminal("send-keys", "q")
    terminal.await_text("^untouched\nstatus 0\nsame\n")


def test_without_a_daemon_it_samples_by_itself_and_names_kernels(terminal, work, scratch):
    (work / "conf").write_text("socket = off")
    script = f"yes | /usr/bin/python3 {REPOSITORY}/tests/workloads/opencl/attached_job.py >launched"
    job = start("sh", "-c", script, env={"POCL_CACHE_DIR": scratch(), "HOME": scratch()})
    other = start(WORKLOADS / "spinner-second", 600)
    terminal.open(RANKFLAME, "top", "--config", "conf", "--pid", job.pid)
    terminal.await_text(
        r"sampled by top\n.* kernel\n[^$]*  pid \d+ +python3 .* \d+% .* MiB .* (kernel@|scale)"
    )
    assert str(other.pid) not in terminal.screen()
    terminal("send-keys", "C-c")
    terminal.await_text("untouched")
    assert {path.name for path in work.iterdir()} == {"conf", "tmux", "before", "launched"}


def test_tables_for_a_pipe_have_only_the_askers_and_the_chosen(new_daemon):
    daemon = new_daemon().start()
    daemon.start_job(WORKLOADS / "spinner-first", 600, job=1)
    chosen = daemon.start_job(daemon.workloads / "spinner-second", 600, job=2, as_nobody=True)
    daemon.start_job("sleep", 600, job=3, as_nobody=True)
    text = daemon.ask("top", "--count", 2, as_nobody=True).stdout
    assert "\x1b" not in text and text.count("job and rank") == 2
    assert "job 3 of nobody" in text and "second_work" in text and "root" not in text
    text = daemon.ask("top", "--count", 1, "--pid", chosen.pid).stdout
    assert re.findall(r"^job \d+", text, re.M) == ["job 2"]


def test_what_it_cannot_do(work, public_build):
    (work / "conf").write_text(f"socket = {work}/none")
    assert_one_line(
        run(*AS_NOBODY, public_build / "rankflame", "top", "--config", "conf", status=1),
        "no daemon",
        "sudo",
    )
    assert_one_line(rankflame("top", "--pid", "x", status=2), "'x'")
    assert_one_line(rankflame("top", "--pid", 1, "--cgroup", "/", status=2), "exclude")
