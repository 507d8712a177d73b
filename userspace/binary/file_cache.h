/* file_cache.h - what the worker has parsed of the files that it was last asked about. */
#pragma once

#include "binary/function_names.h"
#include "binary/source_lines.h"

struct cached_file {
	uint32_t id;
	struct elf_file *elf;
	struct function_names *names; /* NULL until first needed */
	struct source_lines *lines;   /* likewise */
	uint64_t lines_cpu_ns, lines_used_ns;
};

struct file_cache {
	GQueue files; /* the last used comes first */
};

/* Takes over fd. */
int file_cache_get(struct file_cache *cache, uint32_t id, int fd, struct cached_file **file,
		   struct error *err);
void file_cache_forget(struct file_cache *cache, uint32_t id);

/* Call it between requests, and when idle: it gives back what is cheap to get again or unused. */
void file_cache_trim(struct file_cache *cache);
bool file_cache_holds_lines(const struct file_cache *cache);
void file_cache_release(struct file_cache *cache);
