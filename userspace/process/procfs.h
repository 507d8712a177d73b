/* procfs.h - learn from /proc what events would have told, when some were lost. */
#pragma once

#include "process/process.h"

/* Parses a line of /proc/PID/maps in place. False unless it is executable memory. */
bool procfs_parse_mapping(char *line, struct mapping_event *event);

/* Does nothing if it is known. */
void procfs_add_mapping(struct processes *processes, struct process *process,
			const struct mapping_event *event);

/* Lays what the process has mapped now over what is known. */
void procfs_read_mappings(struct processes *processes, struct process *process);

/* If not, /proc/PID is some other process. */
bool procfs_is_ours(void);
