# Programs whose allocations are known.

MEMORY_WORKLOADS := $(addprefix $(WORKLOADS)/memory-, \
	ledger steps steps-static steps-own steps-asan operators operators.so)

workloads: $(MEMORY_WORKLOADS)

# The compiler must not drop a block that is never used.
MEMORY_FLAGS := -g -fno-builtin

$(WORKLOADS)/memory-%.o: tests/workloads/memory/%.f90 | $(WORKLOADS)
	gfortran $(WORKLOAD_FLAGS) -g -fno-inline -J $(@D) -c -o $@ $<

$(WORKLOADS)/memory-ledger: tests/workloads/memory/ledger.c $(WORKLOADS)/memory-arrays.o tests/workloads/spin.h
	$(WORKLOAD_CC) $(MEMORY_FLAGS) -o $@ $(filter-out %.h,$^) -lgfortran

$(filter $(WORKLOADS)/memory-steps%,$(MEMORY_WORKLOADS)): tests/workloads/memory/steps.c \
		tests/workloads/spin.h | $(WORKLOADS)
	$(WORKLOAD_CC) $(MEMORY_FLAGS) $(EXTRA_FLAGS) -o $@ $(filter %.c,$^)

$(WORKLOADS)/memory-steps: EXTRA_FLAGS := -no-pie -fno-pie
$(WORKLOADS)/memory-steps-static: EXTRA_FLAGS := -static
$(WORKLOADS)/memory-steps-asan: EXTRA_FLAGS := -fsanitize=address
$(WORKLOADS)/memory-steps-own: tests/workloads/memory/own_malloc.c

$(WORKLOADS)/memory-operators $(WORKLOADS)/memory-operators.so: tests/workloads/memory/operators.cpp \
		tests/workloads/spin.h | $(WORKLOADS)
	g++ $(WORKLOAD_FLAGS) $(MEMORY_FLAGS) $(if $(filter %.so,$@),-shared -fPIC) -Itests/workloads -o $@ $<
