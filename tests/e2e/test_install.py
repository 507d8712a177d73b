"""The tree that `make install` leaves: moved, bundled, loaded as a module, and its manuals."""

import re
import shutil
from pathlib import Path

import pytest

from harness import (
    BUILD,
    REPOSITORY,
    SPINNER,
    Recording,
    assert_spinner,
    rankflame,
    record_command,
    run,
    wait_for,
)
from installing import VERSION, make, needs

GLIBC = re.compile(r"lib(c|m|dl|rt|pthread)\.so|ld-linux")
SAMPLERS = ["auto", "bpf", "daemon", "perf", "timer"]
LMOD = "/usr/share/lmod/lmod/libexec/lmod"


@pytest.fixture(scope="module")
def tree(scratch):
    """It is installed for one place, and moved to another."""
    base = scratch()
    make("install", f"DESTDIR={base}/staged here", "PREFIX=/opt/rf")
    return (base / "staged here/opt/rf").rename(base / "moved")


def commands():
    return re.findall(r"^  (\w+) ", rankflame("--help").stdout, re.M)


def options(command):
    return re.findall(r"^  (?:-\w, )?(--[\w-]+)", rankflame(command, "--help").stdout, re.M)


def libraries(file):
    return re.findall(r"NEEDED +(\S+)", run("objdump", "-p", file).stdout)


def test_all_agents_and_scripts_are_installed(tree):
    installed = {path.name for path in (tree / "lib/rankflame").iterdir()}
    assert installed == {path.name for path in BUILD.glob("librankflame-*.so")} | {"ze-entry"}
    for source in [*REPOSITORY.glob("tools/daemon/*"), *REPOSITORY.glob("tools/slurm/*")]:
        (copy,) = (
            path
            for folder in ("share/rankflame", "lib/systemd")
            for path in (tree / folder).rglob(source.name)
        )
        assert copy.read_text() == source.read_text().replace("/usr/local/", "/opt/rf/")
        assert copy.stat().st_mode & 0o777 == (0o755 if source.stat().st_mode & 0o100 else 0o644)


@pytest.mark.parametrize("prefix", ["~/apps", "/opt/my apps"])
def test_a_prefix_that_would_not_work_is_refused(work, prefix):
    result = make("install", f"DESTDIR={work}/", f"PREFIX={prefix}", status=2)
    assert result.stderr.startswith(f"PREFIX={prefix} will not do: give an absolute path")
    assert not list(work.iterdir())


def test_no_toolchain_is_linked_and_the_agents_need_glibc_alone(tree):
    needed = libraries(tree / "bin/rankflame")
    assert "libbpf.so.1" in needed
    unwanted = "bfd|opcodes|sframe|iberty|LLVM|clang|mpi|OpenCL|curl|microhttpd"
    assert not [name for name in needed if re.search(unwanted, name)]
    for agent in (tree / "lib/rankflame").rglob("*.so*"):
        assert all(GLIBC.match(name) for name in libraries(agent)), agent


def test_a_moved_tree_records_with_its_own_agents(tree, work, out):
    (work / "link").symlink_to(tree / "bin/rankflame")
    job = ["sh", "-c", 'echo "$OPENCL_LAYERS:$LD_PRELOAD:$LD_LIBRARY_PATH"; "$0" 0.2', SPINNER]
    options = ["--heap", "--sampler", "timer"]
    result = run(*record_command(out, *job, options=options, program=work / "link"))
    assert set(map(Path, result.stdout.strip().split(":"))) == set(tree.glob("lib/rankflame/*"))
    assert_spinner(Recording(out).stacks(), ("main", "plain_work"), 0.2, rate=100)


@pytest.mark.root
def test_a_bundled_tree_records_on_a_node_that_has_only_glibc(work):
    make("install-bundled", f"DESTDIR={work}", "PREFIX=/opt/rf")
    (work / "opt/rf").rename(work / "moved")
    linked = re.findall(r"(/\S+) \(", run("ldd", BUILD / "rankflame").stdout)
    run("cp", "--parents", "--dereference", *filter(GLIBC.search, linked), work)
    shutil.copy(SPINNER, work)
    node = """
        for folder in proc sys dev; do mkdir $folder; mount --rbind /$folder $folder; done
        mkdir -m 1777 tmp run
        exec chroot . "$@"
    """
    line = record_command("/out", "/spinner", 0.2, program="/moved/bin/rankflame")
    run("unshare", "--mount", "sh", "-ec", node, "sh", *line)
    assert_spinner(Recording(work / "out").stacks(), ("main", "plain_work"), 0.2)


@pytest.mark.full
def test_the_module_file_finds_the_moved_tree_through_a_link(tree, work):
    loader = shutil.which("modulecmd") or LMOD
    needs(loader, "man")
    (work / "rankflame").mkdir()
    (work / "rankflame" / VERSION).symlink_to(tree / "share/modulefiles/rankflame" / VERSION)
    script = """
        eval "$("$0" sh load rankflame)"
        command -v rankflame; man -w rankflame-record; man -w man
        eval "$("$0" sh unload rankflame)"
        echo "$PATH"
    """
    environment = {"MODULEPATH": work, "HOME": work, "PATH": "/usr/bin:/bin"}
    result = run("sh", "-ec", script, loader, env=environment)
    program, page, other_page, path = result.stdout.split()
    assert Path(program) == tree / "bin/rankflame"
    assert Path(page) == tree / "share/man/man1/rankflame-record.1"
    assert other_page.startswith("/usr/share/man/") and path == environment["PATH"]


def words(text):
    return set(re.findall(r"[\w-]*\w", text))


def rendered(tree, page):
    result = run("man", "--warnings=w", "-M", tree / "share/man", page)
    assert result.stderr == ""
    return result.stdout


def test_each_page_has_every_word_of_its_help(tree):
    labels = {"Usage", "Example", "Examples"}
    for command in commands():
        page = rendered(tree, f"rankflame-{command}")
        assert words(rankflame(command, "--help").stdout) - words(page) <= labels
        for option in options(command):
            assert re.search(rf"^ +(-\w, )?{option}\b", page, re.M), option
    assert {f"rankflame-{command}" for command in commands()} <= words(rendered(tree, "rankflame"))


def test_the_page_of_settings_has_every_word_of_the_sample(tree):
    sample = (REPOSITORY / "tools/daemon/rankflame.conf").read_text()
    assert words(sample) <= words(rendered(tree, "rankflame.conf"))


def complete_in_bash(tree, line):
    script = """
        source "$0"
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        _rankflame rankflame "${@: -1}" "${@: -2:1}"
        echo "${COMPREPLY[@]}"
    """
    file = tree / "share/bash-completion/completions/rankflame"
    return run("bash", "-c", script, file, *line.split(" ")).stdout.split()


def complete_in_fish(tree, line):
    needs("fish")
    file = tree / "share/fish/vendor_completions.d/rankflame.fish"
    script = "source $argv[1]; complete -C $argv[2]"
    environment = {"HOME": Path.cwd(), "PATH": f"{tree}/bin:/usr/bin"}
    result = run("fish", "--no-config", "-c", script, file, line, env=environment)
    return [row.split("\t")[0] for row in result.stdout.splitlines()]


@pytest.mark.parametrize(
    "complete", [complete_in_bash, pytest.param(complete_in_fish, marks=pytest.mark.full)]
)
def test_completion_offers_what_help_lists(tree, work, complete):
    assert set(complete(tree, "rankflame ")) - {"--help", "--version"} == set(commands())
    for command in commands():
        assert sorted(complete(tree, f"rankflame {command} --")) == sorted(options(command))
    assert sorted(complete(tree, "rankflame report --format ")) == ["csv", "json", "text"]
    assert sorted(complete(tree, "rankflame record --sampler ")) == sorted(SAMPLERS)
    assert complete(tree, "rankflame record --frequency ") == []


@pytest.mark.parametrize("shell", ["bash", pytest.param("zsh", marks=pytest.mark.full)])
def test_the_tab_key(tree, work, shell):
    needs(shell, "tmux")
    (work / "profiles").mkdir()
    start, set_up = {
        "bash": ("bash --norc", f". {tree}/share/bash-completion/completions/rankflame"),
        "zsh": (
            "zsh -f",
            f"fpath+={tree}/share/zsh/site-functions; autoload compinit; compinit -u",
        ),
    }[shell]
    lines = {
        "exp\t--met\tallo\tprof\t": "export --metric allocated profiles",
        "rec\t-o prof\t --best\t-- ./prof\t": "record -o profiles/? --best-effort -- ./profiles",
    }

    def tmux(*arguments):
        return run("tmux", "-S", work / "tmux", *arguments, env={"HOME": work}).stdout

    tmux("new-session", "-d", "-x", 200, start)
    try:
        tmux("send-keys", f"{set_up}; echo $((6 * 7)) ready", "Enter")
        wait_for(lambda: "42 ready" in tmux("capture-pane", "-p"))
        for keys, line in lines.items():
            tmux("send-keys", "C-u", f"rankflame {keys}")
            wait_for(lambda line=line: re.search(line, tmux("capture-pane", "-p")))
    finally:
        tmux("kill-server")


@pytest.mark.parametrize(
    "file",
    [
        "debian/changelog",
        "tools/package/rankflame.spec",
        "tools/package/spack_repo/rankflame/packages/rankflame/package.py",
    ],
)
def test_each_recipe_has_the_version_of_the_program(file):
    assert re.search(r"\d+\.\d+\.\d+", (REPOSITORY / file).read_text())[0] == VERSION
