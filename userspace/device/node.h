/* node.h - the node's processors and memory. */
#pragma once

#include "device/attributes.h"

/* A number may be NOT_MEASURED. */
struct node_hardware {
	char cpu[128]; /* the model's name, or empty */
	int64_t cores, cpus, memory_bytes;
};

struct node_hardware node_hardware_read(void);
