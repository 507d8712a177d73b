/*
 * worker.h - ask an unprivileged process about ELF files, which are untrusted input.
 *
 * Calls block, within a time limit, and one thread at a time may use a worker. The process starts
 * at the first call and again after a crash, which fails that call and nothing else. Its replies
 * are untrusted too, and are checked here. Offsets are offsets in the file.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/identity.h"

/* The hidden command that the program answers by calling worker_main(). */
#define WORKER_COMMAND "internal-worker"

/*
 * A call succeeds on a damaged file if part of it can be used. The result's `damage` is then a
 * phrase like an error's, which does not name the file either; otherwise it is empty.
 */
#define WORKER_DAMAGE_SIZE 128

#define BUILD_ID_BYTES_MAX 64

/* Everything in it is borrowed for the call. */
struct binary_file {
	uint32_t id; /* never reused: the worker keeps what it has parsed under it */
	int fd;
	const char *path;	      /* as the job sees it: where to look for debug files */
	int root_fd;		      /* the job's root directory, or -1 if it is ours */
	const struct identity *owner; /* debug files are opened as this user; NULL for ourselves */
};

/* As unwind_table.h lays it out. The caller g_free()s the words, of which there may be none. */
struct unwind_table {
	uint64_t *words;
	uint32_t word_count;
	uint32_t first_bucket, bucket_count;
	char damage[WORKER_DAMAGE_SIZE];
};

struct symbol {
	char *name;  /* ready to show; "libfoo.so+0x1a40" if the function has none */
	bool is_mpi; /* an entry point of an MPI library */
};

struct symbols {
	char *build_id;		/* lower-case hex, or NULL */
	struct symbol *symbols; /* one for each offset asked */
	size_t count;
	char damage[WORKER_DAMAGE_SIZE];
};

/* Frames of one offset are adjacent, from the function itself (depth 0) to the innermost. */
struct source_frame {
	uint32_t offset_index;
	uint32_t depth;
	char *function; /* NULL at depth 0, which the symbol names */
	char *file;	/* NULL if unknown */
	uint32_t line; /* in the innermost frame the instruction's, else the call's; 0 if unknown */
};

struct worker;

/* niceness is added to the process's own, for work that can wait. */
struct worker *worker_new(int niceness);
void worker_free(struct worker *worker);

/* Replaces the default of 30 s a call, or 5 minutes for lines. */
void worker_set_time_limit(struct worker *worker, uint64_t limit_ns);

/* 0 while no process runs. Any thread may ask. */
pid_t worker_pid(const struct worker *worker);

/* Any thread may call this: the call in progress and all later ones give -ECANCELED at once. */
void worker_cancel(struct worker *worker);

int worker_read_table(struct worker *worker, const struct binary_file *file,
		      struct unwind_table *table, struct error *err);

int worker_read_symbols(struct worker *worker, const struct binary_file *file,
			const uint64_t *offsets, size_t count, struct symbols *symbols,
			struct error *err);
void symbols_release(struct symbols *symbols);

/*
 * *frames is an array of struct source_frame that frees its strings. Offsets that no debug data
 * covers have no frame. Returns -ENODATA if the file has no debug data at all, so do not ask again.
 */
int worker_read_lines(struct worker *worker, const struct binary_file *file,
		      const uint64_t *offsets, size_t count, GArray **frames, struct error *err);

/*
 * The symbol of a CUDA kernel, for g_free(), or NULL. One offset is that of its function on the
 * host, and two are those of calls, as kernel_symbols.h has them.
 */
int worker_read_kernel(struct worker *worker, const struct binary_file *file,
		       const uint64_t *offsets, size_t count, char **symbol, struct error *err);

/*
 * Where uprobes can go, as arrays of uint64_t offsets. names ends with NULL. An entry is the start
 * of an exported function: there is one for each name, and it is 0 if the file has no such
 * function. A return site is the instruction after a direct call of an imported function.
 */
int worker_find_entries(struct worker *worker, const struct binary_file *file,
			const char *const *names, GArray **offsets, struct error *err);
/* The same for functions that the file keeps to itself. */
int worker_find_local_entries(struct worker *worker, const struct binary_file *file,
			      const char *const *names, GArray **offsets, struct error *err);
int worker_find_return_sites(struct worker *worker, const struct binary_file *file,
			     const char *const *names, GArray **offsets, struct error *err);
/* Exported variables, as far from the entries as they are in memory. These are not in the file. */
int worker_find_variables(struct worker *worker, const struct binary_file *file,
			  const char *const *names, GArray **offsets, struct error *err);
/* Where exported functions return or, with by_jump, jump to an imported one. */
int worker_find_exits(struct worker *worker, const struct binary_file *file,
		      const char *const *names, bool by_jump, GArray **offsets, struct error *err);

/* The kernels of the AMD code object from start to end, for amd_listing_find(). */
int worker_read_amd_kernels(struct worker *worker, const struct binary_file *file, uint64_t start,
			    uint64_t end, GVariant **listing, struct error *err);

/* Makes the worker close the file and drop what it kept of it. */
void worker_forget(struct worker *worker, uint32_t file_id);

/* The worker process itself. Returns its exit status. */
int worker_main(void);
