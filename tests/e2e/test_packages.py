"""The Debian, DKMS and RPM packages, and a first day on a clean machine."""

import os
import re
import shutil

import pytest

from harness import BUILD, REPOSITORY, WORKLOADS, Recording, assert_spinner, run
from installing import VERSION, Root, make, needs

pytestmark = [pytest.mark.full, pytest.mark.time_limit(1800)]

STEP = 0.5
MAIN_JOB = f"""
    sudo {{}} record -o out -F 199 -- \\
        mpirun.openmpi --oversubscribe --bind-to none -n 2 /opt/staircase-openmpi {STEP}
"""


def copy_sources(path):
    left_out = shutil.ignore_patterns(".git", BUILD.name, "node_modules", "rankflame-demo")
    return shutil.copytree(REPOSITORY, path / f"rankflame-{VERSION}", ignore=left_out)


@pytest.fixture(scope="module")
def debs(scratch):
    """The folder with the Debian packages, built from scratch with Debian's flags."""
    needs("dh", "dh_dkms")
    sources = copy_sources(scratch())
    run("dpkg-buildpackage", "--no-sign", cwd=sources)
    return sources.parent


def test_lintian_finds_nothing(debs):
    needs("lintian")
    (changes,) = debs.glob("*.changes")
    assert run("lintian", "--fail-on", "error,warning", changes).stdout == ""


@pytest.mark.root
@pytest.mark.parametrize("series", ["6.1", "6.12"])
def test_dkms_builds_the_module_and_signs_it(work, series):
    needs("dkms", "openssl")
    headers = (BUILD / "guest" / series / "headers").resolve()
    if not headers.exists():
        pytest.skip(f"there are no headers of Linux {series}: 'tools/setup full' fetches them")
    release = headers.name.removeprefix("linux-headers-")
    make("install-dkms", f"DESTDIR={work}")
    # DKMS keeps its builds, and the key that it makes, in /var/lib/dkms.
    (work / "state").mkdir()
    (work / "settings").write_text(f"sign_file={headers}/scripts/sign-file\n")
    script = """
        mount --bind state /var/lib/dkms
        mount --bind settings /etc/dkms/framework.conf
        dkms build "$@"
    """
    options = ["-k", release, "--kernelsourcedir", headers, "--sourcetree", work / "usr/src"]
    run("unshare", "--mount", "sh", "-ec", script, "sh", f"rankflame/{VERSION}", *options)
    (module,) = work.glob(f"state/rankflame/{VERSION}/{release}/*/module/rankflame.ko*")
    description = run("modinfo", module).stdout
    assert re.search(rf"^vermagic: +{re.escape(release)} ", description, re.M)
    assert re.search(r"^signer: +DKMS", description, re.M)


def test_rpmbuild_packs_every_installed_file(work):
    """On Debian, rpm knows of no installed package, so BuildRequires goes unchecked."""
    needs("rpmbuild")
    sources = copy_sources(work)
    (sources / "build").mkdir()
    built = [*(BUILD / name for name in ("bpf", "generated", "obj", "pic")), *BUILD.glob("*.a")]
    run("cp", "-a", *built, sources / "build")
    run("tar", "-czf", f"{sources.name}.tar.gz", sources.name)
    run("rpmbuild", "-tb", "--nodeps", "-D", f"_topdir {work}", f"{sources.name}.tar.gz")
    (program,) = work.glob(f"RPMS/x86_64/rankflame-{VERSION}-*.rpm")
    (module,) = work.glob("RPMS/noarch/rankflame-dkms-*.rpm")
    assert run("rpm", "-qp", "--configfiles", program).stdout == "/etc/rankflame.conf\n"
    requirements = run("rpm", "-qp", "--requires", program).stdout
    assert "libbpf.so.1" in requirements and not re.search("bfd|curl|microhttpd", requirements)
    assert f"/usr/src/rankflame-{VERSION}/dkms.conf" in run("rpm", "-qpl", module).stdout.split()


@pytest.fixture(scope="module")
def clean_root(scratch):
    """It has a user who may use sudo, and an MPI program that was built elsewhere."""
    root = Root.bootstrap(scratch() / "root")
    root.install("sudo")
    root.run("useradd --create-home --uid 61000 user")
    root.write("etc/sudoers.d/user", "user ALL=(ALL) NOPASSWD: ALL\n")
    shutil.copy(WORKLOADS / "staircase-openmpi", root.path / "opt")
    return root


def assert_main_job(root, program):
    root.run(MAIN_JOB.format(program), user="user")
    summary = root.run(f"{program} report out", user="user").stdout
    assert re.search(r"Rank 1 .*kept rank 0 waiting.*MPI_Allreduce.*climb", summary), summary
    recording = Recording(root.path / "home/user/out")
    for rank in (0, 1):
        stacks = recording.stacks("--ranks", rank)
        assert_spinner(stacks, ("main", "MAIN__", "stairs::climb"), (rank + 1) * STEP, rate=199)


@pytest.mark.root
def test_the_package_records_on_a_node_without_a_toolchain(debs, clean_root, work):
    root = clean_root.copy(work / "root")
    (package,) = debs.glob("rankflame_*.deb")
    shutil.copy(package, root.path / "opt")
    root.install(f"/opt/{package.name}")
    assert not root.run("find /usr/lib -name 'libcurl*' -o -name 'libmicrohttpd*'").stdout
    assert list(root.path.glob("usr/lib/systemd/system/rankflame.service"))
    assert not list(root.path.glob("etc/systemd/**/rankflame*"))
    assert "/etc/rankflame.conf" in root.run("dpkg-query -Wf '${Conffiles}' rankflame").stdout

    root.install("openmpi-bin", "libgfortran5")
    toolchain = ["bin/cc", "bin/gcc", "bin/clang", "bin/ld", "bin/objdump", "include/stdio.h"]
    assert not [name for name in toolchain if os.path.lexists(root.path / "usr" / name)]
    assert_main_job(root, "rankflame")

    root.run("dpkg --purge rankflame")
    assert root.run("find /etc /usr /var/lib -name '*rankflame*'").stdout == ""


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


@pytest.mark.root
def test_a_clone_runs_the_demo_and_the_main_job(root_with_clone):
    # This is the first thing that tools/demo does, and all that it needs the network for.
    root_with_clone.run("clone/tools/setup demo", online=True, user="user")
    result = root_with_clone.run("cd clone; tools/demo", user="user")
    assert re.search(r"Rank 1 .*kept rank 0 waiting.*pair_energy", result.stderr), result.stderr
    assert_main_job(root_with_clone, "clone/build/rankflame")


@pytest.mark.root
@pytest.mark.time_limit(7200)
def test_a_clone_passes_its_checks(root_with_clone):
    """Registries are reached as this machine reaches them, and ruff is this machine's."""
    root = root_with_clone
    shutil.copy(shutil.which("ruff") or BUILD / "ruff/bin/ruff", root.path / "usr/local/bin")
    trusted = os.environ.get("NODE_EXTRA_CA_CERTS", "/etc/ssl/certs/ca-certificates.crt")
    shutil.copy(trusted, root.path / "opt/trusted.crt")
    registry = run("npm", "config", "get", "registry", env=os.environ).stdout.strip()
    npm = f"NODE_EXTRA_CA_CERTS=/opt/trusted.crt npm_config_registry={registry}"
    root.run(f"{npm} clone/tools/setup check", online=True, user="user")
    result = root.run("cd clone; tools/check", user="user")
    assert re.fullmatch(r"[1-9]\d* passed, 0 failed, \d+ skipped", result.stdout.splitlines()[-1])
