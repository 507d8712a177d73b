from spack.package import depends_on, license, version
from spack_repo.builtin.build_systems.makefile import MakefilePackage


class Libbpf(MakefilePackage):
    """The library that loads BPF programs. Spack's own repository lacks it."""

    git = "https://github.com/libbpf/libbpf.git"
    build_directory = "src"

    license("LGPL-2.1-only OR BSD-2-Clause")

    version("1.5.0", tag="v1.5.0")

    depends_on("c", type="build")
    depends_on("pkgconfig", type="build")
    depends_on("elfutils")
    depends_on("zlib-api")

    @property
    def install_targets(self):
        return ["install", "install_uapi_headers", f"PREFIX={self.prefix}", "LIBSUBDIR=lib"]
