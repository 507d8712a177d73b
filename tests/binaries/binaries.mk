# ELF files of every layout and with every kind of debug data, for the tests of userspace/binary.

BINARIES := $(BUILD)/tests/binaries
BINARY_CC := gcc -D_GNU_SOURCE -O2 -fomit-frame-pointer -fno-optimize-sibling-calls -Wall -Werror \
	-Wl,--build-id

LAYOUT_ld := -Wl,-z,lazy
LAYOUT_lld := -fuse-ld=lld -Wl,-z,lazy
LAYOUT_gold := -fuse-ld=gold -Wl,-z,lazy
LAYOUT_now := -Wl,-z,now
LAYOUT_ibt := -fcf-protection -Wl,-z,ibtplt,-z,lazy
# lld warns that the C runtime's objects are not marked for IBT.
LAYOUT_lld-ibt := -fuse-ld=lld -fcf-protection -Wl,-z,force-ibt,-z,lazy 2>/dev/null
LAYOUT_no-pie := -fno-pie -no-pie -Wl,-z,noseparate-code
LAYOUT_static := -static
LAYOUT_static-pie := -static-pie
LAYOUT_debug-frame := -g -gz -fno-asynchronous-unwind-tables
LAYOUTS := ld lld gold now ibt lld-ibt no-pie static static-pie debug-frame

LIBRARY_plain :=
LIBRARY_other := -Dunexported=impostor -Dinner=impostor_too
LIBRARY_mpi := -DHOLDS_MPI
LIBRARY_based := -Wl,-Ttext-segment=0x7000000
LIBRARY_lld := -fuse-ld=lld
LIBRARY_dwarf4 := -gdwarf-4
LIBRARY_compressed := -gz
LIBRARY_no-id := -Wl,--build-id=none
LIBRARY_other-no-id := $(LIBRARY_no-id) $(LIBRARY_other)
LIBRARY_sysv-hash := -Wl,--hash-style=sysv
LIBRARIES := plain mpi based lld dwarf4 compressed sysv-hash no-id

# Each compiler makes the same code for both versions of DWARF.
INLINED := gcc-4 gcc-5 clang-4 clang-5

.PHONY: binaries
binaries: $(LAYOUTS:%=$(BINARIES)/frames-%) $(LIBRARIES:%=$(BINARIES)/lib%.so) \
	$(INLINED:%=$(BINARIES)/inlined-%.so) $(BINARIES)/inlined-clang-5.zstd \
	$(BINARIES)/inlined-gcc-5.dwz $(BINARIES)/libfortran.so \
	$(addprefix $(BINARIES)/lib,plain.stripped plain.globals based.stripped sysv-hash.stripped \
		no-id.stripped plain.debug no-id.debug other.debug other-no-id.debug \
		plain.mini plain.dwz other.dwz plain.zstd)

BINARY_TESTS := $(shell grep -l '"binary_files.h"' tests/unit/*_test.c)
$(BINARY_TESTS:%.c=$(BUILD)/%): | binaries

$(BINARIES):
	mkdir -p $@

$(BINARIES)/frames-%: tests/binaries/frames.c tests/binaries/binaries.mk | $(BINARIES)
	$(BINARY_CC) -pthread $(LAYOUT_$*) -o $@ $<

$(BINARIES)/lib%.so: tests/binaries/library.c tests/binaries/library.h \
		tests/binaries/binaries.mk | $(BINARIES)
	$(BINARY_CC) -g -shared -fPIC -fno-toplevel-reorder $(LIBRARY_$*) -o $@ $<

$(BINARIES)/inlined-%.so: tests/binaries/inlined.cpp tests/binaries/binaries.mk | $(BINARIES)
	$(subst clang,$(CLANG),$(subst -, -gdwarf-,$*)) -O2 -shared -fPIC -Wall -Werror -o $@ $<

$(BINARIES)/libfortran.so: tests/binaries/solver.f90 | $(BINARIES)
	gfortran -O2 -shared -fPIC -J $(@D) -o $@ $<

$(BINARIES)/%.debug: $(BINARIES)/%.so
	objcopy --only-keep-debug $< $@

$(BINARIES)/%.stripped: $(BINARIES)/%.so $(BINARIES)/%.debug
	objcopy --strip-all --add-gnu-debuglink=$(word 2,$^) $< $@

# It keeps a .symtab, which lacks the local functions.
$(BINARIES)/%.globals: $(BINARIES)/%.so $(BINARIES)/%.debug
	objcopy --strip-debug --discard-all --add-gnu-debuglink=$(word 2,$^) $< $@

$(BINARIES)/%.zstd: $(BINARIES)/%.so
	objcopy --compress-debug-sections=zstd $< $@

# As Fedora and RHEL make it: the local functions alone, since .dynsym has the others.
$(BINARIES)/%.mini: $(BINARIES)/%.so $(BINARIES)/%.debug
	nm -P $< | awk '$$2 == "t" { print $$1 }' > $@.locals
	objcopy --strip-all --keep-symbols=$@.locals $(word 2,$^) $@.symbols
	xz -f $@.symbols
	objcopy --strip-all --add-section .gnu_debugdata=$@.symbols.xz $< $@

# What it has in common with a copy of itself moves to a shared file.
$(BINARIES)/%.dwz: $(BINARIES)/%.so
	cp $< $@ && cp $< $@.copy
	dwz -m $(@D)/$*.shared -M /usr/lib/debug/.dwz/$*.shared $@ $@.copy

# The old way to compress, which newer compilers no longer ask of the linker.
$(BINARIES)/libzdebug.so: $(BINARIES)/libplain.so
	objcopy --compress-debug-sections=zlib-gnu $< $@

binaries: $(BINARIES)/libzdebug.so
