# The agents are loaded by their paths, and nothing links to them.
%global __provides_exclude_from ^%{_prefix}/lib/rankflame/
# The program has not been tested with link-time optimisation.
%global _lto_cflags %{nil}

Name:           rankflame
Version:        0.1.0
Release:        1%{?dist}
Summary:        Profiler for MPI jobs, rank by rank, on the CPU and the GPU
License:        GPL-3.0-or-later AND GPL-2.0-or-later
Source0:        %{name}-%{version}.tar.gz
ExclusiveArch:  x86_64

BuildRequires:  binutils-devel bpftool clang gawk gcc make opencl-headers
BuildRequires:  /usr/bin/protoc-c
BuildRequires:  pkgconfig(glib-2.0) pkgconfig(json-c) pkgconfig(libbpf) >= 1.0
BuildRequires:  pkgconfig(libcurl) pkgconfig(libdrm) pkgconfig(libdrm_amdgpu)
BuildRequires:  pkgconfig(libdw) pkgconfig(libelf) pkgconfig(liblzma)
BuildRequires:  pkgconfig(libmicrohttpd) pkgconfig(libprotobuf-c) pkgconfig(libzstd)
BuildRequires:  pkgconfig(sqlite3) pkgconfig(zlib)
BuildRequires:  systemd-rpm-macros
# These are opened at run time, for Prometheus and Pyroscope.
Recommends:     libmicrohttpd.so.12()(64bit) libcurl.so.4()(64bit)

%description
One command on an untouched job tells which rank is slow and in which code, and
leaves flame graphs of time and memory, and tables of GPU kernels. It needs no
rebuild, no frame pointers and no replay.

%package dkms
Summary:        Optional kernel module of rankflame, for i915
License:        GPL-2.0-or-later
BuildArch:      noarch
Requires:       dkms
Requires(post): dkms
Requires(preun): dkms

%description dkms
The source of the module that gives requests to Intel's i915 driver their true
completion times. No other driver needs it.

%prep
%autosetup

%build
%set_build_flags
# A newer compiler's new warning must not stop a site's build.
export CFLAGS="$CFLAGS -Wno-error"
%make_build

%install
%make_install install-dkms PREFIX=%{_prefix}
install -D -m 644 tools/daemon/rankflame.conf %{buildroot}%{_sysconfdir}/rankflame.conf
rm -r %{buildroot}%{_datadir}/modulefiles
# rpm strips, and looks for requirements in, only the libraries that are executable.
chmod 755 %{buildroot}%{_prefix}/lib/rankflame/*.so

%check
%{buildroot}%{_bindir}/rankflame --version

# The service is left to the administrator to enable.
%preun
%{?systemd_preun:%systemd_preun rankflame.service}

%postun
%{?systemd_postun_with_restart:%systemd_postun_with_restart rankflame.service}

# Without the running kernel's headers, the module waits for the next kernel that has them.
%post dkms
dkms add -m %{name} -v %{version} --rpm_safe_upgrade || :
dkms install -m %{name} -v %{version} || :

%preun dkms
dkms remove -m %{name} -v %{version} --all --rpm_safe_upgrade || :

%files
%license LICENSE
%config(noreplace) %{_sysconfdir}/rankflame.conf
%{_bindir}/rankflame
%{_prefix}/lib/rankflame/
%{_prefix}/lib/systemd/system/rankflame.*
%{_datadir}/rankflame/
%{_datadir}/bash-completion/completions/rankflame
%{_datadir}/fish/vendor_completions.d/rankflame.fish
%{_datadir}/zsh/site-functions/_rankflame
%doc %{_datadir}/doc/rankflame/
%{_mandir}/man[15]/rankflame*

%files dkms
%{_usrsrc}/%{name}-%{version}/
