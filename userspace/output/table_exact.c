/* table_exact.c - the numbers of the formats that programs read. */
#include <inttypes.h>

#include "base/clock.h"
#include "output/table_formats.h"

struct figure format_exact(enum cell_type type, uint64_t number)
{
	struct figure figure;
	size_t size = sizeof(figure.text);

	if (type == CELL_SECONDS) {
		uint64_t us = number / NS_PER_US + (number % NS_PER_US >= NS_PER_US / 2);

		snprintf(figure.text, size, "%" PRIu64 ".%06" PRIu64, us / 1000000, us % 1000000);
	} else if (type == CELL_PERCENT) {
		snprintf(figure.text, size, "%" PRIu64 ".%02" PRIu64, number / 100, number % 100);
	} else if (type == CELL_WATTS) {
		snprintf(figure.text, size, "%" PRIu64 ".%03" PRIu64, number / 1000, number % 1000);
	} else {
		snprintf(figure.text, size, "%" PRIu64, number);
	}
	return figure;
}
