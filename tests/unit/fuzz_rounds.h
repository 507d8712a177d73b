/* fuzz_rounds.h - how long a property test runs. `make check-full` raises the scale. */
#pragma once

#include <stdlib.h>

static inline long fuzz_rounds(long quick)
{
	const char *text = getenv("RANKFLAME_FUZZ_SCALE");
	long scale = text ? strtol(text, NULL, 10) : 1;

	return scale > 1 ? quick * scale : quick;
}
