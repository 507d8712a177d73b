# ELF files of every layout and with every kind of debug data, for the tests of userspace/binary.

BINARIES := $(BUILD)/tests/binaries
BINARY_CC := gcc -D_GNU_SOURCE -O2 -fomit-frame-pointer -fno-optimize-sibling-calls -Wall -Werror \
	-Wl,--build-id

LAYOUT_ld := -Wl,-z,lazy
LAYOUT_lld := -fuse-ld=lld -Wl,-z,lazy
LAYOUT_ibt := -fcf-protection -Wl,-z,ibtplt,-z,lazy
# lld warns that the C runtime's objects are not marked for IBT.
LAYOUT_lld-ibt := -fuse-ld=lld -fcf-protection -Wl,-z,force-ibt,-z,lazy 2>/dev/null
LAYOUT_no-pie := -fno-pie -no-pie -Wl,-z,noseparate-code
LAYOUT_static := -static
LAYOUT_static-pie := -static-pie
LAYOUT_debug-frame := -g -gz -fno-asynchronous-unwind-tables
LAYOUTS := ld lld ibt lld-ibt no-pie static static-pie debug-frame

LIBRARY_plain :=
LIBRARY_other := -DVARIANT=2
LIBRARY_mpi := -DHOLDS_MPI
LIBRARY_based := -Wl,-Ttext-segment=0x7000000
LIBRARY_lld := -fuse-ld=lld
LIBRARY_dwarf4 := -gdwarf-4
LIBRARY_compressed := -gz
LIBRARY_no-id := -Wl,--build-id=none
LIBRARY_other-no-id := -Wl,--build-id=none -DVARIANT=2
LIBRARIES := plain other mpi based lld dwarf4 compressed no-id other-no-id

.PHONY: binaries
binaries: $(LAYOUTS:%=$(BINARIES)/frames-%) $(LIBRARIES:%=$(BINARIES)/lib%.so) \
	$(addprefix $(BINARIES)/lib,plain.stripped no-id.stripped other.debug other-no-id.debug \
		plain.mini plain.dwz)

unit-tests: binaries

$(BINARIES):
	mkdir -p $@

$(BINARIES)/frames-%: tests/binaries/frames.c | $(BINARIES)
	$(BINARY_CC) -pthread $(LAYOUT_$*) -o $@ $<

$(BINARIES)/lib%.so: tests/binaries/library.c tests/binaries/library.h | $(BINARIES)
	$(BINARY_CC) -g -shared -fPIC -fno-toplevel-reorder $(LIBRARY_$*) -o $@ $<

$(BINARIES)/%.debug: $(BINARIES)/%.so
	objcopy --only-keep-debug $< $@

$(BINARIES)/%.stripped: $(BINARIES)/%.so $(BINARIES)/%.debug
	objcopy --strip-all --add-gnu-debuglink=$(word 2,$^) $< $@

# As Fedora and RHEL make it.
$(BINARIES)/%.mini: $(BINARIES)/%.so $(BINARIES)/%.debug
	objcopy --strip-all --keep-symbol=unexported $(word 2,$^) $@.symbols
	xz -f $@.symbols
	objcopy --strip-all --add-section .gnu_debugdata=$@.symbols.xz $< $@

# What it has in common with a copy of itself moves to shared.debug.
$(BINARIES)/%.dwz: $(BINARIES)/%.so
	cp $< $@ && cp $< $@.copy
	dwz -m $(@D)/shared.debug -M /usr/lib/debug/.dwz/shared.debug $@ $@.copy
