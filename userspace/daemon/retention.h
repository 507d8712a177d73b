/* retention.h - seal the windows that have ended, thin the old ones, and delete the oldest. */
#pragma once

#include "daemon/config.h"

/* Logs from the run id oldest_open on are left alone; NULL if none is open. Complains by itself. */
bool retention_tend(const struct config *config, const char *oldest_open);
