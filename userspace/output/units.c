#include "output/units.h"

#include <glib.h>
#include <inttypes.h>
#include <stdio.h>

struct figure format_count(uint64_t count)
{
	struct figure figure = { 0 };
	char digits[24], *out = figure.text;
	int length = snprintf(digits, sizeof(digits), "%" PRIu64, count);

	for (int i = 0; i < length; i++) {
		if (i && (length - i) % 3 == 0)
			*out++ = ',';
		*out++ = digits[i];
	}
	return figure;
}

/* Three significant digits. The first unit is not divided, and the last takes whatever is left. */
static struct figure format_scaled(double value, double step, const char *const *units)
{
	struct figure figure;
	int unit = 0;

	for (; value >= step - 0.5 && units[unit + 1]; unit++)
		value /= step;

	int decimals = unit == 0 || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;

	snprintf(figure.text, sizeof(figure.text), "%.*f %s", decimals, value, units[unit]);
	return figure;
}

struct figure format_time(double ns)
{
	static const char *const units[] = { "ns", "µs", "ms", "s", NULL };

	return ns > 0 ? format_scaled(ns, 1000, units) : (struct figure){ "0 s" };
}

struct figure format_bytes(double bytes)
{
	static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB", "PiB", NULL };

	return format_scaled(bytes, 1024, units);
}

struct figure format_power(double milliwatts)
{
	static const char *const units[] = { "mW", "W", NULL };

	return milliwatts > 0 ? format_scaled(milliwatts, 1000, units) : (struct figure){ "0 W" };
}

struct figure format_whole(double value, const char *unit)
{
	struct figure figure;

	snprintf(figure.text, sizeof(figure.text), "%.0f%s", value, unit);
	return figure;
}

struct figure format_share(double share)
{
	struct figure figure;

	if (share <= 0)
		return (struct figure){ "0%" };
	if (share >= 1)
		return (struct figure){ "100%" };
	if (share < 0.0005)
		return (struct figure){ "<0.1%" };
	snprintf(figure.text, sizeof(figure.text), "%.1f%%", MIN(100 * share, 99.9));
	return figure;
}

struct figure format_counted(uint64_t count, const char *singular, const char *plural)
{
	struct figure figure = format_count(count);

	g_strlcat(figure.text, " ", sizeof(figure.text));
	g_strlcat(figure.text, count == 1 ? singular : plural, sizeof(figure.text));
	return figure;
}
