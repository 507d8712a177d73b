/* listed_mappings.h - take a process's mappings from the text of /proc/PID/maps. */
#pragma once

#include "agent_channel.h"
#include "collect/recording.h"

/* Lays what the process has mapped now over what is known. */
void listed_mappings_read(struct recording *recording, struct process *process);

/* For a list that the process made itself. A whole one also drops what is no longer mapped. */
void listed_mappings_take(struct recording *recording, struct process *process,
			  const struct agent_mappings *list);
