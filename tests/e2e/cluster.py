"""Two nodes with a network, processes and /run of their own, and real Slurm on them.

They share the rest of the files, as a cluster shares its homes. Nothing outlives a node's first
process, and nothing on a node can reach the machine's network.
"""

import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

import pytest

from harness import (
    AS_NOBODY,
    BUILD,
    ENVIRONMENT,
    MPIRUN,
    assert_spinner,
    children,
    finish,
    run,
    start,
    wait_for,
)

ADDRESSES = {"n1": "192.0.2.1", "n2": "192.0.2.2"}
NODES = list(ADDRESSES)
REMOTE_SHELL = [sys.executable, "-IS", str(Path(__file__).with_name("remote_shell.py"))]
NODE_ENVIRONMENT = ENVIRONMENT | {
    "OMPI_MCA_btl": "self,vader,tcp",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "UCX_TLS": "self,tcp",
    "UCX_NET_DEVICES": "eth0",
}
SLURM_HOME = BUILD / "slurm"

SLURM_SETTINGS = """
ClusterName=test
SlurmctldHost=n1
SlurmUser=root
StateSaveLocation=/run/slurm/state
SlurmdSpoolDir=/run/slurm/spool
SlurmctldLogFile={path}/slurmctld.log
SlurmdLogFile={path}/slurmd-%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
SlurmdParameters=config_overrides
MpiDefault=none
TmpFS=/dev/shm
MailProg=/bin/true
KillWait=2
NodeName=n[1-2] CPUs=4
PartitionName=all Nodes=ALL Default=YES
"""


def installed(name):
    """The folder that tools/setup made of a package, or else the test is skipped."""
    if not (BUILD / name / "complete").exists():
        pytest.skip(f"{BUILD / name} is missing: run tools/setup full")
    return BUILD / name


class Node:
    def __init__(self, name, folder):
        self.name = name
        script = f"""
            hostname {name}
            ip link set lo up
            mount -t overlay -o lowerdir={folder}/etc:/etc none /etc
            mount -t tmpfs none /var/log
            mount -t tmpfs -o mode=755 none /run
            mount -t tmpfs none /dev/shm
            # Only a sysfs that is mounted from here lists this node's network.
            mkdir /run/sys
            mount -t sysfs none /run/sys
            mount --bind /run/sys/class/net /sys/class/net
            mount --bind /run/sys/devices/virtual/net /sys/devices/virtual/net
            exec {shlex.join(REMOTE_SHELL)} serve {folder}/{name}
        """
        namespaces = ["--net", "--uts", "--ipc", "--mount", "--pid", "--mount-proc"]
        self.holder = subprocess.Popen(
            ["unshare", *namespaces, "--kill-child", "sh", "-ec", script],
            env=NODE_ENVIRONMENT,
            cwd=folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self.holder.stdout.readline() == b"ready\n"
        (self.pid,) = children(self.holder.pid)

    @property
    def prefix(self):
        """A command that runs another here, in the current directory."""
        spaces = ["--net", "--uts", "--ipc", "--mount", "--pid"]
        return ["nsenter", "--target", self.pid, *spaces, "env", f"--chdir={Path.cwd()}"]

    def start(self, *command, env=None, **options):
        return start(*self.prefix, *command, env=NODE_ENVIRONMENT | (env or {}), **options)

    def run(self, *command, status=0, **options):
        return finish(self.start(*command, **options), status)

    def switch_off(self):
        """Its first process ends, and the kernel kills all the others at once."""
        self.holder.stdin.close()
        self.holder.wait()


class Cluster:
    """A context in which nodes n1 and n2 are up. path/etc is laid over their /etc."""

    def __init__(self, path):
        self.path, self.agent, self.nodes = path, path / "ssh", []
        hosts = {"localhost": "127.0.0.1"} | ADDRESSES
        (path / "etc").mkdir(exist_ok=True)
        (path / "etc/hosts").write_text("".join(f"{ip} {name}\n" for name, ip in hosts.items()))
        self.agent.write_text(f'#!/bin/sh\nexec {shlex.join(REMOTE_SHELL)} {path} "$@"\n')
        self.agent.chmod(0o755)

    def __enter__(self):
        try:
            self.switch_on()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for node in self.nodes:
            node.switch_off()

    def switch_on(self):
        self.nodes.extend(Node(name, self.path) for name in NODES)
        self.n1, self.n2 = self.nodes
        ends = [["name", "eth0", "netns", node.pid] for node in self.nodes]
        run("ip", "link", "add", *ends[0], "type", "veth", "peer", *ends[1])
        for node in self.nodes:
            address = ADDRESSES[node.name]
            node.run("sh", "-ec", f"ip addr add {address}/24 dev eth0; ip link set eth0 up")
        for node in self.nodes:
            node.run(
                "sh", "-c", "until ip link show eth0 | grep -q 'state UP'; do sleep 0.05; done"
            )

    def mpirun(self, mpi):
        """Starts ranks 0 and 1 on n1, and ranks 2 and 3 on n2."""
        options = {
            "openmpi": ["--mca", "plm_rsh_agent", self.agent, "-H", "n1:2,n2:2"],
            "mpich": ["-launcher", "ssh", "-launcher-exec", self.agent, "-hosts", "n1:2,n2:2"],
        }
        return [*MPIRUN[mpi], *options[mpi], "-n", 4]


class Slurm(Cluster):
    """Its controller is on n1. settings are further lines of slurm.conf."""

    def __init__(self, path, **settings):
        super().__init__(path)
        self.home = installed(SLURM_HOME.name)
        lines = "".join(f"{key}={value}\n" for key, value in settings.items())
        self.config = path / "slurm.conf"
        self.config.write_text(SLURM_SETTINGS.format(path=path) + lines)
        (path / "munge.key").write_bytes(os.urandom(128))

    def switch_on(self):
        super().switch_on()
        for node in self.nodes:
            script = f"""
                export SLURM_CONF={self.config}
                mount -t overlay -o lowerdir={self.home}/usr:/usr none /usr
                mkdir -p /run/munge /run/slurm/state /run/slurm/spool
                # Debian makes these names when it installs its packages.
                mkdir /run/sbin /run/work
                mount -t overlay -o lowerdir=/usr/sbin,upperdir=/run/sbin,workdir=/run/work \\
                    none /usr/sbin
                for name in slurmctld slurmd slurmstepd; do
                    [ ! -e /usr/sbin/$name-wlm ] || ln -sf $name-wlm /usr/sbin/$name
                done
                install -m 600 {self.path}/munge.key /run/munge/key
                munged --force --key-file=/run/munge/key --seed-file=/run/munge/seed \\
                    --log-file=/run/munge/log
                {"slurmctld" if node is self.n1 else ""}
                slurmd
            """
            # Through the agent, so that they are the node's and do not end with a test.
            run(self.agent, node.name, "sh", "-ec", shlex.quote(script))
        self.await_idle()

    def start(self, *command, node=None, as_root=False, env=None, **options):
        """As an ordinary user on n1, unless told otherwise."""
        variables = {"SLURM_CONF": self.config} | (env or {})
        user = [] if as_root else AS_NOBODY
        return (node or self.n1).start(*user, *command, env=variables, **options)

    def run(self, *command, status=0, **options):
        return finish(self.start(*command, **options), status)

    def states(self):
        return self.run("sinfo", "--noheader", "--Node", "--format=%T").stdout.split()

    def await_idle(self):
        """Until every job and its epilog have ended. No node may have been drained."""

        def is_idle():
            jobs, states = self.run("squeue", "--noheader").stdout, self.states()
            assert not any("drain" in state or "down" in state for state in states), self.logs()
            return not jobs and states == ["idle", "idle"] or time.sleep(0.1)

        wait_for(is_idle)

    def logs(self):
        return "".join(log.read_text(errors="replace") for log in self.path.glob("*.log"))

    def submit(self, script, *options, **run_options):
        """Returns the id of a batch job on both nodes, whose output goes to the file `said`."""
        line = [
            "sbatch",
            "--parsable",
            "-N2",
            "--ntasks-per-node=2",
            "--output=said",
            *options,
            "--wrap",
            script,
        ]
        return self.run(*line, **run_options).stdout.strip()

    def cancel_all(self):
        self.run("scancel", "--partition=all", as_root=True)
        self.await_idle()


def await_waiters(count):
    """Until that many of a batch job's processes wait at the gate."""
    said = Path("said")
    wait_for(lambda: said.exists() and said.read_text().count("waiting") >= count)


def assert_whole_staircase(recording, step, *selection, **rate):
    """Each of the 4 ranks is there once, on its node and with its own work, in one run."""
    rows = recording.ranks(*selection)
    assert [(row["rank"], row["host"]) for row in rows] == [
        (rank, NODES[rank // 2]) for rank in range(4)
    ], recording.summary()
    assert len({row["world"] for row in rows}) == 1
    stores = sorted(path.name.split(".") for path in recording.directory.glob("data/*.db"))
    assert stores == [[node, stores[0][1], "db"] for node in NODES]
    stacks = recording.stacks("--by", "rank", *selection)
    for rank in range(4):
        own = stacks.through(f"rank_{rank}")
        assert_spinner(own, ("MAIN__", "stairs::climb"), (rank + 1) * step, **rate)
    return rows
