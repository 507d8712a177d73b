# `make bench` measures rankflame beside perf; docs/performance.md has the methods.
# BENCH="flood launch" runs only some parts. `tools/setup bench` installs what they need.

BENCH_PROGRAMS := $(BUILD)/bench/flood $(BUILD)/bench/stolen $(BUILD)/bench/memory_loop \
	$(BUILD)/bench/busy_hour $(BUILD)/bench/many_ranks

$(BUILD)/bench/flood: $(addprefix $(BUILD)/obj/tools/bench/,flood.o flood_events.o) $(CORE)
$(BUILD)/bench/busy_hour: $(BUILD)/obj/tools/bench/busy_hour.o $(CORE)
$(BUILD)/bench/many_ranks: $(BUILD)/obj/tools/bench/many_ranks.o $(CORE)
$(BUILD)/bench/flood $(BUILD)/bench/busy_hour $(BUILD)/bench/many_ranks:
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

$(BUILD)/bench/%: $(BUILD)/obj/tools/bench/%.o
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^

# MPI launchers listen on every address, so they get a network of their own.
bench: all $(BENCH_PROGRAMS) $(BUILD)/tests/workloads/gpu_jobs hip-workloads
	@$(if $(filter 0,$(shell id -u)),,sudo )unshare --net sh -c 'ip link set lo up && exec "$$@"' \
		sh $(PYTHON) -B tools/bench/bench.py --build $(BUILD) --bpftool $(BPFTOOL) $(BENCH)

check check-full: $(BENCH_PROGRAMS)
