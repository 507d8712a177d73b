/* SPDX-License-Identifier: GPL-2.0-or-later */
/* resident_size.h - what the kernel counts of a process's memory, and the limit on it. */
#pragma once

#include "targets.h"

#define PAGE_BYTES 4096
#define CGROUP_DEPTH_MAX 16

enum {
	RSS_FILE,
	RSS_ANONYMOUS,
	RSS_SWAP,
	RSS_SHARED,
	RSS_COUNTERS
};

struct percpu_counter {
	__s64 count;
} RELOCATED;

/* Linux 6.2 made the counters per CPU. Before, they are an array of longs. */
struct mm_struct___counted {
	struct percpu_counter rss_stat[RSS_COUNTERS];
} RELOCATED;

struct mm_rss_stat {
	char unused;
};

struct mm_struct___summed {
	struct mm_rss_stat rss_stat;
} RELOCATED;

struct mm_struct___sized {
	unsigned long hiwater_rss, brk;
} RELOCATED;

struct page_counter {
	unsigned long max, watermark;
	struct page_counter *parent;
} RELOCATED;

struct mem_cgroup {
	struct page_counter memory;
} RELOCATED;

struct cgroup_subsys_state;

struct css_set {
	struct cgroup_subsys_state *subsys[1];
} RELOCATED;

struct task_struct___grouped {
	struct css_set *cgroups;
} RELOCATED;

enum cgroup_subsys_id {
	memory_cgrp_id
};

static __always_inline __u64 resident_pages(struct mm_struct *mm)
{
	struct mm_struct___counted *counted = (void *)mm;
	__s64 counts[RSS_COUNTERS] = { 0 };

	if (bpf_core_field_exists(counted->rss_stat)) {
		counts[RSS_FILE] = BPF_CORE_READ(counted, rss_stat[RSS_FILE].count);
		counts[RSS_ANONYMOUS] = BPF_CORE_READ(counted, rss_stat[RSS_ANONYMOUS].count);
		counts[RSS_SHARED] = BPF_CORE_READ(counted, rss_stat[RSS_SHARED].count);
	} else {
		bpf_probe_read_kernel(counts, sizeof(counts),
				      &((struct mm_struct___summed *)mm)->rss_stat);
	}

	__s64 sum = counts[RSS_FILE] + counts[RSS_ANONYMOUS] + counts[RSS_SHARED];

	return sum > 0 ? sum : 0;
}

/* The lowest limit of the task's cgroups that was ever about reached, in bytes, or 0. */
static __always_inline __u64 limit_reached(struct task_struct *task)
{
	struct mem_cgroup *group = NULL;
	__u64 lowest = 0;

	if (!bpf_core_enum_value_exists(enum cgroup_subsys_id, memory_cgrp_id))
		return 0;

	struct css_set *set = BPF_CORE_READ((struct task_struct___grouped *)task, cgroups);
	__u64 index = bpf_core_enum_value(enum cgroup_subsys_id, memory_cgrp_id);

	/* A mem_cgroup begins with its state. */
	bpf_probe_read_kernel(&group, sizeof(void *), (void **)&set->subsys[0] + index);

	struct page_counter *counter = group ? &group->memory : NULL;

	for (int i = 0; i < CGROUP_DEPTH_MAX && counter; i++) {
		__u64 limit = BPF_CORE_READ(counter, max);

		if (BPF_CORE_READ(counter, watermark) >= limit - limit / 8 &&
		    (!lowest || limit < lowest))
			lowest = limit;
		counter = BPF_CORE_READ(counter, parent);
	}
	return lowest * PAGE_BYTES;
}
