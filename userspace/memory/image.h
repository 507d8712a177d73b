/* image.h - what one process holds from one exec to the next, and which site holds each part. */
#pragma once

#include <stddef.h>

#include "memory/ledger.h"
#include "memory_events.h"

struct memory_change {
	uint64_t time_ns;
	uint64_t address, size;
	enum memory_action action;
	enum memory_kind kind; /* of MEMORY_ALLOCATE and MEMORY_FREE */
	uint32_t thread, stack;
	bool is_of_allocator; /* a mapping whose blocks are counted as heap, and so it is not */
};

struct memory_image;

/* With is_old, it has mappings that were never seen. */
struct memory_image *memory_image_new(struct ledger *ledger, uint32_t process, bool is_old);

/* What is left stays live in the store at an exit, and is given back at an exec. */
void memory_image_end(struct memory_image *image, uint64_t time_ns, bool is_exit);

void memory_image_change(struct memory_image *image, const struct memory_change *change);

/* How many ranges and blocks it keeps. */
size_t memory_image_size(const struct memory_image *image);
