/* results.h - what record leaves in its directory, so that nobody needs a second command. */
#pragma once

#include <stdio.h>

#include "base/error.h"

/*
 * Prints the summary of one run in directory, then writes its flame graphs and kernel tables. The
 * summary is there even if the files could not be written.
 */
int results_write(const char *directory, const char *run, FILE *summary, struct error *err);
