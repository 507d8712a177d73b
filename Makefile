# Builds build/rankflame, which runs in place. Installs nothing: tools/setup does that.

VERSION := 0.1.0
BUILD ?= build
PREFIX ?= /usr/local
CLANG ?= clang
# Ubuntu's bpftool is a wrapper that wants the tools of the running kernel; any kernel's will do.
BPFTOOL ?= $(or $(lastword $(wildcard /usr/lib/linux-tools/*/bpftool)), \
	$(shell command -v bpftool),/usr/sbin/bpftool)
PKG_CONFIG ?= pkg-config

CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Werror -Wshadow -Wstrict-prototypes -Wmissing-prototypes
PACKAGES := glib-2.0 libbpf libelf libdw sqlite3 libzstd zlib liblzma json-c libdrm libdrm_amdgpu \
	libprotobuf-c
# These are opened at run time, and only their headers are needed.
LATE_PACKAGES := libmicrohttpd libcurl
PACKAGE_CFLAGS := $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(PACKAGES) $(LATE_PACKAGES) 2>/dev/null))
C_FLAGS := -std=gnu11 -D_GNU_SOURCE -DRANKFLAME_VERSION='"$(VERSION)"' $(WARNINGS) \
	-Iinclude -Iuserspace -isystem $(BUILD)/generated $(PACKAGE_CFLAGS) $(CPPFLAGS)
BPF_FLAGS := -target bpf -std=gnu11 -O2 -g -Wall -Wextra -Werror -Iinclude \
	-idirafter /usr/include/$(shell $(CC) -print-multiarch)

# Binutils have no stable ABI, so they are linked statically. libsframe came with 2.40.
SFRAME := $(filter /%,$(shell $(CC) -print-file-name=libsframe.a))
LIBS := -l:libopcodes.a -l:libbfd.a $(SFRAME) -l:libiberty.a -Wl,--as-needed \
	$(shell $(PKG_CONFIG) --libs $(PACKAGES) 2>/dev/null) -pthread -ldl -lm

AGENT_SOURCES := $(wildcard userspace/agent/*.c)
HEAP_SOURCES := $(wildcard userspace/heap/*.c) $(addprefix userspace/agent/,blocks.c channel.c lock.c walk.c)
TIMER_SOURCES := $(wildcard userspace/timer/*.c) $(addprefix userspace/agent/,channel.c walk.c)
CORE_SOURCES := $(filter-out $(AGENT_SOURCES) $(HEAP_SOURCES) $(TIMER_SOURCES) userspace/cli/main.c \
	userspace/ze_entry/%,$(wildcard userspace/*/*.c))
BPF_SOURCES := $(wildcard bpf/*.bpf.c)
SKELETONS := $(BPF_SOURCES:bpf/%.bpf.c=$(BUILD)/generated/%.skel.h)
# Scripts and styles that outputs carry, as the bytes of a C initialiser.
ASSETS := $(patsubst userspace/output/viewer/%,$(BUILD)/generated/%.inc, \
	$(wildcard userspace/output/viewer/*.js userspace/output/viewer/*.css))
PROTOCOLS := $(patsubst userspace/output/%.proto,$(BUILD)/generated/%.pb-c,$(wildcard userspace/output/*.proto))
GENERATED := $(SKELETONS) $(ASSETS) $(PROTOCOLS:=.h)

PROGRAM := $(BUILD)/rankflame
AGENT := $(BUILD)/librankflame-agent.so
HEAP_AGENT := $(BUILD)/librankflame-heap.so
TIMER_AGENT := $(BUILD)/librankflame-timer.so
ZE_ENTRY := $(BUILD)/ze-entry/libze_validation_layer.so.1
CORE := $(BUILD)/core.a

.PHONY: all clean install demo check check-full bench prerequisites
.DELETE_ON_ERROR:
.SECONDARY:

all: $(PROGRAM) $(AGENT) $(HEAP_AGENT) $(TIMER_AGENT) $(ZE_ENTRY)

prerequisites:
	@$(PKG_CONFIG) --exists $(PACKAGES) $(LATE_PACKAGES) && command -v $(CLANG) $(BPFTOOL) protoc-c >/dev/null || \
	{ echo "The build needs clang, bpftool, protoc-c, $(PACKAGES) $(LATE_PACKAGES): run tools/setup." >&2; exit 1; }

$(PROGRAM): $(BUILD)/obj/userspace/cli/main.o $(CORE)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

$(CORE): $(CORE_SOURCES:%.c=$(BUILD)/obj/%.o) $(PROTOCOLS:=.o)
	rm -f $@ && $(AR) rcs $@ $^

# The agents live in other people's processes: libc alone, and never unloaded.
$(AGENT): $(AGENT_SOURCES:%.c=$(BUILD)/pic/%.o) $(BUILD)/pic/userspace/binary/amd_kernel.o
$(HEAP_AGENT): $(HEAP_SOURCES:%.c=$(BUILD)/pic/preloaded/%.o)
$(ZE_ENTRY): $(BUILD)/pic/userspace/ze_entry/entry.o
$(ZE_ENTRY): override LDFLAGS += -Wl,-soname,$(@F)
$(AGENT) $(HEAP_AGENT) $(ZE_ENTRY):
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-z,nodelete,-z,now,-z,defs -o $@ $^ -pthread -ldl

# The timer is loaded unasked, even in a container with an older C library, where a version of a
# symbol that is missing would stop the program. Linked against empty libraries, it asks for none.
$(TIMER_AGENT): $(TIMER_SOURCES:%.c=$(BUILD)/pic/timer/%.o) \
		$(addprefix $(BUILD)/pic/empty/,libpthread.so.0 libdl.so.2 libc.so.6)
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -nodefaultlibs -Wl,-z,nodelete,-z,now,--no-as-needed -o $@ $^

$(BUILD)/pic/empty/%:
	@mkdir -p $(@D)
	$(CC) -shared -nostdlib -Wl,-soname,$* -o $@ -x c /dev/null

$(BUILD)/obj/%.o: %.c | $(GENERATED) prerequisites
	@mkdir -p $(@D)
	$(CC) $(C_FLAGS) $(CFLAGS) -MD -MP -c -o $@ $<

$(BUILD)/pic/%.o: %.c | prerequisites
	@mkdir -p $(@D)
	$(CC) $(C_FLAGS) $(CFLAGS) -fPIC -fvisibility=hidden -MD -MP -c -o $@ $<

# Any other kind of thread-local variable may call malloc().
$(BUILD)/pic/preloaded/%.o: %.c | prerequisites
	@mkdir -p $(@D)
	$(CC) $(C_FLAGS) $(CFLAGS) -fPIC -fvisibility=hidden -ftls-model=initial-exec -fno-builtin-malloc \
		-MD -MP -c -o $@ $<

# Its calls must keep the names that userspace/timer/own_libc.c defines.
$(BUILD)/pic/timer/%.o: %.c | prerequisites
	@mkdir -p $(@D)
	$(CC) $(C_FLAGS) $(CFLAGS) -fPIC -fvisibility=hidden -ftls-model=initial-exec -fno-lto \
		-Wp,-U_FORTIFY_SOURCE,-U_FILE_OFFSET_BITS,-U_TIME_BITS -MD -MP -c -o $@ $<

$(BUILD)/bpf/%.bpf.o: bpf/%.bpf.c | prerequisites
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -MD -MP -c -o $@ $<

# Linking through bpftool drops the DWARF, which the kernel has no use for.
$(BUILD)/generated/%.skel.h: $(BUILD)/bpf/%.bpf.o
	@mkdir -p $(@D)
	$(BPFTOOL) gen object $(<:.o=.linked.o) $<
	$(BPFTOOL) gen skeleton $(<:.o=.linked.o) name $*_bpf > $@

$(BUILD)/generated/%.pb-c.c $(BUILD)/generated/%.pb-c.h: userspace/output/%.proto | prerequisites
	@mkdir -p $(@D)
	protoc-c --proto_path=$(<D) --c_out=$(@D) $<

$(BUILD)/generated/%.pb-c.o: $(BUILD)/generated/%.pb-c.c
	$(CC) $(PACKAGE_CFLAGS) $(CFLAGS) -c -o $@ $<

$(BUILD)/generated/%.inc: userspace/output/viewer/%
	@mkdir -p $(@D)
	od -An -v -tx1 $< | sed 's/ \(..\)/0x\1,/g' > $@

clean:
	rm -rf $(BUILD)

include $(wildcard tests/*.mk tests/*/*.mk tools/*.mk tools/*/*.mk)
-include $(shell find $(BUILD)/obj $(BUILD)/pic $(BUILD)/bpf $(BUILD)/sanitized -name '*.d' 2>/dev/null)
