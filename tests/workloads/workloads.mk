# Programs whose right profile is known, built as HPC codes are: optimised, with no frame pointers.
# A folder here may add to the target `workloads` in a .mk file of its own.

WORKLOADS := $(BUILD)/tests/workloads
# Tail calls and merged functions would make the true stacks differ from the source.
WORKLOAD_FLAGS := -O2 -fomit-frame-pointer -fno-optimize-sibling-calls -fno-ipa-icf \
	-Wall -Wextra -Werror
WORKLOAD_CC := gcc -std=gnu11 -D_GNU_SOURCE -pthread -Itests/workloads $(WORKLOAD_FLAGS)

# NAME-VARIANT is NAME.c, built with other flags.
WORKLOAD_VARIANTS := spinner-first spinner-second recursion-large plugin-a.so plugin-b.so \
	$(addprefix guarded_stack-,address thread) \
	$(addprefix neighbours-,lld no-pie static static-pie library.so)
WORKLOAD_NAMES := $(WORKLOAD_VARIANTS) neighbours-host staircase-openmpi staircase-mpich \
	$(filter-out guarded_stack plugin staircase,$(basename $(notdir \
		$(wildcard $(addprefix tests/workloads/*.,c cpp f90)))))

.PHONY: workloads
workloads: $(addprefix $(WORKLOADS)/,$(WORKLOAD_NAMES))

$(WORKLOADS):
	mkdir -p $@

$(WORKLOADS)/%: tests/workloads/%.c tests/workloads/spin.h | $(WORKLOADS)
	$(WORKLOAD_CC) $(EXTRA_FLAGS) -o $@ $< $(EXTRA_LIBS)

$(WORKLOADS)/%: tests/workloads/%.cpp tests/workloads/spin.h | $(WORKLOADS)
	g++ -pthread $(WORKLOAD_FLAGS) $(EXTRA_FLAGS) -o $@ $<

$(WORKLOADS)/fortran_module: tests/workloads/fortran_module.f90 tests/workloads/spin.inc | $(WORKLOADS)
	gfortran $(WORKLOAD_FLAGS) -fno-inline -J $(@D) -fopenmp -o $@ $<

# Each has a folder for its compiled module, so that both can be built at once.
$(WORKLOADS)/staircase-%: tests/workloads/staircase.f90 tests/workloads/spin.inc | $(WORKLOADS)
	mkdir -p $@.modules
	mpifort.$* $(WORKLOAD_FLAGS) -fno-inline -J $@.modules -o $@ $<

define workload_variant
$(WORKLOADS)/$(1): tests/workloads/$(firstword $(subst -, ,$(1))).c tests/workloads/spin.h | $(WORKLOADS)
	$$(WORKLOAD_CC) $$(EXTRA_FLAGS) -o $$@ $$<
endef
$(foreach name,$(WORKLOAD_VARIANTS),$(eval $(call workload_variant,$(name))))

# Its main() is the library's.
$(WORKLOADS)/neighbours-host: $(WORKLOADS)/neighbours-library.so
	$(WORKLOAD_CC) -o $@ -L$(@D) -l:$(<F) -Wl,-rpath,'$$ORIGIN'

$(WORKLOADS)/spinner-first: EXTRA_FLAGS := -no-pie -fno-pie -DSPINNER=first_work
$(WORKLOADS)/spinner-second: EXTRA_FLAGS := -no-pie -fno-pie -DSPINNER=second_work
$(WORKLOADS)/recursion-large: EXTRA_FLAGS := -DFRAME_BYTES=0x100000
$(WORKLOADS)/plugin-a.so: EXTRA_FLAGS := -shared -fPIC
$(WORKLOADS)/plugin-b.so: EXTRA_FLAGS := -shared -fPIC \
	-DSPINNER=plugin_b_work -DCALLER=plugin_b_caller -DFRAME_BYTES=1000
$(WORKLOADS)/neighbours-lld: EXTRA_FLAGS := -fuse-ld=lld
$(WORKLOADS)/neighbours-no-pie: EXTRA_FLAGS := -no-pie -fno-pie
$(WORKLOADS)/neighbours-static: EXTRA_FLAGS := -static
$(WORKLOADS)/neighbours-static-pie: EXTRA_FLAGS := -static-pie
$(WORKLOADS)/neighbours-library.so: EXTRA_FLAGS := -shared -fPIC -Wl,-Ttext-segment=0x12340000
$(WORKLOADS)/guarded_stack-address: EXTRA_FLAGS := -fsanitize=address
$(WORKLOADS)/guarded_stack-thread: EXTRA_FLAGS := -fsanitize=thread -static-libtsan
$(WORKLOADS)/parallel_regions: EXTRA_FLAGS := -fopenmp
$(WORKLOADS)/source_lines: EXTRA_FLAGS := -g
$(WORKLOADS)/confined $(WORKLOADS)/refuse_call: EXTRA_LIBS := -lseccomp
$(WORKLOADS)/stalling_fs: EXTRA_LIBS = $(shell $(PKG_CONFIG) --cflags --libs fuse3)
$(WORKLOADS)/forking $(WORKLOADS)/failing: EXTRA_LIBS = $(shell $(PKG_CONFIG) --cflags --libs ompi-c)

include $(wildcard tests/workloads/*/*.mk)
