/*
 * rows.h - what a store holds, as the collector hands it over. docs/store.md has the SQL.
 *
 * Ids count from 1 within a store, and an id of 0, a NULL string and STORE_NONE are stored as
 * NULL. Putting a row again replaces the one with the same key. Times are CLOCK_MONOTONIC.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define STORE_NONE INT64_MIN

/* Table run: one row. */
struct run_row {
	const char *id; /* the same on every node; later runs sort later */
	const char *host;
	const char *command; /* or the options that said what to attach to: "--pid 4711" */
	const char *version; /* of the rankflame that recorded it */
	const char *sampler; /* "bpf" */
	int64_t frequency_hz;
	int64_t start_ns;
	int64_t end_ns; /* sealing fills in a missing one from the last commit */
	const char
		*state; /* "recording", "finished" or "interrupted"; never the first once sealed */
	const char *reason;    /* why it was interrupted, as a phrase */
	int64_t is_attached;   /* its processes may have begun before it, and may outlive it */
	int64_t resolution_ns; /* over which its records were summed; 0 if they were not */
	const char *nodes; /* all that its launch has, as Slurm lists them: "n[01-04]"; or NULL */
};

/* Table processes, by id. It outlasts exec, and describes the last program. */
struct process_row {
	int64_t id;
	int64_t parent;
	int64_t pid;
	int64_t uid;
	const char *name; /* the program's, without its directory */
	const char *command;
	const char *job;
	const char *world;
	const char *launcher; /* whose variables gave the rank */
	int64_t rank, local_rank, world_size;
	int64_t is_launcher;
	int64_t start_ns, end_ns;	/* its own start; no end if it outlived the recording */
	int64_t exit_code, exit_signal; /* an end without either was not seen, and came later */
	int64_t private_until_ns; /* it ran for another user, or with privileges: INT64_MAX if still
				   */
};

/* Table threads, by id. */
struct thread_row {
	int64_t id;
	int64_t process;
	int64_t tid; /* as the thread itself sees it, in its own PID namespace */
	const char *name;
};

/* Table modules, by id. */
struct module_row {
	int64_t id;
	const char *kind; /* "native", "kernel", "gpu" or "range" */
	const char *path; /* or "[vdso]", "[kernel]", "[anonymous]", "[unknown]", a GPU runtime */
	const char *build_id;
	const char *problem; /* why it has no names or no unwind table, as a phrase */
};

/* Table functions, by id. Inlined functions are here too. */
struct function_row {
	int64_t id;
	int64_t module;
	const char *name;
	int64_t is_mpi;
};

/* Table locations, by id: an instruction, a kernel function or a GPU operation. */
struct location_row {
	int64_t id;
	int64_t module;
	int64_t file_offset; /* native code only */
	int64_t function;    /* 0 until it is named, which a crash may prevent */
};

/* Table source_files, by id. */
struct source_file_row {
	int64_t id;
	const char *path;
};

/* Table source_lines, by location and depth: 0 is the function itself, more is inlined into it. */
struct source_line_row {
	int64_t location;
	int64_t depth;
	int64_t function; /* 0 at depth 0, where it is the location's */
	int64_t file;
	int64_t line;
};

/* Table gpu_operations, by location: the leaf of every stack that has a GPU metric. */
struct gpu_operation_row {
	int64_t location;
	const char *device;
	const char *direction;	  /* of a transfer: "host_to_device" and so on; NULL for a kernel */
	const char *global_items; /* "64x32" */
	const char *group_items;  /* NULL if the runtime chose */
	const char *timing;	  /* one of the following */
	const char *address;	  /* the device's, on the PCI bus */
	int64_t queue;		  /* from 1 within a process; 0 if not known */
	const char *range_items;  /* SYCL's range<> as the user wrote it */
	/* As in struct agent_resources: they are known if wave_size is above 0. */
	int64_t wave_size, vector_registers, accumulation_registers, scalar_registers;
	int64_t lds_bytes, scratch_bytes, occupancy_pct;
};

#define DIRECTION_WAIT "wait" /* no transfer: a call in which the host waits for the device */

#define TIMING_DEVICE "device"	 /* a runtime's operation, which the device timed */
#define TIMING_SAMPLED "sampled" /* one whose time is estimated from looks at its queue */
#define TIMING_DRIVER "driver"	 /* a batch on a ring, which its location is named after */
#define TIMING_NONE "none"	 /* a runtime's operation that was only counted */

/* Table stacks, by id: a tree in which each node is the stack that ends there. */
struct stack_row {
	int64_t id;
	int64_t parent;	  /* the caller, whose id is lower; 0 for a root */
	int64_t location; /* 0 only in a cut root, if not even the leaf is known */
	const char *cut;  /* in a walk's outermost frame: why it fell short (store/causes.h) */
};

/* Table losses, by process and cause: a running total of what was not recorded. */
struct loss_row {
	int64_t process;   /* 0 if not known, and stored as 0 */
	const char *cause; /* from store/causes.h */
	int64_t count;
};

/* Table notes, by all three: a sentence on something out of sight, with the way to see it. */
struct note_row {
	const char *text;
	int64_t uid;	 /* whom it concerns, or ANY_USER */
	const char *job; /* NULL for any, and stored as '' */
};

#define ANY_USER (-1)
/* How a note begins by which readers know that ranks were left out on purpose. */
#define NOTE_OF_CHOSEN_RANKS "It was recorded with --ranks"

/* Table node: one row. */
struct node_row {
	const char *cpu; /* the model's name */
	int64_t cores;	 /* online; a core's hardware threads count once */
	int64_t cpus;	 /* online hardware threads */
	int64_t memory_bytes;
};

/* Table users, by uid. */
struct user_row {
	int64_t uid;
	const char *name;
};

/* Table devices, by id: the node's GPUs, used or not. */
struct device_row {
	int64_t id;
	const char *address; /* on the PCI bus: "0000:c1:00.0" */
	const char *driver;
	const char *name;
	int64_t memory_bytes;
};

/* Table device_readings, by device and time: the whole device, whoever uses it. */
struct device_reading_row {
	int64_t device;
	int64_t time_ns;
	int64_t load_pct; /* 0 to 100 */
	int64_t memory_bytes;
	int64_t clock_mhz;
	int64_t power_mw;
};

/* Table device_uses, by device and process: running totals since the recording began. */
struct device_use_row {
	int64_t device; /* 0 if not known, and stored as 0 */
	int64_t process;
	int64_t busy_ns; /* as the driver accounts for it */
	int64_t peak_memory_bytes;
	int64_t has_unseen_kernels; /* it may have run kernels there that no record shows */
};

/* Table device_busy, by device, process and time: each step by which a use's busy_ns grew. */
struct device_busy_row {
	int64_t device; /* as above */
	int64_t process;
	int64_t time_ns;
	int64_t busy_ns;
};

/* Table allotments, by process: what a process of a batch job may use. */
struct allotment_row {
	int64_t process;
	const char *cpus; /* "0-3,8" */
	int64_t memory_bytes;
	int64_t gpus;
};

/* Table process_memory, by process. Any number may be STORE_NONE. */
struct process_memory_row {
	int64_t process;
	int64_t peak_rss_bytes;	 /* the kernel's own, of all the programs that it ran */
	int64_t is_peak_earlier; /* than the recording */
	int64_t is_heap_cut;	 /* its heap was followed for only a part of the recording */
	int64_t was_oom_killed;
	int64_t limit_bytes; /* of the cgroup that had reached it by then */
};

/* Table resident_sizes, by process and time. A size holds until the next, or the process's end. */
struct resident_size_row {
	int64_t process;
	int64_t time_ns;
	int64_t bytes;
	int64_t inherited_bytes; /* about so many of them are its parent's too, since a fork */
};

/* These numbers are stored. */
enum memory_kind {
	MEMORY_MAPPED,
	MEMORY_HEAP,
	MEMORY_HEAP_SAMPLED,
	MEMORY_RESIDENT,
	MEMORY_RUNTIME_BUFFER,
	MEMORY_DRIVER_BUFFER,
	MEMORY_KIND_COUNT,
};

/* Kinds whose bytes may be added up, and so have one peak. */
enum memory_pool {
	POOL_REQUESTED,
	POOL_RESIDENT,
	POOL_RUNTIME,
	POOL_DRIVER,
	POOL_COUNT,
};

static inline enum memory_pool pool_of(enum memory_kind kind)
{
	return kind < MEMORY_RESIDENT ? POOL_REQUESTED : POOL_RESIDENT + (kind - MEMORY_RESIDENT);
}

/* These numbers are stored. */
enum metric {
	METRIC_CPU = 1,	       /* weight: nanoseconds that the samples stand for */
	METRIC_GPU_CALL = 2,   /* the runtime accepted an operation; weight: bytes, if a transfer */
	METRIC_GPU_FAILED = 3, /* it refused one, which is then no call; no weight */
	METRIC_GPU = 4,	       /* an operation ran; weight: nanoseconds on the device */
	METRIC_GPU_QUEUED = 5, /* weight: nanoseconds from the call until it began to run */
	METRIC_GPU_WAIT = 6,   /* weight: nanoseconds that a thread waited for the device */
	/* From here on, two for each enum memory_kind: bytes taken, and bytes given back. */
	METRIC_MEMORY = 32,
	/* One for each kind: bytes that were held already, when the store or its span began. */
	METRIC_MEMORY_HELD = METRIC_MEMORY + 16,
};

static inline bool is_held_metric(uint32_t metric)
{
	return metric >= METRIC_MEMORY_HELD && metric < METRIC_MEMORY_HELD + MEMORY_KIND_COUNT;
}

static inline bool is_memory_metric(uint32_t metric)
{
	return (metric >= METRIC_MEMORY && metric < METRIC_MEMORY + 2 * MEMORY_KIND_COUNT) ||
	       is_held_metric(metric);
}

/* These two are for the metrics of memory. */
static inline enum memory_kind kind_of_metric(uint32_t metric)
{
	return is_held_metric(metric) ? metric - METRIC_MEMORY_HELD : (metric - METRIC_MEMORY) / 2;
}

static inline bool gives_back(uint32_t metric)
{
	return !is_held_metric(metric) && (metric - METRIC_MEMORY) % 2;
}

/* Kept in compressed blocks, each of one process; table totals sums them up. */
struct record {
	uint64_t time_ns;
	uint64_t span_ns; /* 0 for an instant */
	uint32_t thread;
	uint32_t stack;
	uint32_t metric;
	uint32_t count;
	uint64_t weight; /* of all count together */
};
