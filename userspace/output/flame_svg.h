/* flame_svg.h - a flame graph as one SVG file, with zoom, search and tooltips. */
#pragma once

#include <stdio.h>

#include "analyze/call_tree.h"

/* What every such file has near its start. */
#define FLAME_SVG_SIGNATURE "data-generator=\"rankflame\""

/* Both texts are printable already. The caller checks the stream for errors. */
void flame_svg_write(const struct call_tree *tree, const char *title, const char *subtitle,
		     FILE *out);
