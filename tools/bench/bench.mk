# `make bench` measures rankflame beside perf; docs/performance.md has the methods.
# BENCH="flood launch" runs only some parts. `tools/setup bench` installs what they need.

BENCH_PROGRAMS := $(BUILD)/bench/flood $(BUILD)/bench/stolen

$(BUILD)/bench/flood: $(addprefix $(BUILD)/obj/tools/bench/,flood.o flood_events.o) $(CORE)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

$(BUILD)/bench/stolen: $(BUILD)/obj/tools/bench/stolen.o
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^

bench: all $(BENCH_PROGRAMS)
	@$(if $(filter 0,$(shell id -u)),,sudo )$(PYTHON) -B tools/bench/bench.py $(BUILD) $(BENCH)

check check-full: $(BENCH_PROGRAMS)
