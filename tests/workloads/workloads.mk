# Programs whose right profile is known, built as HPC codes are: optimised, with no frame pointers.
# A folder here may add to the target `workloads` in a .mk file of its own.

WORKLOADS := $(BUILD)/tests/workloads
# Tail calls and merged functions would make the true stacks differ from the source.
WORKLOAD_FLAGS := -O2 -fomit-frame-pointer -fno-optimize-sibling-calls -fno-ipa-icf \
	-Wall -Wextra -Werror
WORKLOAD_CC := gcc -std=gnu11 -D_GNU_SOURCE -pthread -Itests/workloads $(WORKLOAD_FLAGS)

.PHONY: workloads
workloads: $(addprefix $(WORKLOADS)/,spinner)

$(WORKLOADS):
	mkdir -p $@

$(WORKLOADS)/%: tests/workloads/%.c tests/workloads/spin.h | $(WORKLOADS)
	$(WORKLOAD_CC) $(EXTRA_FLAGS) -o $@ $< $(EXTRA_LIBS)

include $(wildcard tests/workloads/*/*.mk)
