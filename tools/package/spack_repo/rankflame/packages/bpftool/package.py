from spack.package import depends_on, install, license, mkdirp, version
from spack_repo.builtin.build_systems.makefile import MakefilePackage


class Bpftool(MakefilePackage):
    """The part of bpftool that links BPF programs and writes their skeletons."""

    git = "https://github.com/libbpf/bpftool.git"
    build_directory = "src"
    build_targets = ["bootstrap"]

    license("GPL-2.0-only OR BSD-2-Clause")

    version("7.5.0", tag="v7.5.0", submodules=True)

    depends_on("c", type="build")
    depends_on("pkgconfig", type="build")
    depends_on("elfutils")
    depends_on("zlib-api")

    def install(self, spec, prefix):
        mkdirp(prefix.bin)
        install("src/bootstrap/bpftool", prefix.bin)
