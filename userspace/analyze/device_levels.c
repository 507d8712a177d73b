#include "analyze/device_levels.h"

#include <math.h>

struct tally {
	double sum, time_ns;
	uint64_t peak;
};

static void tally_add(struct tally *tally, int64_t value, double time_ns)
{
	if (value < 0)
		return;
	tally->sum += value * time_ns;
	tally->time_ns += time_ns;
	tally->peak = MAX(tally->peak, (uint64_t)value);
}

static struct level level_of(const struct tally *tally)
{
	if (!tally->time_ns)
		return (struct level){ 0 };
	return (struct level){ number_cell(round(tally->sum / tally->time_ns)),
			       number_cell(tally->peak) };
}

struct device_levels device_levels_of(const struct device *device)
{
	struct tally load = { 0 }, memory = { 0 }, clock = { 0 }, power = { 0 };
	int64_t before_ns = device->node->start_ns;

	for (size_t i = 0; i < device->reading_count; i++) {
		const struct device_reading_row *reading = &device->readings[i];
		double time_ns = MAX(time_between(before_ns, reading->time_ns), 1);

		tally_add(&load, load_of(reading), time_ns);
		tally_add(&memory, reading->memory_bytes, time_ns);
		tally_add(&clock, reading->clock_mhz, time_ns);
		tally_add(&power, reading->power_mw, time_ns);
		before_ns = MAX(before_ns, reading->time_ns);
	}
	return (struct device_levels){ level_of(&load), level_of(&memory), level_of(&clock),
				       level_of(&power) };
}
