/* SPDX-License-Identifier: GPL-2.0-or-later */
/* stand_in_calls.h - what a program may ask of /dev/<module>0 and /dev/<module>1. */
#pragma once

#include <linux/ioctl.h>
#include <linux/types.h>

#define STAND_IN_RINGS 2

enum stand_in_flag {
	JOB_OF_AMDGPU = 1 << 0, /* fires the events that this driver adds to the scheduler's */
	JOB_OF_XE = 1 << 1,
	JOB_DRIVERS_OWN = 1 << 2,
	JOB_BINDS_MEMORY = 1 << 3,
	JOB_LONG_RUNNING = 1 << 4,
	JOB_FAILS = 1 << 5,
	JOB_HANGS = 1 << 6, /* and so stops its ring, until the module is unloaded */
};

struct stand_in_job {
	__u32 ring, flags;
	__u64 duration_ns;
};

/* The times that a file's jobs really took, without the driver's own. */
struct stand_in_truth {
	struct {
		__u64 jobs, run_ns, queued_ns;
	} rings[STAND_IN_RINGS];
};

/* 'd' is DRM's type. */
#define STAND_IN_SUBMIT _IOW('d', 0x40, struct stand_in_job)
/* Waits for the file's jobs as a program that polls memory does: no fence is armed. */
#define STAND_IN_WAIT _IOR('d', 0x41, struct stand_in_truth)
