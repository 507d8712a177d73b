/* owners.h - the users whom attached processes run as: one record for each set of ids. */
#pragma once

#include <glib.h>

#include "base/identity.h"

GPtrArray *owners_new(void);

/* It lasts as long as owners. NULL if the process is gone. */
const struct identity *owners_find(GPtrArray *owners, pid_t pid);
