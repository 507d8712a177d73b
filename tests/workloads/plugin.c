/* plugin.c - a library, built twice: the same size and offsets, but other names and frame sizes. */
#include "spin.h"

#ifndef SPINNER
#define SPINNER plugin_a_work
#define CALLER plugin_a_caller
#define FRAME_BYTES 200
#endif

void plugin_run(double seconds);

FRAME void SPINNER(double seconds)
{
	USE_STACK(FRAME_BYTES);
	spin(seconds);
}

FRAME void CALLER(double seconds)
{
	USE_STACK(2 * FRAME_BYTES);
	SPINNER(seconds);
}

void plugin_run(double seconds)
{
	CALLER(seconds);
}
