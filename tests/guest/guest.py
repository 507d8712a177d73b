"""Another kernel in QEMU, which stays up and runs scripts as root.

The guest sees this machine's files as they were when it first looked, and its changes to them are
thrown away. Only the shared directory, which has the same path on both sides, is really written
and always current. It has no network, and needs neither KVM nor root.
"""

import lzma
import os
import re
import shlex
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

HERE = Path(__file__).resolve().parent
QEMU = "qemu-system-x86_64"
BOOT_MODULES = ["virtio_pci", "9pnet_virtio", "9p", "overlay"]
BOOT_TIME_LIMIT_S = 300
TIME_LIMIT_S = 300
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
COMPLAINT = re.compile(r"Call Trace:|WARNING:|BUG:|Oops|Kernel panic")
OOM_REPORT = re.compile(r"invoked oom-killer.*?Killed process", re.S)  # which has a call trace

Script = str | Sequence[object]


class GuestError(Exception):
    pass


def what_is_missing(kernel: Path) -> str | None:
    if shutil.which(QEMU) and (kernel / "headers").exists():
        return None
    return f"needs QEMU and Linux {kernel.name}: run `tools/setup full` on Debian"


class Guest:
    """kernel is a folder made by fetch-kernel. It boots at the first run(), and after a failure.

    Beyond its cpus it has a spare one, which is offline until a script brings it up.
    With icount, the guest's clock counts instructions, so its timers are exact on a loaded host.
    possible_cpus has no effect on 6.12, which believes the firmware.
    """

    def __init__(
        self,
        kernel: Path,
        shared: Path,
        *,
        cpus: int = 1,
        possible_cpus: int | None = None,
        icount: bool = False,
        environment: Mapping[str, object] | None = None,
    ) -> None:
        if missing := what_is_missing(kernel):
            raise GuestError(missing)
        self.series = kernel.name
        self.kernel = kernel.resolve()
        self.headers = self.kernel / "headers"
        self.release = next(self.kernel.glob("lib/modules/*")).name
        self.shared = shared.resolve()
        self._cpus = cpus
        self._possible_cpus = possible_cpus or cpus + 1
        self._icount = icount
        self._environment: dict[str, object] = {"PATH": PATH, **(environment or {})}
        self._state = Path(tempfile.mkdtemp(prefix=f"guest-{self.series}-", dir=self.shared))
        self._state.chmod(0o755)
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._scripts = 0
        self._needs_tidying = False

    def __enter__(self) -> "Guest":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def console(self) -> str:
        """What the kernel has said since the last boot."""
        return (self._state / "console").read_text(errors="replace")

    def run(
        self,
        script: Script,
        *,
        status: int | None = 0,
        env: Mapping[str, object] | None = None,
        cwd: Path | None = None,
        time_limit: float = TIME_LIMIT_S,
    ) -> subprocess.CompletedProcess[str]:
        """Runs a script with `bash -e`, or a list of words. Checks the status unless it is None.

        It starts in the current directory if that is shared. What it leaves in the background goes
        on until tidy_up().
        """
        text = script if isinstance(script, str) else shlex.join(map(str, script))
        if cwd is None:
            cwd = Path.cwd() if Path.cwd().is_relative_to(self.shared) else self.shared
        environment = self._environment | dict(env or {})
        variables = [f"{name}={value}" for name, value in environment.items()]
        self._scripts += 1
        stem = self._state / str(self._scripts)
        stem.with_suffix(".sh").write_text(
            f"cd {shlex.quote(str(cwd))}; export {shlex.join(variables)}; {text}\n"
        )

        def output(suffix: str) -> str:
            path = stem.with_suffix(suffix)
            return path.read_text(errors="replace") if path.exists() else ""

        try:
            channel = self._running[1] if self._running else self._boot()
            channel.sendall(b"%d\n" % self._scripts)
            returncode = int(read_line(channel, time_limit))
            if COMPLAINT.search(OOM_REPORT.sub("", self.console)):
                raise GuestError("its kernel complained")
        except (GuestError, OSError) as error:
            self.stop()
            raise GuestError(
                f"Linux {self.series}: {error}\n{text}\n{output('.out')}\n{output('.err')}\n"
                f"Console:\n{self.console}"
            ) from None
        except BaseException:
            self.stop()  # or the next script would get this one's answer
            raise
        self._needs_tidying = True
        result = subprocess.CompletedProcess(text, returncode, output(".out"), output(".err"))
        if status is not None and returncode != status:
            raise GuestError(
                f"Linux {self.series}: status {returncode}, not {status}\n"
                f"{text}\n{result.stdout}\n{result.stderr}"
            )
        return result

    def tidy_up(self) -> None:
        """Kills what scripts left running and resets the CPUs. Late kernel warnings show here."""
        if self._running and self._needs_tidying:
            # `kill -1` spares the caller and process 1.
            script = f"""
                kill -KILL -1 || true
                for ((cpu = 1; cpu <= {self._cpus}; cpu++)); do
                    echo $((cpu < {self._cpus})) >/sys/devices/system/cpu/cpu$cpu/online
                done
            """
            self.run(script, cwd=self.shared)
        self._needs_tidying = False

    def build_modules(self, source: Path) -> Path:
        """Builds a folder with a Kbuild for this kernel, and returns where the .ko files are."""
        built = self.shared / f"modules-{self.series}" / source.name
        if not any(built.glob("*.ko")):
            command = [str(word) for word in (HERE / "build-modules", self.headers, source, built)]
            result = subprocess.run(command, capture_output=True, text=True, env={"PATH": PATH})
            if result.returncode != 0:
                raise GuestError(
                    f"{source} on Linux {self.series}:\n{result.stdout}{result.stderr}"
                )
        return built

    @contextmanager
    def loaded(self, module: Path, *parameters: str) -> Iterator[None]:
        """Keeps a .ko loaded, along with those of Debian's modules that it needs."""
        words = shlex.join([str(module), *parameters])
        needs = f"$(modinfo -F depends {shlex.quote(str(module))} | tr , ' ')"
        self.run(f"for name in {needs}; do modprobe $name; done; insmod {words}")
        try:
            yield
        finally:
            self.tidy_up()
            if self._running:
                # Killed processes take a moment to close their files.
                name = module.stem.replace("-", "_")
                self.run(
                    f"while [[ -d /sys/module/{name} ]]; do rmmod {name} || sleep 0.2; done",
                    time_limit=60,
                )

    def stop(self) -> None:
        if self._running:
            qemu, channel = self._running
            self._running = None
            qemu.kill()
            qemu.wait()
            channel.close()

    def _make_initramfs(self) -> Path:
        root = self._state / "initramfs"
        (root / "modules").mkdir(parents=True)
        for file in Path("/bin/busybox"), HERE / "init", HERE / "serve":
            shutil.copy(file, root)
        settings = {"kernel": self.kernel, "shared": self.shared, "state": self._state}
        (root / "settings").write_text(
            "".join(f"{name}={shlex.quote(str(path))}\n" for name, path in settings.items())
        )
        modprobe = ["/sbin/modprobe", "-C", os.devnull, "-d", str(self.kernel), "-S", self.release]
        steps = subprocess.check_output(
            [*modprobe, "--show-depends", "-a", *BOOT_MODULES], text=True
        )
        for order, name in enumerate(
            dict.fromkeys(re.findall(r"^insmod (.*\.ko\S*)", steps, re.M))
        ):
            data = Path(name).read_bytes()
            unpacked = lzma.decompress(data) if name.endswith(".xz") else data
            (root / f"modules/{order:02}.ko").write_bytes(unpacked)
        archive = self._state / "initramfs.cpio"
        pack = f"find . | cpio --quiet --create --format=newc >../{archive.name}"
        subprocess.run(pack, shell=True, cwd=root, check=True)
        shutil.rmtree(root)
        return archive

    def _qemu_command(self, initramfs: Path, channel: int) -> list[str]:
        kernel_options = "console=ttyS0 quiet loglevel=5 oops=panic panic=-1 mitigations=off"
        kernel_options += f" maxcpus={self._cpus} possible_cpus={self._possible_cpus}"
        # With a thread for each CPU, QEMU before 8.1 can go on running code that another CPU has
        # since patched, and hangs. One thread for all is right, but slow if several are online.
        threads = "single" if self._cpus > 1 or self._icount else "multi"
        sharing = "local,security_model=none,multidevs=remap"
        return [
            *["setpriv", "--pdeathsig", "KILL", QEMU],
            *["-accel", f"tcg,thread={threads}", "-cpu", "max", "-smp", str(self._cpus + 1)],
            *(["-icount", "shift=0,sleep=off"] if self._icount else []),
            *["-m", "2048", "-nodefaults", "-no-user-config", "-no-reboot"],
            *["-display", "none", "-nic", "none", "-serial", "stdio"],
            *["-chardev", f"socket,id=channel,fd={channel}", "-serial", "chardev:channel"],
            *["-kernel", f"{self.kernel}/boot/vmlinuz-{self.release}", "-initrd", str(initramfs)],
            *["-append", kernel_options],
            *["-virtfs", f"{sharing},mount_tag=root,path=/,readonly=on"],
            *["-virtfs", f"{sharing},mount_tag=shared,path={str(self.shared).replace(',', ',,')}"],
        ]

    def _boot(self) -> socket.socket:
        channel, far_end = socket.socketpair()
        with far_end, open(self._state / "console", "wb") as console:
            initramfs = self._make_initramfs()
            qemu = subprocess.Popen(
                self._qemu_command(initramfs, far_end.fileno()),
                stdin=subprocess.DEVNULL,
                stdout=console,
                stderr=console,
                pass_fds=[far_end.fileno()],
                cwd="/",
            )
        self._running = qemu, channel
        read_line(channel, BOOT_TIME_LIMIT_S)
        initramfs.unlink()
        return channel


def read_line(channel: socket.socket, time_limit: float) -> bytes:
    channel.settimeout(time_limit)
    line = b""
    while not line.endswith(b"\n"):
        try:
            more = channel.recv(64)
        except TimeoutError:
            raise GuestError(f"no answer within {time_limit} s") from None
        if not more:
            raise GuestError("the guest died")
        line += more
    return line
