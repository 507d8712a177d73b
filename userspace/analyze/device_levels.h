/* device_levels.h - the mean and the peak of each figure that was read from a device. */
#pragma once

#include "analyze/table.h"

/* Empty if no reading has the figure. */
struct level {
	struct cell mean, peak;
};

/* In the units of CELL_PERCENT, CELL_BYTES, CELL_MEGAHERTZ and CELL_WATTS. */
struct device_levels {
	struct level load, memory, clock, power;
};

/* In a mean, a reading counts for the time since the one before. */
struct device_levels device_levels_of(const struct device *device);

/* In hundredths of a percent, or negative. */
static inline int64_t load_of(const struct device_reading_row *reading)
{
	return reading->load_pct < 0 ? STORE_NONE : MIN(reading->load_pct, 100) * 100;
}
