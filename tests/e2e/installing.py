"""What the tests of installing share, and a clean Debian root to install into."""

import os
import re
import shutil
from pathlib import Path

import pytest

from harness import BUILD, ENVIRONMENT, REPOSITORY, run

VERSION = re.search(r"^VERSION := (\S+)", (REPOSITORY / "Makefile").read_text(), re.M)[1]

# The tests have left the machine's network; what started them has not.
ONLINE = ["nsenter", f"--net=/proc/{os.getppid()}/ns/net"]

APT = "DEBIAN_FRONTEND=noninteractive apt-get -qq --no-install-recommends"

# A chroot may not make user namespaces, nor change the propagation of its root.
ENTER = """
    mount --bind "$0" "$0"
    cd "$0"
    for folder in proc sys dev; do mount --rbind /$folder $folder; done
    pivot_root . mnt
    umount --lazy /mnt
    cd /
    exec "$@"
"""


def make(*arguments, **options):
    return run("make", "--silent", "-C", REPOSITORY, f"BUILD={BUILD.name}", *arguments, **options)


def needs(*programs):
    for program in programs:
        if not shutil.which(program, path=ENVIRONMENT["PATH"]):
            pytest.skip(f"{program} is missing: 'tools/setup full' installs it")


def debian_mirror():
    """The address and suite from which this machine takes Debian itself."""
    fields = "$(REPO_URI) $(CODENAME)"
    found = run("apt-get", "indextargets", "--format", fields, "Label: Debian").stdout.splitlines()
    releases = [line.split() for line in found if "-" not in line.split()[1]]
    return releases[0] if releases else pytest.skip("apt knows no mirror of Debian on this machine")


class Root:
    """A Debian with nothing but its essential packages and apt, in which no service starts."""

    def __init__(self, path):
        self.path = path

    @classmethod
    def bootstrap(cls, path):
        needs("debootstrap")
        mirror, suite = debian_mirror()
        run(*ONLINE, "unshare", "--mount", "debootstrap", "--variant=minbase", suite, path, mirror)
        root = cls(path)
        root.write("etc/apt/apt.conf.d/host", run("apt-config", "dump", "Acquire").stdout)
        root.write("etc/dpkg/dpkg.cfg.d/throwaway", "force-unsafe-io\n")
        root.write("etc/hosts", Path("/etc/hosts").read_text())
        root.write("usr/sbin/policy-rc.d", "#!/bin/sh\nexit 101\n").chmod(0o755)
        root.run("apt-get -qq update", online=True)
        return root

    def copy(self, path):
        run("cp", "-a", self.path, path)
        return Root(path)

    def write(self, name, text):
        (self.path / name).write_text(text)
        return self.path / name

    def run(self, script, online=False, user="root"):
        """Only what installs is online: MPI launchers listen on every address."""
        shell = ["runuser", "-u", user, "--", "bash", "-ec", f"cd\n{script}"]
        enter = ["unshare", "--mount", "sh", "-ec", ENTER, self.path]
        return run(*(ONLINE if online else []), *enter, *shell)

    def install(self, *packages):
        self.run(f"{APT} install {' '.join(packages)}", online=True)
