/* duration.h - lengths of time as users write them: 30, 30s, 500ms, 1.5m, 1h30m, 2 days. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A bare number is seconds. False unless it is from a millisecond to ten years. */
bool duration_parse(const char *text, uint64_t *duration_ns);
