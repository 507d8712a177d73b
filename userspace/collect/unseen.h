/* unseen.h - say so when the job uses a GPU runtime whose work is out of sight. */
#pragma once

#include "collect/recording.h"

bool is_opencl_driver(const char *path);

void unseen_check_mapping(struct recording *recording, struct process *process, const char *path);

/* For when a process can load no more: the agent comes after the driver, if at all. */
void unseen_check_process(struct recording *recording, const struct process *process);
