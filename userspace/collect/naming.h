/* naming.h - give sampled instructions their ids at once, and their names and lines soon after. */
#pragma once

#include "collect/binaries.h"

uint32_t binary_location(struct binary *binary, uint64_t file_offset);

/* Each sends what has gathered to a worker, unless that worker is still busy. */
void naming_ask_for_symbols(struct binaries *binaries);
void naming_ask_for_lines(struct binaries *binaries);

/* How many files still wait for symbols or lines. */
unsigned int naming_files_left(const struct binaries *binaries);
