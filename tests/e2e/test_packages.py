"""The Debian, DKMS and RPM packages, and a first day on a clean machine."""

import os
import re
import shutil

import pytest

from harness import BUILD, REPOSITORY, WORKLOADS, Recording, assert_spinner, run
from installing import APT, VERSION, Root, make, needs

pytestmark = [pytest.mark.full, pytest.mark.root, pytest.mark.time_limit(3600)]

HOME = "home/user"
SOURCES = f"rankflame-{VERSION}"
STEP = 0.5
RATE = 99
MPIRUN = "mpirun.openmpi --oversubscribe --bind-to none -n 2"
JOB = f"/opt/staircase-openmpi {STEP}"


@pytest.fixture(scope="module")
def clean_root(scratch):
    """It has a user who may use sudo, and an MPI program that was built elsewhere."""
    root = Root.bootstrap(scratch() / "root")
    root.install("sudo")
    root.run("useradd --create-home --uid 61000 user")
    root.write("etc/sudoers.d/user", "user ALL=(ALL) NOPASSWD: ALL\n")
    shutil.copy(WORKLOADS / "staircase-openmpi", root.path / "opt")
    return root


def assert_staircase(root, program, out):
    summary = root.run(f"{program} report {out}", user="user").stdout
    assert "2 ranks on 1 node" in summary and "stairs::climb" in summary, summary
    for rank in (0, 1):
        stacks = Recording(root.path / HOME / out).stacks("--ranks", rank)
        assert_spinner(stacks, ("main", "MAIN__", "stairs::climb"), (rank + 1) * STEP, rate=RATE)


def assert_main_job(root, program):
    """With BPF from outside the launcher; then with no privileges from inside, and merged."""
    script = f"""
        sudo {program} record -o outside -F {RATE} --sampler bpf -- {MPIRUN} {JOB}
        {MPIRUN} {program} record -o inside -F {RATE} --sampler timer --heap -- {JOB}
        {program} merge -o merged inside
    """
    root.run(script, user="user")
    for out in "outside", "merged":
        assert_staircase(root, program, out)


def leftovers(root):
    return root.run("find /etc /usr /var/lib -name '*rankflame*'").stdout.split()


@pytest.fixture(scope="module")
def builder(clean_root, scratch):
    """It has the working tree's sources, and only what Build-Depends names."""
    root = clean_root.copy(scratch() / "root")
    left_out = shutil.ignore_patterns(".git", BUILD.name, "node_modules", "rankflame-demo")
    shutil.copytree(REPOSITORY, root.path / HOME / SOURCES, ignore=left_out)
    root.run(f"cd /{HOME}; chown -R user: .; cd {SOURCES}; {APT} build-dep .", online=True)
    return root


@pytest.fixture(scope="module")
def debs(builder):
    builder.run(f"cd {SOURCES}; dpkg-buildpackage --no-sign", user="user")
    return builder.path / HOME


def test_lintian_finds_nothing(debs):
    needs("lintian")
    (changes,) = debs.glob("*.changes")
    assert run("lintian", "--fail-on", "error,warning", changes).stdout == ""


def test_the_package_records_on_a_node_without_a_toolchain(debs, clean_root, work):
    root = clean_root.copy(work / "root")
    (package,) = debs.glob("rankflame_*.deb")
    shutil.copy(package, root.path / "opt")
    root.install(f"/opt/{package.name}")
    assert not root.run("find /usr/lib -name 'libcurl*' -o -name 'libmicrohttpd*'").stdout
    assert list(root.path.glob("usr/lib/systemd/system/rankflame.service"))
    assert not list(root.path.glob("etc/systemd/**/rankflame*"))
    assert "/etc/rankflame.conf" in root.run("dpkg-query -Wf '${Conffiles}' rankflame").stdout
    assert "program=/usr/bin/rankflame " in root.run("cat /usr/share/rankflame/slurm/prolog").stdout

    root.install("openmpi-bin", "libgfortran5")
    toolchain = ["bin/cc", "bin/gcc", "bin/clang", "bin/ld", "bin/objdump", "include/stdio.h"]
    assert not [name for name in toolchain if os.path.lexists(root.path / "usr" / name)]
    assert_main_job(root, "rankflame")

    root.run("dpkg --purge rankflame")
    assert leftovers(root) == []


@pytest.fixture(scope="module")
def dkms_root(builder, debs):
    builder.install("dkms", "linux-headers-amd64", "rpm")
    return builder


def test_the_dkms_package_installs_the_module_and_takes_it_away(dkms_root):
    dkms_root.install(f"/{HOME}/rankflame-dkms_*.deb")
    (module,) = dkms_root.path.glob("usr/lib/modules/*/updates/dkms/rankflame.ko*")
    assert run("modinfo", "-F", "signer", module).stdout.startswith("DKMS")
    dkms_root.run("dpkg --purge rankflame-dkms")
    assert dkms_root.run("dkms status").stdout == "" and leftovers(dkms_root) == []


@pytest.mark.parametrize("series", ["6.1", "6.12"])
def test_the_module_of_dkms_loads_until_the_kernel_wants_a_known_key(new_guest, work, series):
    needs("dkms", "openssl")
    with new_guest(series) as guest:
        make("install-dkms", f"DESTDIR={work}")
        # DKMS keeps its builds, and the key that it makes, in /var/lib/dkms.
        (work / "state").mkdir()
        (work / "settings").write_text(f"sign_file={guest.headers}/scripts/sign-file\n")
        script = f"""
            mount --bind state /var/lib/dkms
            mount --bind settings /etc/dkms/framework.conf
            dkms build rankflame/{VERSION} -k {guest.release} \\
                --kernelsourcedir "$0" --sourcetree "$PWD/usr/src"
        """
        run("unshare", "--mount", "sh", "-ec", script, guest.headers.resolve())
        (module,) = work.glob(f"state/rankflame/{VERSION}/{guest.release}/*/module/rankflame.ko*")
        assert run("modinfo", "-F", "signer", module).stdout.startswith("DKMS")
        with guest.loaded(module):
            guest.run("test -c /dev/rankflame")
        guest.run("echo 1 >/sys/module/module/parameters/sig_enforce")
        assert "Key was rejected by service" in guest.run(["insmod", module], status=1).stderr


def test_the_rpms_build_install_and_record(dkms_root):
    """On Debian, rpm knows of no installed package, so no requirement is checked."""
    root = dkms_root
    script = f"""
        tar --exclude={SOURCES}/build --exclude={SOURCES}/debian -czf {SOURCES}.tar.gz {SOURCES}
        rpmbuild -tb --nodeps {SOURCES}.tar.gz
    """
    root.run(script, user="user")
    root.run(f"rpm --install --nodeps /{HOME}/rpmbuild/RPMS/*/rankflame-{{{VERSION},dkms}}-*.rpm")
    assert root.run("rpm -q --configfiles rankflame").stdout == "/etc/rankflame.conf\n"
    requirements = root.run("rpm -q --requires rankflame").stdout
    assert "libbpf.so.1" in requirements and not re.search("bfd|curl|microhttpd", requirements)
    assert root.run("dkms status").stdout.startswith(f"rankflame/{VERSION}")

    shutil.copy(WORKLOADS / "spinner", root.path / "opt")
    root.run(f"sudo rankflame record -o out -F {RATE} -- /opt/spinner {STEP}", user="user")
    stacks = Recording(root.path / HOME / "out").stacks()
    assert_spinner(stacks, ("main", "plain_work"), STEP, rate=RATE)

    root.run("rpm --erase rankflame rankflame-dkms")
    assert root.run("dkms status").stdout == "" and leftovers(root) == []


@pytest.fixture(scope="module")
def root_with_clone(clean_root, scratch):
    """The clone has what is committed, not what is in the working tree."""
    if not (REPOSITORY / ".git").exists():
        pytest.skip("the sources are not a git repository")
    root = clean_root.copy(scratch() / "root")
    root.install("git", "ca-certificates")
    git = ["git", "-c", f"safe.directory={REPOSITORY}", "-C", REPOSITORY]
    run(*git, "bundle", "create", root.path / "opt/bundle", "HEAD")
    root.run("git clone --bare /opt/bundle origin; git clone file://$PWD/origin clone", user="user")
    return root


def test_a_clone_runs_the_demo_and_the_main_job(root_with_clone):
    # This is the first thing that tools/demo does, and all that it needs the network for.
    root_with_clone.run("clone/tools/setup demo", online=True, user="user")
    result = root_with_clone.run("cd clone; tools/demo", user="user")
    assert re.search(r"Rank 1 .*kept rank 0 waiting.*pair_energy", result.stderr), result.stderr
    assert_main_job(root_with_clone, "clone/build/rankflame")


@pytest.fixture(scope="module")
def root_for_checks(root_with_clone):
    """Registries are reached as this machine reaches them, and ruff is this machine's."""
    root = root_with_clone
    shutil.copy(shutil.which("ruff") or BUILD / "ruff/bin/ruff", root.path / "usr/local/bin")
    trusted = os.environ.get("NODE_EXTRA_CA_CERTS", "/etc/ssl/certs/ca-certificates.crt")
    shutil.copy(trusted, root.path / "opt/trusted.crt")
    registry = run("npm", "config", "get", "registry", env=os.environ).stdout.strip()
    npm = f"NODE_EXTRA_CA_CERTS=/opt/trusted.crt npm_config_registry={registry}"
    root.run(f"{npm} clone/tools/setup check", online=True, user="user")
    return root


def test_a_second_set_up_finds_nothing_missing(root_for_checks):
    result = root_for_checks.run("clone/tools/setup check", user="user")
    said = (result.stdout + result.stderr).splitlines()
    assert [line for line in said if "needs micromamba" not in line] == []


@pytest.mark.time_limit(7200)
def test_a_clone_passes_its_checks(root_for_checks):
    result = root_for_checks.run("cd clone; tools/check", user="user")
    assert re.fullmatch(r"[1-9]\d* passed, 0 failed, \d+ skipped", result.stdout.splitlines()[-1])
