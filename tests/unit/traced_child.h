/* traced_child.h - run a program under ptrace, and walk its stack with our tables and stepper. */
#pragma once

#include <sys/user.h>

#include "binary/worker.h"
#include "stack.h"

struct traced_child {
	pid_t pid;
	int memory_fd;
	struct user_regs_struct registers; /* at the last stop */
	GArray *mappings;
	GHashTable *tables; /* by path */
};

struct walk {
	enum stack_end end;
	size_t count;
	uint64_t pcs[STACK_MAX_FRAMES]; /* the leaf's, then return addresses */
	uint32_t kinds_used;		/* a bit for each enum unwind_kind */
	const char *last_path;		/* where the last frame is */
	uint64_t last_offset;
};

/* Stopped at its first instruction. The test is skipped where ptrace is refused. */
struct traced_child traced_child_start(const char *path, const char *argument);
void traced_child_end(struct traced_child *child);

/* Waits for the next stop and returns its signal, or 0 once the child has exited with status 0. */
int traced_child_wait(struct traced_child *child);
uint64_t traced_child_word(const struct traced_child *child, uint64_t address);
void traced_child_walk(struct traced_child *child, struct walk *walk);

/* UNWIND_NO_DATA outside the table. */
struct unwind_rule rule_in_table(const struct unwind_table *table, uint32_t offset);
