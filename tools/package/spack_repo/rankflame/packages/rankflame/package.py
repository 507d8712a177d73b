from pathlib import Path

from spack.package import depends_on, license, requires, version
from spack_repo.builtin.build_systems.makefile import MakefilePackage


class Rankflame(MakefilePackage):
    """A profiler for MPI jobs, rank by rank, on the CPU and the GPU."""

    # The clone that holds this recipe.
    git = Path(__file__).resolve().parents[6].as_uri()

    license("GPL-3.0-or-later")

    version("0.1.0", branch="main")

    requires("platform=linux target=x86_64:")

    depends_on("c", type="build")
    depends_on("bpftool", type="build")
    depends_on("gawk", type="build")
    depends_on("llvm@14: +clang targets=bpf", type="build")
    depends_on("pkgconfig", type="build")

    depends_on("binutils +libiberty ~nls libs=static")
    depends_on("curl")
    depends_on("elfutils")
    depends_on("glib")
    depends_on("json-c")
    depends_on("libbpf@1:")
    depends_on("libdrm")
    depends_on("libmicrohttpd")
    depends_on("opencl-c-headers@2021:")
    depends_on("protobuf-c", type=("build", "link"))
    depends_on("sqlite")
    depends_on("xz")
    depends_on("zlib-api")
    depends_on("zstd")

    def setup_build_environment(self, env):
        # Clang builds the BPF programs outside Spack's compiler wrapper.
        env.prepend_path("C_INCLUDE_PATH", self.spec["libbpf"].prefix.include)

    @property
    def build_targets(self):
        sframe = Path(self.spec["binutils"].prefix).glob("lib*/**/libsframe.a")
        return [
            f"BPFTOOL={self.spec['bpftool'].prefix.bin.bpftool}",
            f"CLANG={self.spec['llvm'].prefix.bin.clang}",
            f"SFRAME={next(sframe, '')}",
        ]

    @property
    def install_targets(self):
        return ["install", f"PREFIX={self.prefix}", *self.build_targets]
