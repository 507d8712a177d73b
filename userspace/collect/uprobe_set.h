/* uprobe_set.h - places in one file that are probed together. */
#pragma once

#include <stdint.h>

#define UPROBE_PATH_SIZE 32

struct uprobe_set {
	uint32_t id;		     /* never reused */
	char path[UPROBE_PATH_SIZE]; /* leads to the very file, whatever has become of its name */
	uint32_t count;
	uint64_t *offsets; /* no two alike */
	uint64_t *cookies;
};
