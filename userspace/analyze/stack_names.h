/* stack_names.h - turn one store's stacks of locations into the profile's paths of named frames. */
#pragma once

#include "analyze/node_rows.h"
#include "analyze/profile.h"
#include "store/causes.h"

struct named_stack {
	const struct path *path;
	const struct leaf *leaf;
	struct cut *cut; /* NULL if the stack is complete */
};

struct stack_names;

struct stack_names *stack_names_new(struct profile *profile, const struct node_rows *rows);
void stack_names_free(struct stack_names *names);

/* Any id gives a stack with at least one frame. Only what is asked for enters the profile. */
struct named_stack stack_names_get(struct stack_names *names, int64_t id);

struct placed_frame {
	const struct frame *frame;
	const char *file;    /* may be NULL */
	int64_t line;	     /* 0 if not known */
	int64_t file_offset; /* negative if not known */
};

/* Sets frames to the stack's, innermost first, with those that are inlined. */
void stack_names_list(struct stack_names *names, int64_t id, GArray *frames);
