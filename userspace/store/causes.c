#include "store/causes.h"

#include <glib.h>
#include <string.h>

#define LOWER_RATE "lower the rate with -F"
#define MEMORY_CHANGES "allocations and frees"
#define JOB_TIMES "times of GPU jobs"

static const struct cause cuts[STACK_END_COUNT] = {
	[STACK_NO_TABLE] = { "slice_budget",
			     "too many stacks met new code at once to copy them all", NULL },
	[STACK_NO_UNWIND_DATA] = { "no_unwind_data", "the code has no unwind data",
				   "build it with -fasynchronous-unwind-tables" },
	[STACK_UNSUPPORTED] = { "unsupported", "the code's frames are of a kind not supported",
				NULL },
	[STACK_UNREADABLE] = { "unreadable_stack", "a page of the stack was not in memory", NULL },
	[STACK_BAD_FRAME] = { "bad_frame", "the unwind data led to no caller", NULL },
	[STACK_TOO_DEEP] = { "too_deep",
			     "they were deeper than " G_STRINGIFY(STACK_MAX_FRAMES) " frames",
			     NULL },
	[STACK_WALKER_BUSY] = { "walker_busy", "another thread's stack was being read on that CPU",
				NULL },
	[STACK_SLICE_TOO_SHORT] = { "slice_too_short",
				    "they met new code and were too large to copy", NULL },
	[STACK_REMAPPED] = { "remapped", "a library had just been replaced by another", NULL },
	[STACK_ANONYMOUS_CODE] = { "anonymous_code",
				   "the code is in no file, as from a JIT compiler", NULL },
	[STACK_UNREADABLE_FILE] = { "unreadable_file", "the code's file could not be read", NULL },
	[STACK_NO_ROOM_FOR_TABLE] = { "no_room_for_table",
				      "the job's unwind tables outgrew their 32 MiB", NULL },
	[STACK_COPY_TOO_SHORT] = { "copy_too_short", "they were larger than a copy of 64 KiB",
				   "record with BPF, which needs no copy" },
	[STACK_COPY_STOPPED] = { "copy_stopped",
				 "the kernel's copy stopped at a page that was never touched",
				 "record with --sampler timer, or with BPF" },
	[STACK_NOT_TAKEN] = { "not_taken", "their kernels were queued before the probes came",
			      NULL },
	[STACK_NO_ROOM] = { "no_room", "the collector fell behind", "leave it some CPU time" },
};

static const struct loss_cause losses[LOSS_COUNT] = {
	[LOSS_SAMPLE_RING_FULL] = { { "sample_ring_full", "the collector fell behind",
				      LOWER_RATE ", or leave it some CPU time" },
				    "samples",
				    true },
	[LOSS_SAMPLE_UNKNOWN_PROCESS] = { { "sample_unknown_process",
					    "their process came and went unseen",
					    "leave the collector some CPU time" },
					  "samples",
					  true },
	[LOSS_SAMPLE_NOT_WRITTEN] = { { "sample_not_written", "the profile could not be written",
					"record to another file system with -o" },
				      "samples",
				      true },
	[LOSS_THROTTLED] = { { "throttled", "the kernel throttled sampling", LOWER_RATE },
			     "timer ticks",
			     false },
	[LOSS_PROCESS_EVENTS] = { { "process_events", "the collector fell behind",
				    "leave it some CPU time" },
				  "fork, exec and exit events",
				  false },
	[LOSS_MAPPING_EVENTS] = { { "mapping_events", "the collector fell behind",
				    "leave it some CPU time" },
				  "library loads on the node",
				  false },
	[LOSS_TOO_MANY_PROCESSES] = { { "too_many_processes",
					"the job had too many processes alive at once", NULL },
				      "processes",
				      false },
	[LOSS_GPU_CHANNEL_FULL] = { { "gpu_channel_full", "the collector fell behind",
				      "leave it some CPU time" },
				    "GPU events",
				    false },
	[LOSS_GPU_CHANNEL_DAMAGED] = { { "gpu_channel_damaged",
					 "the program wrote over the agent's memory", NULL },
				       "streams of GPU events",
				       false },
	[LOSS_GPU_NOT_WRITTEN] = { { "gpu_not_written", "the profile could not be written",
				     "record to another file system with -o" },
				   "GPU events",
				   false },
	[LOSS_GPU_UNREPORTED] = { { "gpu_unreported", "CUPTI never gave their records",
				    "end the process by exit(), and run no other profiler in it" },
				  "kernel launches",
				  false },
	[LOSS_LAUNCH_EVENTS] = { { "launch_events", "the collector fell behind",
				   "leave it some CPU time" },
				 "kernel launches",
				 false },
	[LOSS_UNREADABLE_PACKETS] = { { "unreadable_packets",
					"their queue was not in memory, or had been written over",
					"start the job with rankflame record" },
				      "GPU packets",
				      false },
	[LOSS_DRIVER_EVENTS] = { { "driver_events", "the collector fell behind",
				   "leave it some CPU time" },
				 "events of GPU drivers on the node",
				 false },
	[LOSS_DRIVER_JOBS] = { { "driver_jobs", "the collector fell behind",
				 "leave it some CPU time" },
			       "GPU jobs",
			       false },
	[LOSS_DRIVER_JOB_IN_DOUBT] = { { "driver_job_in_doubt",
					 "events of theirs, or of the jobs before them, were not "
					 "seen",
					 NULL },
				       JOB_TIMES,
				       false },
	[LOSS_DRIVER_JOB_FAILED] = { { "driver_job_failed",
				       "the driver ended those jobs with an error", NULL },
				     JOB_TIMES,
				     false },
	[LOSS_DRIVER_JOB_UNFINISHED] = { { "driver_job_unfinished",
					   "those jobs were never seen to complete", NULL },
					 JOB_TIMES,
					 false },
	[LOSS_MEMORY_EVENTS] = { { "memory_events", "the collector fell behind",
				   "leave it some CPU time" },
				 MEMORY_CHANGES,
				 false },
	[LOSS_MEMORY_UNTRACKED] = { { "memory_untracked", "the tables of live blocks were full",
				      "with --heap, raise --heap-interval" },
				    MEMORY_CHANGES,
				    false },
	[LOSS_MEMORY_NOT_WRITTEN] = { { "memory_not_written", "the disk did not take them",
					"choose a faster one with -o" },
				      MEMORY_CHANGES,
				      false },
	[LOSS_SYSTEM_TIME] = { { "system_time_ms",
				 "it was system time, which this user may not sample, or in short "
				 "threads",
				 "--sampler timer sees system time, and BPF both" },
			       LOST_CPU_TIME,
			       false },
	[LOSS_SHORT_THREADS] = { { "short_threads_ms", "it was in short threads, execs and exits",
				   "BPF sees those" },
				 LOST_CPU_TIME,
				 false },
	[LOSS_UNTIMED] = { { "untimed_ms",
			     "it was in short threads, in loading programs, or in programs without "
			     "the timer",
			     "BPF sees those" },
			   LOST_CPU_TIME,
			   false },
};

const struct cause *cut_cause(enum stack_end end)
{
	return end < STACK_END_COUNT && cuts[end].name ? &cuts[end] : NULL;
}

const struct loss_cause *loss_cause(enum loss loss)
{
	return &losses[loss];
}

const struct cause *cut_cause_find(const char *name)
{
	for (size_t i = 0; i < G_N_ELEMENTS(cuts); i++)
		if (cuts[i].name && strcmp(cuts[i].name, name) == 0)
			return &cuts[i];
	return NULL;
}

const struct loss_cause *loss_cause_find(const char *name)
{
	for (size_t i = 0; i < G_N_ELEMENTS(losses); i++)
		if (strcmp(losses[i].cause.name, name) == 0)
			return &losses[i];
	return NULL;
}
