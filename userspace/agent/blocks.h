/* blocks.h - report blocks of memory. The caller holds the lock, and the channel is open. */
#pragma once

#include "agent/walk.h"

/*
 * stack_top is from walk_stack_top(), which may allocate. False, and counted, if there was no room;
 * its release is then not to be reported.
 */
bool block_report(enum agent_block_kind kind, uint64_t name, uint64_t bytes,
		  const struct caller *caller, uint64_t stack_top);
void block_report_release(enum agent_block_kind kind, uint64_t name);
