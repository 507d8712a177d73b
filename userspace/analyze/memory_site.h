/* memory_site.h - the first frame of a stack that is outside the allocator. */
#pragma once

#include "analyze/stack_names.h"

struct memory_site memory_site_of(struct profile *profile, struct stack_names *names,
				  int64_t stack);
