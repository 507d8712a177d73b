/* agent_ranges.h - the ROCTx or NVTX range that each thread is in, as of the timeline's present. */
#pragma once

#include "process/process.h"

struct agent_ranges;

struct agent_ranges *agent_ranges_new(void);
void agent_ranges_free(struct agent_ranges *ranges);

/* range is a stack that holds the ranges alone, or 0. teller is whoever says so. */
void agent_ranges_set(struct agent_ranges *ranges, const void *teller,
		      const struct process *process, uint32_t thread, uint32_t range);
void agent_ranges_forget(struct agent_ranges *ranges, const void *teller);

/* 0 if it is in none. */
uint32_t agent_ranges_find(const struct agent_ranges *ranges, const struct process *process,
			   uint32_t thread);
