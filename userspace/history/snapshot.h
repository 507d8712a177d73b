/* snapshot.h - what each process did in the last seconds, for top and for the metrics. */
#pragma once

#include <glib.h>
#include <json-c/json.h>
#include <stdint.h>

/* Texts are printable, and NULL if there is none. A number that is not known is negative. */
struct live_process {
	int64_t pid, uid, rank;
	int64_t is_alive;
	int64_t is_private; /* what it runs is not for its user to see */
	int64_t cpu_ns, mpi_ns, gpu_ns, resident_bytes;
	int64_t function_ns, kernel_weight;
	const char *user, *job, *world, *name;
	const char *function, *kernel; /* the hottest */
};

struct snapshot {
	int64_t serial, span_ns;
	const char *cgroup; /* the directory of the one that is recorded; NULL for the node */
	/* The collector's own. The first three count from its start. */
	int64_t samples, lost_samples, own_cpu_ns, own_bytes;
	int64_t is_writing;
	int64_t whole_until_ns;	 /* real: all before it is on the disk, with its names */
	const char *oldest_open; /* as windows_oldest_open() */
	GArray *processes;
	GHashTable *texts;
};

struct snapshot *snapshot_new(void);
void snapshot_free(struct snapshot *snapshot);

typedef struct snapshot owned_snapshot;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(owned_snapshot, snapshot_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_object, json_object_put)

/* Root gets all of it, and any other viewer their own processes alone. */
json_object *snapshot_to_json(const struct snapshot *snapshot, uid_t viewer);
/* NULL unless it is a snapshot. */
struct snapshot *snapshot_from_json(json_object *object);
