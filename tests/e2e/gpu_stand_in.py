"""A node with made-up GPUs, for the real rankflame and the real libdrm to read.

A private mount namespace gets a /dev and parts of /sys and /proc from a directory, and
tests/workloads/devices plays the drivers behind them. plants.h there has what a value may hold.
"""

import os
import stat

from harness import WORKLOADS, wait_for

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
AMD, INTEL, NVIDIA = 0x1002, 0x8086, 0x10DE
DRM_MAJOR, NVIDIA_MAJOR, KFD_MAJOR = 226, 195, 240
HOLDER = WORKLOADS / "gpu-holder"

ENTER = """
set -e
for name in null zero random urandom; do mount --bind /dev/$name "$0/dev/$name"; done
mount --bind /dev/shm "$0/dev/shm"
mount --rbind /dev/pts "$0/dev/pts"
mount --rbind "$0/dev" /dev
mount --bind "$0/bus" /sys/bus/pci/devices
mount --bind "$0/char" /sys/dev/char
mount --bind "$0/class" /sys/class
mount --bind "$0/driver" /proc/driver
mount --bind "$0/misc" /usr/share/misc
exec "$@"
"""


def plant(directory, values):
    """Replaces each file at once. None removes it."""
    for name, value in values.items():
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if value is None:
            path.unlink()
            continue
        new = path.with_name(".new")
        new.write_bytes(value if isinstance(value, bytes) else str(value).encode())
        new.replace(path)


class Planted:
    """A directory of planted files."""

    def __init__(self, node, path):
        self.node, self.path = node, path

    def set(self, values):
        plant(self.path, values)
        return self

    def questions(self):
        """The files in it that were read so far, in order."""
        lines = (self.node.path / "log").read_text().splitlines()
        # The log has the paths that the reader saw.
        prefix = f"{self.path}/".replace(f"{self.node.path}/class/", "/sys/class/")
        return [line.removeprefix(prefix) for line in lines if line.startswith(prefix)]

    def wait_until_read(self, name, times=2):
        """After the second reading from now, the first is whole and has been reported."""
        before = self.questions().count(name)
        wait_for(lambda: self.questions().count(name) >= before + times)


class Gpu(Planted):
    def __init__(self, node, address):
        super().__init__(node, node.path / "devices" / address)
        self.address = address
        self.minor = None
        self.kfd_id = None

    def bind(self, driver):
        (self.path / "driver").symlink_to(f"../../drivers/{driver}")
        return self

    def add_drm_nodes(self, kinds=("card", "renderD")):
        number = len(list(self.node.path.glob("devices/*/drm/card*")))
        for kind in kinds:
            self.minor = number + (128 if kind == "renderD" else 0)
            name = f"{kind}{self.minor}"
            self.set({f"drm/{name}/dev": f"{DRM_MAJOR}:{self.minor}\n"})
            (self.path / "drm" / name / "device").symlink_to(self.path)
            (self.node.path / f"char/{DRM_MAJOR}:{self.minor}").symlink_to(self.path / "drm" / name)
            self.node.make_device(f"dri/{name}", DRM_MAJOR, self.minor)
        self.card = f"drm/card{number}"
        return self

    def start_driver(self, driver, memory):
        self.driver = driver
        answers = {"open": "", "version": driver, "is_working": 1, "memory": memory}
        self.set({f"answers/{name}": value for name, value in answers.items()})
        return self.add_drm_nodes().bind(driver)

    def may_suspend(self, status, delay_ms=5000):
        power = {"control": "auto", "runtime_status": status, "autosuspend_delay_ms": delay_ms}
        return self.set({f"power/{name}": f"{value}\n" for name, value in power.items()})

    def add_to_kfd(self, partition=0):
        """Returns its id there."""
        nodes = self.node.kfd.path / "topology/nodes"
        number = len(list(nodes.iterdir()))
        domain, bus, slot = (int(part, 16) for part in self.address[:-2].split(":"))
        location = bus << 8 | slot << 3 | partition
        properties = f"simd_count 440\nlocation_id {location}\ndomain {domain}\nhive_id 0\n"
        plant(nodes / str(number), {"gpu_id": f"{40000 + number}\n", "properties": properties})
        return 40000 + number


class Client:
    """One opening of a GPU's render node, with fdinfo as Linux 6.12 words it."""

    def __init__(self, gpu, minor=None):
        self.gpu, self.files = gpu, gpu.node.clients
        self.name = str(len(list((gpu.node.path / "dev/dri/by-client").iterdir())) + 1)
        gpu.node.make_device(f"dri/by-client/{self.name}", DRM_MAJOR, minor or gpu.minor)
        self.open = f"open=/dev/dri/by-client/{self.name}"
        self.pasid = 32768 + int(self.name)
        self.set(0, 0)

    def driver_lines(self, seconds, size):
        """The time is split over two engines."""
        ns, cycles = round(seconds * 1e9), round(seconds * 19.2e6)
        if self.gpu.driver == "amdgpu":
            times = f"drm-engine-gfx:\t{ns // 4} ns\ndrm-engine-compute:\t{ns - ns // 4} ns\n"
            return (
                f"pasid:\t{self.pasid}\ndrm-memory-vram:\t{size // KIB} KiB\n"
                f"drm-memory-gtt: \t2048 KiB\namd-requested-vram:\t{size // KIB} KiB\n"
                f"drm-shared-vram:\t0 KiB\n{times if ns else ''}"
            )
        region = "local0" if self.gpu.driver == "i915" else "vram0"
        memory = (
            f"drm-total-system0:\t4 MiB\ndrm-resident-system0:\t4 MiB\n"
            f"drm-total-{region}:\t{size // MIB + 7} MiB\n"
            f"drm-resident-{region}:\t{size // MIB} MiB\n"
        )
        if self.gpu.driver == "i915":
            return (
                f"{memory}drm-engine-render:\t{ns // 4} ns\n"
                f"drm-engine-compute:\t{ns - ns // 4} ns\ndrm-engine-capacity-compute:\t4\n"
            )
        return (
            f"{memory}drm-cycles-bcs:\t{cycles // 4}\ndrm-total-cycles-bcs:\t{{19200000/s}}\n"
            f"drm-cycles-ccs:\t{cycles - cycles // 4}\ndrm-total-cycles-ccs:\t{{19200000/s}}\n"
            "drm-engine-capacity-ccs:\t4\n"
        )

    def set_text(self, lines):
        head = (
            f"pos:\t0\nflags:\t02100002\nmnt_id:\t25\nino:\t{self.name}\n"
            f"drm-driver:\t{self.gpu.driver}\ndrm-client-id:\t{self.name}\n"
            f"drm-pdev:\t{self.gpu.address}\n"
        )
        self.files.set({self.name: head + lines})

    def set(self, seconds, size):
        self.set_text(self.driver_lines(seconds, size))
        return self

    @property
    def readings(self):
        return self.files.questions().count(self.name)

    def wait_until_read(self, times=2):
        self.files.wait_until_read(self.name, times)


class StandInNode:
    """prefix is the command that runs another on this node."""

    def __init__(self, path):
        self.path = path
        for name in ("bus", "char", "driver", "misc", "dev/shm", "dev/pts", "dev/dri/by-client"):
            (path / name).mkdir(parents=True)
        plant(path, dict.fromkeys(("log", "dev/null", "dev/zero"), ""))
        plant(path, dict.fromkeys(("dev/random", "dev/urandom", "misc/pci.ids"), ""))
        (path / "log").chmod(0o666)
        (path / "dev/ptmx").symlink_to("pts/ptmx")
        self.make_device("kfd", KFD_MAJOR, 0)
        self.clients = Planted(self, path / "clients")
        self.kfd = Planted(self, path / "class/kfd/kfd")
        self.kfd.set({"topology/nodes/0/gpu_id": "0\n", "topology/nodes/0/properties": ""})
        self.enter = ["unshare", "--mount", "sh", "-c", ENTER, path]
        self.drivers = ["env", f"GPU_STAND_IN={path}", f"LD_PRELOAD={WORKLOADS}/gpu-drivers.so"]
        self.prefix = [*self.enter, *self.drivers]

    def make_device(self, name, major, minor):
        os.mknod(self.path / "dev" / name, stat.S_IFCHR, os.makedev(major, minor))

    def pci_device(self, address, vendor, model, pci_class=0x030000):
        gpu = Gpu(self, address)
        ids = {"vendor": f"{vendor:#06x}", "device": f"{model:#06x}", "class": f"{pci_class:#08x}"}
        power = {"power/control": "on", "power/runtime_status": "active"}
        gpu.set({name: f"{value}\n" for name, value in (ids | power).items()})
        gpu.set({"power/runtime_suspended_time": "0\n"})
        (self.path / "bus" / address).symlink_to(gpu.path)
        return gpu

    def amdgpu(self, address="0000:c1:00.0", model=0x740C, pci_class=0x038000):
        """64 GiB, of which 3 are used; 37% load, 1700 MHz, 412 W. It has no sensors in sysfs."""
        gpu = self.pci_device(address, AMD, model, pci_class)
        gpu.set({"answers/load_percent": 37, "answers/clock_mhz": 1700, "answers/power_w": 412})
        return gpu.start_driver("amdgpu", f"{64 * GIB} {3 * GIB}")

    def i915(self, address="0000:3a:00.0"):
        """Two tiles of 8 GiB, with 3 used in all; 75% load, 2050 MHz, 150 W."""
        gpu = self.pci_device(address, INTEL, 0x56C0, 0x038000)
        gpu.start_driver("i915", f"{8 * GIB} {GIB} {8 * GIB} {2 * GIB}")
        return gpu.set(
            {
                f"{gpu.card}/gt_act_freq_mhz": "2050\n",
                f"{gpu.card}/power/rc6_enable": "1\n",
                f"{gpu.card}/power/rc6_residency_ms": "{250/s}\n",
                "hwmon/hwmon4/name": "i915_gt0\n",
                "hwmon/hwmon4/energy1_input": "{60000000/s}\n",
                "hwmon/hwmon5/name": "i915\n",
                "hwmon/hwmon5/energy1_input": "{150000000/s}\n",
            }
        )

    def xe(self, address="0000:9a:00.0"):
        """Two tiles of 6 GiB, with 5 used in all; 40% load, 2850 MHz, 95 W."""
        gpu = self.pci_device(address, INTEL, 0xE20B)
        return gpu.start_driver("xe", f"{6 * GIB} {4 * GIB} {6 * GIB} {GIB}").set(
            {
                "tile0/gt0/freq0/act_freq": "2850\n",
                "tile0/gt0/gtidle/idle_residency_ms": "{600/s}\n",
                "hwmon/hwmon2/name": "xe\n",
                "hwmon/hwmon2/energy2_input": "{95000000/s}\n",
            }
        )

    def nvidia(self, address, minor, name="NVIDIA H100 80GB HBM3"):
        text = f"Model: \t\t {name}\nIRQ:   \t\t 16\nDevice Minor: \t {minor}\nGPU Excluded:\t No\n"
        plant(self.path, {f"driver/nvidia/gpus/{address}/information": text})
        self.make_device(f"nvidia{minor}", NVIDIA_MAJOR, minor)
        return self.pci_device(address, NVIDIA, 0x2330, 0x030200).bind("nvidia")

    def kfd_process(self, pid, pasid, sizes, queues=()):
        """sizes has the bytes on each of KFD's ids, and queues are (id, type)."""
        files = {"pasid": f"{pasid}\n"}
        for number, (gpu_id, kind) in enumerate(queues):
            files |= {f"queues/{number}/gpuid": gpu_id, f"queues/{number}/type": kind}
        files |= {f"vram_{gpu_id}": f"{size}\n" for gpu_id, size in sizes.items()}
        new = Planted(self, self.kfd.path / f"new-{pid}").set(files)
        (self.kfd.path / "proc").mkdir(exist_ok=True)
        return Planted(self, new.path.rename(self.kfd.path / f"proc/{pid}"))
