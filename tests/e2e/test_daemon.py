"""The daemon's windows: rotation, gaps, thinning, limits and settings."""

import os
import re
import shutil
import signal
import time
from pathlib import Path

import pytest
from pytest import approx

from daemons import RATE, lifetime, sql
from harness import (
    SPINNER,
    WORKLOADS,
    Recording,
    assert_one_line,
    assert_spinner,
    cpu_seconds,
    process_status,
    rankflame,
    run,
    wait_for,
    wait_for_descendants,
)
from memory import STEPS, mib, sites, summary

pytestmark = pytest.mark.root

FIRST = WORKLOADS / "spinner-first"
LOW_LIMIT = ["prlimit", "--nofile=1024", "setpriv", "--bounding-set=-sys_resource"]


def collector_of(daemon):
    return wait_for_descendants(daemon.process.pid, "rf-collector")[0]


def samples_in(store):
    return sql(store, "SELECT total(count) FROM totals WHERE metric = 1")[0][0]


def churn(daemon, mount, first, count):
    """Distinct executables, each long enough to be sampled now and then."""
    step = f"cp {SPINNER} {mount}/$i; {mount}/$i 0.002; rm {mount}/$i"
    daemon.run_job("sh", "-c", f"for i in $(seq {first} {first + count - 1}); do {step}; done")


@pytest.mark.parametrize(
    "count", [300, pytest.param(20_000, marks=[pytest.mark.full, pytest.mark.time_limit(1500)])]
)
def test_it_does_not_decay_while_programs_come_and_go(new_daemon, tmpfs, count):
    mount = tmpfs("size=64m")
    daemon = new_daemon(prefix=LOW_LIMIT, window="300ms", memory_on_all_calls="on").start()
    collector, spinner = collector_of(daemon), daemon.start_job(FIRST, 6000)
    levels = []
    for first in 0, count // 2:
        churn(daemon, mount, first, count // 2)
        wait_for(lambda: not daemon.holds_files_of(mount))
        time.sleep(25 if count > 1000 else 0)
        kib = int(process_status(collector)["RssAnon"].split()[0])
        levels.append((len(os.listdir(f"/proc/{collector}/fd")), kib))
    assert levels[1][0] <= levels[0][0] + 4 and levels[1][1] <= levels[0][1] + 4096, levels
    run("umount", mount)
    run("mount", "-t", "tmpfs", "none", mount)
    spinner.send_signal(signal.SIGSTOP)
    seconds = cpu_seconds(spinner.pid)
    history = daemon.stop()

    assert_spinner(history.stacks(), ("main", "first_work"), seconds, RATE)
    rows = history.table("ranks")
    assert sum(row["samples"] for row in rows) == sum(map(samples_in, daemon.stores()))
    assert sum(row["lost_samples"] for row in rows) == 0 and "Gap" not in history.summary()
    assert (
        sum(f"{mount}/" in row["command"] and " 0.002" in row["command"] for row in rows) >= count
    )
    busy = [store for store in daemon.stores() if samples_in(store) > RATE / 10]
    assert len(busy) > 10
    for store in busy[len(busy) // 2], busy[-1]:
        assert Recording(store).stacks().complete().through("main", "first_work").entries


def test_no_sample_is_lost_or_doubled_at_a_rotation(new_daemon):
    """The peer is a plain recording of the same process, whose timer has the same rate."""
    daemon = new_daemon(window="100ms").start()
    daemon.run_job(SPINNER, 0.3)
    rankflame_line = [daemon.program, "record", "-o", "peer", "-F", RATE, "--no-memory", "--"]
    daemon.run_job(*rankflame_line, FIRST, 3)
    ours, peers = (
        each.stacks().through("first_work").seconds for each in (daemon.stop(), Recording("peer"))
    )
    assert len(daemon.stores()) > 25
    assert ours == approx(peers, rel=0.03)
    spans = [sql(store, "SELECT start_ns, end_ns FROM run")[0] for store in daemon.stores()]
    assert [end for _, end in spans[:-1]] == [start for start, _ in spans[1:]]


def test_a_restart_and_a_killed_collector_are_gaps_in_one_life(new_daemon):
    daemon = new_daemon(window="1s").start()
    job = daemon.start_job(SPINNER, 600, job=7)
    wait_for(lambda: any(row["cores"] for row in daemon.table("jobs", "--job", 7)))
    os.kill(collector_of(daemon), signal.SIGKILL)
    daemon.await_log("recording cgroup", 2)
    assert "the collector has died" in daemon.log
    daemon.stop()
    time.sleep(1)
    daemon.start()
    job.kill()
    row = daemon.await_end_of(7)
    assert (row["processes"], row["state"]) == (1, "failed")
    assert row["cores_used_pct"] * row["cores"] > 100 * row["cpu_s"] / (lifetime(row) - 0.9)
    said = " ".join(daemon.ask("report", "--job", 7).stdout.split())
    assert (
        len(
            re.findall(
                r"Gap on localhost: records from .*? because the daemon was not recording", said
            )
        )
        == 2
    )


@pytest.mark.full
def test_a_stuck_collector_is_replaced(new_daemon):
    daemon = new_daemon().start()
    os.kill(collector_of(daemon), signal.SIGSTOP)
    daemon.await_log("recording cgroup", 2)
    assert "stuck for a minute" in daemon.log


def test_a_window_has_no_ancestors_that_are_long_dead(new_daemon):
    daemon = new_daemon(window="200ms").start()
    Path("chain").write_text('[ "$1" = 0 ] && exec sleep 600; sh chain $(($1 - 1)) &')
    daemon.start_job("sh", "chain", 50)
    wait_for(
        lambda: (
            [sql(store, "SELECT name FROM processes") for store in daemon.stores()[-1:]]
            == [[("sleep",)]]
        )
    )


def test_a_job_that_ends_in_a_gap_is_not_called_finished(new_daemon):
    daemon = new_daemon().start()
    job = daemon.start_job("sleep", 600, job=7)
    wait_for(lambda: daemon.table("ranks", "--job", 7))
    daemon.stop()
    job.kill()
    (row,) = daemon.start().stop().table("jobs")
    assert (row["state"], row["end"]) == ("unknown", None)


def test_a_full_disk_is_a_gap_and_harms_nothing_else(new_daemon, tmpfs):
    mount = tmpfs("size=8m")
    daemon = new_daemon(directory=mount / "history", window="1s").start()
    daemon.run_job(FIRST, 0.5, job=1)
    daemon.await_end_of(1)
    spinner = daemon.start_job(SPINNER, 600)
    with open(mount / "filler", "wb", buffering=0) as filler:
        while "cannot write in" not in daemon.log:
            with pytest.raises(OSError, match="No space"):
                while True:
                    filler.write(bytes(4096))
    assert f"{mount}/history" in daemon.log and "No space left" in daemon.log
    (mount / "filler").unlink()
    wait_for(lambda: "Gap" in daemon.ask("report", "--since", "1h ago").stdout or time.sleep(0.3))
    spinner.kill()
    history = daemon.stop()
    assert re.search(
        r"Gap on localhost: .* could not .*\(No space left on device\)", summary(history)
    )
    assert re.search(r"Lost [\d,]+ samples", summary(history))
    assert_spinner(history.stacks(), ("main", "first_work"), 0.5, RATE)


def test_thinning_keeps_every_total_and_peak(new_daemon, work):
    daemon = new_daemon(window="200ms", thin_to="1s", memory_on_all_calls="on").start()
    steps = [
        "hold=30",
        "fill",
        "rest=700",
        "map=50",
        "fill",
        "rest=300",
        "unmap",
        "rest=700",
        "also_hold=8",
    ]
    # On a busy machine the first names of a program come later than such short windows end.
    for job in 6, 7:
        daemon.run_job("sh", "-c", f"{FIRST} 1 & {STEPS} {' '.join(steps)}; wait", job=job)
    daemon.await_end_of(7)
    history = daemon.stop()
    before = Recording(shutil.copytree(history.directory, work / "before"))
    daemon.configure(thin_after="1ms")
    daemon.start()
    wait_for(
        lambda: (
            not {path.name for path in before.directory.glob("data/*.db")}
            & {path.name for path in daemon.stores()}
        )
    )
    daemon.stop()

    assert 0 < len(daemon.stores("thinned")) < len(list(before.directory.glob("data/*.db"))) / 3
    mapped = sites(history, "mapped", selection=("--job", 7))
    assert (mapped["map"], mapped["also_hold"][0]) == (mib(50, 0, 50), 0)
    assert mapped["hold"] == approx(mib(30, 30, 30), rel=0.01)
    for metric in "cpu", "peak", "allocated", "resident":
        assert history.export("folded", "--metric", metric, "--job", 7) == before.export(
            "folded", "--metric", metric, "--job", 7
        )
    assert history.table("ranks", "--job", 7) == before.table("ranks", "--job", 7)


def test_the_oldest_windows_go_for_age_and_for_room(new_daemon):
    daemon = new_daemon(window="100ms", max_disk="600k").start()
    daemon.run_job(FIRST, 0.3)
    first = wait_for(daemon.stores)[0]
    wait_for(lambda: daemon.stores("thinned") and not first.exists())
    history = daemon.stop()
    assert sum(path.stat().st_size for path in daemon.stores()) <= 600 << 10
    assert_spinner(history.stacks(), ("main", "first_work"), 0.3, RATE)
    daemon.configure(max_age="1s")
    old = set(daemon.stores())
    daemon.start()
    wait_for(lambda: not old & set(daemon.stores()))


def test_a_collector_over_its_memory_limit_starts_afresh(new_daemon):
    daemon = new_daemon(max_memory="8M", source_lines="on").start()
    daemon.run_job(SPINNER, 0.3)
    daemon.start_job(SPINNER, 600)
    daemon.await_log("recording cgroup", 2)
    assert re.search("has .* MiB, which is over max_memory", daemon.log)
    assert daemon.stop().table("lines")


def test_without_cheap_hooks_memory_has_sizes_and_says_how_to_get_stacks(new_daemon):
    daemon = new_daemon().start()
    daemon.run_job(STEPS, "hold=40", "fill", job=7)
    history = daemon.stop()
    assert history.table("ranks")[0]["peak_rss_bytes"] == approx(41 << 20, abs=3 << 20)
    assert "system-call tracepoints" not in summary(history)
    assert ("memory_on_all_calls" in summary(history)) == (not sites(history, "mapped"))


def test_a_reload_takes_all_of_the_new_settings_or_none(new_daemon):
    daemon = new_daemon().start()
    collector = collector_of(daemon)
    assert re.search(
        "line 5: there is no key 'frequence'.* the old settings stay", daemon.reload(frequence=1)
    )
    assert "no cgroup '/nowhere'" in daemon.reload(frequence=None, frequency=97, cgroup="/nowhere")
    assert "restart it" in daemon.reload(cgroup=daemon.cgroup, socket="off")
    assert "reloaded" in daemon.reload(socket=daemon.socket, frequency=RATE, max_age="3d")
    assert collector_of(daemon) == collector
    assert "reloaded" in daemon.reload(frequency=97)
    daemon.await_log("recording cgroup", 2)
    daemon.stop()
    assert [sql(store, "SELECT frequency_hz FROM run") for store in daemon.stores()] == [
        [(RATE,)],
        [(97,)],
    ]


def test_it_refuses_to_start_with_one_line(new_daemon, work):
    daemon = new_daemon().start()
    assert_one_line(daemon.ask("daemon", status=1), "another daemon")
    assert_one_line(
        daemon.ask("daemon", "-o", "other", status=1), "socket", "stop the other daemon"
    )
    assert_one_line(daemon.ask("daemon", "--config", "missing", status=1), "missing", "--config")
    assert_one_line(daemon.ask("daemon", "--cgroup", "/nowhere", status=1), "no cgroup")
    assert_one_line(rankflame("daemon", "start", "--config", daemon.config, status=2), "'start'")
    Path("open").mkdir()
    Path("open").chmod(0o777)
    assert_one_line(
        daemon.ask("daemon", "-o", "open/below", status=1), f"could change {work}/open,"
    )
    daemon.configure(socket="off", directory=work / "mine")
    assert_one_line(daemon.ask("daemon", as_nobody=True, status=1), "sudo")
    assert Path(daemon.socket).exists() and daemon.stop() and not Path(daemon.socket).exists()
