/*
 * probed_files.h - have a worker find what to probe in a mapped file.
 *
 * In a runtime's library that is the start of its functions. In any other file it is the places to
 * which they return, and the functions of a runtime that was linked in. Most files have neither.
 */
#pragma once

#include "collect/binaries.h"
#include "collect/probed_runtime.h"
#include "collect/uprobe_set.h"
#include "process/address_space.h"

struct probed_file {
	struct binary *binary;
	const struct probed_runtime *runtime; /* NULL unless it is a runtime's library */
	bool is_surveyed;
	/* After the survey. */
	struct uprobe_set set;
	char *problem; /* NULL if it could be read */
	GHashTable *others;
};

/* NULL if binary is no runtime's library. */
const struct probed_runtime *probed_runtime_of(const struct binary *binary);
/* index is that of a probe's role. */
const struct probed_runtime *probed_runtime_at(unsigned int index);

/* Returns a reference. files is a hash table of direct keys, through which processes share them. */
struct probed_file *probed_file_get(GHashTable *files, struct binary *binary,
				    const struct probed_runtime *runtime);
struct probed_file *probed_file_ref(struct probed_file *file);
void probed_file_unref(struct probed_file *file);

/* files is an array of struct probed_file. */
bool probed_files_hold(const GPtrArray *files, const struct binary *binary);

/*
 * The name of a tool in this space that runs a copy of the program's code, or NULL. It would copy a
 * probe's breakpoint too, and the process would die of that.
 */
const char *code_translator_in(const struct address_space *space);
