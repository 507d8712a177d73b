"""The node-wide daemon under its systemd unit: in a guest, where the whole node is ours."""

import json
import re
from pathlib import Path

from attaching import SHELL_FUNCTIONS
from harness import MPIRUN, REPOSITORY, Stacks, assert_spinner, run

UNIT = REPOSITORY / "tools/daemon/rankflame.service"
RATE, SECONDS = 99, 1
ALICE, BOB = 1, 65534
REQUESTS = [
    {"ask": "live"},
    {"ask": "live", "uid": ALICE},
    {"ask": "history"},
    {"ask": "history", "job": "11"},
    {"ask": "history", "job": "12"},
    {"ask": "history", "job": "../1/11"},
    {"ask": "history", "job": "' OR 1 --"},
    *(
        {"ask": "history", "uid": uid}
        for uid in (0, ALICE, BOB, -1, 2**32 + ALICE, 2**32 + BOB, str(ALICE), None)
    ),
]
ASK_EACH = """import socket, sys
for request in open("requests", "rb"):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect("/run/rankflame/daemon.sock")
        connection.sendall(request)
        sys.stdout.buffer.write(connection.makefile("rb").read())
"""
# As root, a user's manager applies the unit's confinement as the system's would.
START_SYSTEMD = """
export XDG_RUNTIME_DIR=/run XDG_CONFIG_HOME=/var/lib
mkdir -p /run/systemd/system /run/systemd/user/rankflame.service.d /sys/fs/cgroup/manager
sed "s|/usr/local/bin|$build|" $unit >/run/systemd/user/rankflame.service
printf '%s\\n' '[Unit]' DefaultDependencies=no '[Service]' ReadWritePaths=/run/spool \\
    StandardError=append:/run/said >/run/systemd/user/rankflame.service.d/test.conf
(echo $BASHPID >/sys/fs/cgroup/manager/cgroup.procs
    export SYSTEMD_GENERATOR_PATH= SYSTEMD_ENVIRONMENT_GENERATOR_PATH=
    exec /lib/systemd/systemd --user --unit=rankflame.service) &
"""


def test_the_unit_is_valid_and_confined(work):
    Path(UNIT.name).write_text(UNIT.read_text().replace("/usr/local/bin/rankflame", "/bin/true"))
    assert run("systemd-analyze", "verify", work / UNIT.name).stderr == ""
    run("systemd-analyze", "security", "--offline=true", "--threshold=50", work / UNIT.name)


def test_two_users_learn_nothing_of_each_other(guest, work, public_build):
    """Both claim job 11, and each runs a program that only its owner can read."""
    Path("requests").write_text("".join(json.dumps(request) + "\n" for request in REQUESTS))
    Path("ask.py").write_text(ASK_EACH)
    mpirun = " ".join(MPIRUN["mpich"])
    script = f"""
        build={public_build} unit={UNIT}
        as() {{ setpriv --reuid=$1 --regid=$1 --clear-groups "${{@:2}}"; }}
        own() {{
            install -o $1 -m 700 -d /run/$1; install -o $1 -m 700 $build/workloads/$2 /run/$1/$3
        }}
        has_said() {{ grep -s . /run/said; }}
        own {ALICE} spinner-first alices-program; own {BOB} spinner-second bobs-program
        mkdir /run/spool; touch $GATE
        printf 'spool = /run/spool\\nfrequency = {RATE}\\n' >/etc/rankflame.conf
        paranoia=$(sysctl -n kernel.perf_event_paranoid); sysctl -q kernel.perf_event_paranoid=2
        {START_SYSTEMD}
        await has_said; grep -q 'recording the node' /run/said
        SLURM_JOB_ID=11 as {ALICE} {mpirun} -n 2 \
            /run/{ALICE}/alices-program {SECONDS} true alices-secret
        SLURM_JOB_ID=11 as {BOB} /run/{BOB}/bobs-program {SECONDS} true bobs-secret
        SLURM_JOB_ID=12 as {ALICE} sh -c 'sleep 600; : alices-secret' &
        is_spooled() {{ test -s /run/spool/{BOB}/11/*.db; }}; await is_spooled
        for user in {ALICE} {BOB}; do
            as $user python3 ask.py >$user.answers
            as $user $build/rankflame export --format folded --job 11 >$user.folded
            as $user find /var/lib/rankflame /run/spool -readable -type f \
                >$user.files 2>/dev/null || true
        done
        as {ALICE} $build/rankflame report --table memory --format json --job 11 >memory
        $build/rankflame report --table jobs --format json --since '1h ago' >jobs
        grep CapEff /proc/$(pgrep -x rf-collector)/status >capabilities
        systemctl --user reload rankflame; await grep -q reloaded /run/said
        systemctl --user stop rankflame; systemctl --user show -p Result rankflame >result
        cp /run/said said; ls /run/spool/{ALICE} >spooled
        sysctl -q kernel.perf_event_paranoid=$paranoia; rm /etc/rankflame.conf
    """
    guest.run(SHELL_FUNCTIONS + script, time_limit=540)

    for user, own, other, function, seconds in (
        (ALICE, "alices", "bobs|second_work|nobody", "first_work", 2 * SECONDS),
        (BOB, "bobs", "alices|first_work|mpirun|sleep", "second_work", SECONDS),
    ):
        answers = Path(f"{user}.answers").read_text(errors="replace")
        assert f"{own}-secret" in answers and function in answers
        assert not re.findall(f"{other}|systemd|kthreadd", answers)
        assert_spinner(
            Stacks.parse(Path(f"{user}.folded").read_text()), ("main", function), seconds, RATE
        )
        assert {Path(name).parents[1] for name in Path(f"{user}.files").read_text().split()} == {
            Path(f"/run/spool/{user}")
        }
    jobs = {
        (row["job"], row["user"], row["ranks"])
        for row in json.loads(Path("jobs").read_text())
        if row["job"]
    }
    assert jobs == {("11", "daemon", 2), ("11", "nobody", 0), ("12", "daemon", 0)}
    assert "mapped" in {row["kind"] for row in json.loads(Path("memory").read_text())}
    assert int(Path("capabilities").read_text().split()[1], 16).bit_count() == 9
    assert (
        Path("result").read_text() == "Result=success\n"
        and Path("spooled").read_text() == "11\n12\n"
    )
    assert len(Path("said").read_text().splitlines()) == 2
