"""Real Slurm on two nodes: inside srun, attached to a job, and from the prolog and epilog."""

import os
import re
import shlex
import shutil
import signal
from pathlib import Path

import pytest

from attaching import GATE, open_gate
from cluster import NODES, Slurm, assert_whole_staircase, await_waiters
from daemons import own_cgroup, sql
from harness import (
    NOBODY,
    RANKFLAME,
    RATE,
    REPOSITORY,
    SPINNER,
    UNDER_SUDO_FROM_NOBODY,
    Recording,
    assert_one_line,
    assert_spinner,
    descendants,
    finish,
    process_status,
    rankflame,
    record_command,
    run,
    start,
    wait_for,
)

pytestmark = pytest.mark.root

STEP = 0.1
SCRIPTS = REPOSITORY / "tools" / "slurm"
SRUN_PLUGINS = {"openmpi": "pmix", "mpich": "pmi2"}
OTHER_USER = ["setpriv", "--reuid=1", "--regid=1", "--clear-groups"]


@pytest.fixture(scope="module")
def site(scratch):
    path = scratch()
    (path / "etc").mkdir()
    (path / "etc/rankflame-slurm.conf").symlink_to(path / "settings")
    scripts = {"Prolog": SCRIPTS / "prolog", "Epilog": SCRIPTS / "epilog"}
    with Slurm(path, PrologFlags="Alloc", **scripts) as cluster:
        yield cluster


@pytest.fixture
def slurm(site, work):
    """Idle, with an empty log of the epilog's. Afterwards, no node may have been drained."""
    for node in site.nodes:
        node.run("sh", "-c", ": >/var/log/rankflame-slurm.log")
    yield site
    site.cancel_all()


@pytest.fixture
def configure(slurm, work):
    """Writes the prolog's settings. Returns the directory for profiles."""
    directory = work / "profiles"
    directory.mkdir()
    directory.chmod(0o1777)

    def write(**changes):
        settings = {"directory": directory, "program": RANKFLAME, "options": f"'-F {RATE}'"}
        lines = (f"{key}={value}\n" for key, value in (settings | changes).items())
        (slurm.path / "settings").write_text("".join(lines))
        return directory

    return write


def full(*values):
    return pytest.param(*values, marks=pytest.mark.full)


def staircase(build, mpi="openmpi"):
    return [build / "workloads" / f"staircase-{mpi}", STEP]


def srun(mpi="openmpi"):
    return ["srun", "-N2", "-n4", "--ntasks-per-node=2", f"--mpi={SRUN_PLUGINS[mpi]}"]


def line(*words):
    return shlex.join(map(str, words))


def submit_at_gate(slurm, build, **options):
    gate = {"GATE": Path(GATE).absolute()}
    job = slurm.submit(line(*srun(), *staircase(build)), env=gate, **options)
    await_waiters(4)
    return job


def logged(slurm):
    return [node.run("cat", "/var/log/rankflame-slurm.log").stdout for node in slurm.nodes]


def recorders(slurm):
    pids = (pid for node in slurm.nodes for pid in descendants(node.pid))
    return [pid for pid in pids if re.match("rankflame|rf-", process_status(pid).get("Name", ""))]


@pytest.mark.parametrize(
    ("mpi", "as_root"),
    [("openmpi", False), full("mpich", True), full("mpich", False)],
)
def test_inside_srun_two_nodes_give_one_profile(slurm, public_build, out, mpi, as_root):
    program = public_build / RANKFLAME.name
    rate = RATE if as_root else 199
    command = record_command(out, *staircase(public_build, mpi), rate=rate, program=program)
    result = slurm.run(*srun(mpi), *command, as_root=as_root)
    rows = assert_whole_staircase(Recording(out), STEP, rate=rate)
    assert len({row["job"] for row in rows}) == 1
    assert rows[0]["job"].isdigit()
    assert result.stderr.count("4 ranks on 2 nodes") == 1, result.stderr
    assert len(result.stdout.splitlines()) == 4
    assert sorted(path.name for path in out.glob("ranks/*")) == ["0000", "0001", "0002", "0003"]


@pytest.mark.full
def test_outside_srun_the_summary_says_how_to_see_the_ranks(slurm, public_build, out):
    result = slurm.run(*record_command(out, *srun(), *staircase(public_build)), as_root=True)
    assert Recording(out).ranks() == []
    assert re.search(r"srun\s[^.]*rankflame\s+record", result.stderr), result.stderr


@pytest.mark.full
def test_on_one_node_a_job_is_that_nodes_ranks(slurm, public_build, out):
    job = submit_at_gate(slurm, public_build)
    command = [RANKFLAME, "record", "-o", out, "-F", RATE, "--job", job]
    recorder = slurm.n2.start(*command, env=UNDER_SUDO_FROM_NOBODY)
    assert "attached to 2 ranks" in recorder.stderr.readline()
    open_gate()
    recording = Recording(out, finish(recorder))
    found = [(row["rank"], row["host"], row["job"]) for row in recording.ranks()]
    assert found == [(2, "n2", job), (3, "n2", job)]
    assert_spinner(recording.stacks("--ranks", 3), ("MAIN__", "stairs::climb"), 4 * STEP)


@pytest.mark.parametrize("as_root", [True, full(False)])
def test_the_documented_line_attaches_across_nodes(slurm, new_daemon, public_build, out, as_root):
    for node in [] if as_root else slurm.nodes:
        new_daemon(prefix=node.prefix, socket=None, frequency=19).start()
    script = f"srun {public_build}/workloads/spinner 0.05; echo ended; sleep 1000"
    job = slurm.submit(script, env={"GATE": Path(GATE).absolute()}, as_root=as_root)
    await_waiters(4)
    manual = (REPOSITORY / "docs/slurm.md").read_text()
    (documented,) = re.findall(r"srun --jobid.*\\\n.*", manual)
    typed = documented.replace("8812", job).replace("30s", "100s")
    recorder = slurm.start(
        "sh", "-c", f"PATH={public_build}:$PATH; {typed} -F {RATE}", as_root=as_root
    )
    for _ in NODES:
        assert "attached to 2 ranks" in recorder.stderr.readline()
    open_gate()
    wait_for(lambda: "ended" in Path("said").read_text())
    # Only n1 still has a process of the job. Slurm complains if n2's part has ended by now.
    slurm.run("scancel", "--signal=INT", f"{job}.1", as_root=as_root, status=None)
    assert finish(recorder).stderr.count("4 ranks on 2 nodes") == 1
    recording = Recording(out)
    found = [(row["rank"], row["host"], row["world"]) for row in recording.ranks()]
    assert found == [(rank, NODES[rank // 2], f"{job}.0") for rank in range(4)]
    assert_spinner(recording.stacks(), ("main", "plain_work"), 4 * 0.05)


@pytest.mark.full
def test_a_job_that_asks_gets_a_profile_of_all_its_steps(slurm, configure, public_build):
    directory = configure()
    first_step = ["srun", "-N1", "-n1", "-wn2", public_build / "workloads/spinner", STEP]
    script = f"{line(*first_step)}; sleep 1; {line(*srun(), *staircase(public_build))}"
    job = slurm.submit(script, "--comment=project=7,rankflame")
    slurm.await_idle()
    profile = directory / str(NOBODY) / job
    for path in [profile.parent, profile, *profile.rglob("*")]:
        assert (path.stat().st_uid, path.stat().st_mode & 0o077) == (NOBODY, 0), path
    summary = slurm.run(public_build / RANKFLAME.name, "report", profile).stdout
    assert "on 2 nodes" in summary
    recording = Recording(profile)
    assert_spinner(recording.stacks(), ("main", "plain_work"), STEP)
    (world,) = {row["world"] for row in recording.ranks() if "staircase" in row["command"]}
    assert_whole_staircase(recording, STEP, "--world", world)
    assert len(list(profile.glob("ranks/*/0003/flame.svg"))) == 1
    assert logged(slurm) == ["", ""]
    assert recorders(slurm) == []


@pytest.mark.full
def test_a_job_that_does_not_ask_is_left_alone(slurm, configure):
    directory = configure()
    slurm.run("srun", "-N2", "--comment=no-rankflame rankflames", "true")
    slurm.await_idle()
    assert list(directory.iterdir()) == []


def test_a_hostile_user_steers_nothing_and_sees_nothing(slurm, configure, public_build, work):
    directory = configure()
    private = work / "private"
    private.mkdir(mode=0o700)
    privileged = Path(shutil.copy(public_build / "workloads/spinner-second", work))
    privileged.chmod(0o4755)
    comment = (
        f"rankflame -o {private} $(touch {private}/a) `touch {private}/b`\n;touch {private}/c *"
    )
    own = public_build / "workloads/spinner"
    script = f"echo waiting; until [ -e {GATE} ]; do sleep 0.1; done; {privileged} 0.1; {own} 0.1"
    job = slurm.submit(script, f"--comment={comment}", f"--export=ALL,directory={private}")
    await_waiters(1)
    for user in [], OTHER_USER:
        slurm.n1.run(
            *user, public_build / "workloads/spinner-first", STEP, env={"SLURM_JOB_ID": job}
        )
    open_gate()
    slurm.await_idle()
    recording = Recording(directory / str(NOBODY) / job)
    stacks = recording.stacks()
    assert_spinner(stacks, ("main", "plain_work"), 0.1)
    assert not stacks.matching("first_work|second_work").entries
    stores = recording.directory.glob("data/*.db")
    assert {row for each in stores for row in sql(each, "SELECT uid FROM processes")} == {(NOBODY,)}
    assert list(private.iterdir()) == []


def link_to_roots_folder(directory):
    """The user knows the next job's id."""
    private, home = directory.parent / "private", directory / str(NOBODY)
    private.mkdir(mode=0o755)
    home.mkdir()
    for job in range(100):
        (home / str(job)).symlink_to(private)
    os.chown(home, NOBODY, NOBODY)


def take_the_users_folder(directory):
    (directory / str(NOBODY)).mkdir()
    (directory / str(NOBODY)).chmod(0o777)
    os.chown(directory / str(NOBODY), 1, 1)


@pytest.mark.parametrize(
    ("settings", "spoil", "cause"),
    [
        ({"program": "/no/rankflame"}, None, "there is no program /no/rankflame"),
        full({}, lambda directory: directory.chmod(0o555), "mode 1777"),
        full({"options": "'"}, None, "is missing or damaged"),
        full({"directory": ""}, None, "nowhere to record to"),
        full({"options": "--nonsense"}, None, "no option '--nonsense'"),
        full({}, take_the_users_folder, "no folder of their own"),
        full({}, link_to_roots_folder, "Permission denied"),
    ],
)
def test_a_job_runs_although_it_cannot_be_recorded(slurm, configure, work, settings, spoil, cause):
    directory = configure(**settings)
    if spoil:
        spoil(directory)
    result = slurm.run("srun", "-N2", "--comment=rankflame", "hostname")
    slurm.await_idle()
    assert sorted(result.stdout.split()) == NODES
    for log in logged(slurm):
        assert re.fullmatch(rf"\S+ job \d+: .*{cause}.*\n", log)
    assert list(work.rglob("data")) == []


@pytest.mark.full
def test_a_recorder_that_hangs_holds_up_neither_job_nor_node(slurm, configure, work):
    program = work / "rankflame"
    program.write_text("#!/bin/sh\ntrap '' TERM\nwhile :; do sleep 1; done\n")
    program.chmod(0o755)
    configure(program=program)
    slurm.run("srun", "-N2", "--comment=rankflame", "true")
    slurm.await_idle()
    assert all("has not finished" in log for log in logged(slurm))
    for pid in recorders(slurm):
        os.kill(pid, signal.SIGKILL)


@pytest.mark.full
def test_a_cancelled_job_keeps_its_profile(slurm, configure, public_build):
    directory = configure()
    spinner = public_build / "workloads/spinner"
    script = line("srun", spinner, STEP, "sh", "-c", "echo waiting; sleep 1000")
    job = slurm.submit(script, "--comment=rankflame")
    await_waiters(4)
    slurm.cancel_all()
    recording = Recording(directory / str(NOBODY) / job)
    assert [row["rank"] for row in recording.ranks()] == [0, 1, 2, 3]
    assert_spinner(recording.stacks(), ("main", "plain_work"), 4 * STEP)


@pytest.mark.full
@pytest.mark.parametrize("script", ["prolog", "epilog"])
@pytest.mark.parametrize("job", ["", "../../etc", "1 2"])
def test_the_scripts_do_nothing_without_a_job(slurm, script, job):
    variables = [f"SLURM_JOB_ID={job}", "SLURM_JOB_COMMENT=rankflame"]
    ids = [f"SLURM_JOB_UID={NOBODY}", f"SLURM_JOB_GID={NOBODY}"]
    result = slurm.n1.run("env", "-i", *variables, *ids, SCRIPTS / script)
    assert result.stdout + result.stderr == ""
    assert slurm.n1.run("find", "/run", "-name", "said").stdout == ""


def test_wait_and_own_need_something_to_attach_to(out):
    assert_one_line(rankflame("record", "--wait", "--pid", 1 << 30, status=125), "--job")
    assert_one_line(rankflame("record", "--own", "--", "true", status=125), "attaching")


@pytest.mark.full
def test_a_cgroup_named_by_sluid_gives_the_job_of_its_steps_daemon(out):
    """Slurm 26.05's layout, made here: the packaged Slurm is older."""
    scope = own_cgroup() / f"rankflame-test-{os.getpid()}_slurmstepd.scope"
    step = scope / "sEKNKTV3WPV500/step_extern"
    enter = ["bash", "-c", 'echo $$ >"$0/cgroup.procs"; exec "$@"']
    try:
        (step / "user/task_special").mkdir(parents=True)
    except OSError as error:
        pytest.skip(f"no cgroup can be made here: {error}")
    (step / "slurm").mkdir()
    titled = 'exec -a "slurmstepd: [4711.extern]" sleep 1000'
    daemon = start(*enter, step / "slurm", "bash", "-c", titled)
    adopted = start(*enter, step / "user/task_special", SPINNER, 1000)
    try:
        names = {daemon.pid: "sleep", adopted.pid: "spinner"}
        wait_for(lambda: all(process_status(pid)["Name"] == name for pid, name in names.items()))
        rankflame("record", "-o", out, "--job", 4711, "--duration", "300ms")
    finally:
        for process in daemon, adopted:
            process.kill()
            process.wait()
        run("find", scope, "-depth", "-type", "d", "-delete")
    assert [(row["pid"], row["job"]) for row in Recording(out).table("ranks")] == [
        (adopted.pid, "4711")
    ]
