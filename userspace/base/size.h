/* size.h - read a number of bytes as people write it: 4096, 64k, 1.5 GiB. All units are binary. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* False unless it is a whole number of bytes below 2^62. */
bool size_parse(const char *text, uint64_t *bytes);
