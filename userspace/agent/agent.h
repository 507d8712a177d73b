/*
 * agent.h - what the file of a GPU runtime calls to report the program's operations.
 *
 * Any thread may call. Nothing here waits for the collector, and with none it all does nothing.
 * Callers keep errno as the program left it, with KEEP_ERRNO.
 */
#pragma once

#include <errno.h>

#include "agent/ranges.h"
#include "agent/walk.h"
#include "agent_channel.h"

#define AGENT_EXPORT __attribute__((visibility("default")))

static inline void restore_errno(const int *saved)
{
	errno = *saved;
}

/* Puts errno back at the end of the block. */
#define KEEP_ERRNO __attribute__((cleanup(restore_errno), unused)) const int saved_errno = errno

/* A kernel launch or a transfer. */
struct operation {
	const char *runtime;
	const char *device;
	const char *name;    /* of the kernel, or of the call that makes the transfer */
	const char *address; /* the device's on the PCI bus, "0000:c1:00.0"; or NULL */
	enum agent_direction direction;
	uint32_t
		queue; /* a small number from 1 that no other live queue of the process has; or 0 */
	struct agent_shape shape;
	struct agent_resources resources;
	uint64_t bytes;
};

/* Links the times of an operation to its call. */
struct ticket {
	struct agent_origin origin;
	uint32_t channel;
	uint64_t call_ns;
};

/* In nanoseconds, on whatever clock the device has; 0 for what it did not measure. */
struct device_times {
	uint64_t queued, start, end;
};

/* The first call greets the collector. With none, the runtime is best left alone. */
bool agent_is_recording(void);

/* Has the unwind tables of this path loaded, ahead of the launches that will take it. */
void agent_warm_up(const struct caller *caller);

/* The runtime accepted a call that began at call_ns. False if that could not be recorded. */
bool agent_report_call(const struct operation *operation, const struct caller *caller,
		       uint64_t call_ns, struct ticket *ticket);
void agent_report_failed_call(const struct operation *operation, const struct caller *caller,
			      uint64_t call_ns);

/*
 * agent_report_call() in two halves, for a runtime that tells only later what a call has started.
 * The second may come from any thread, and once for each operation of the call. A ticket whose
 * first half could not be recorded has channel 0.
 */
void agent_report_origin(const struct caller *caller, uint64_t call_ns, struct ticket *ticket);
bool agent_report_late_call(const struct operation *operation, struct ticket *ticket);

/* The operation has run. Times that cannot be true are left out. Needs the lock. */
void agent_report_execution(const struct ticket *ticket, const struct device_times *times);

/* The thread waited from began_ns until now, in the named call. device is "" if it was for any. */
void agent_report_wait(const char *runtime, const char *device, const char *call,
		       const struct caller *caller, uint64_t began_ns);

/*
 * Tells the reader of the summary what is unseen, and the cure: it reads "RUNTIME: TEXT". Repeats
 * are dropped, and so are notes past a process's 16th. A text is cut at 479 bytes. Takes the lock.
 */
void agent_report_note(const char *runtime, const char *text);

/* What the collector knows of one thread's range. Starts zeroed, and so again after a fork. */
struct told_range {
	uint32_t thread;
	const struct range *range;
};

/*
 * That thread, this one or another, is now in that range or in none. For its CPU samples: calls
 * find their own. False if there was no room to say so. The caller holds the lock.
 */
bool agent_report_range(struct told_range *told, bool is_own, const struct range *range);
