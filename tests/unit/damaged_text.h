/* damaged_text.h - input for the property tests of parsers of text. */
#pragma once

#include <glib.h>

/* text with a few bytes changed, dropped or repeated, in a block of just its size. For g_free(). */
char *damaged_text(GRand *random, const char *text);
