/* host_list.h - lists of hosts as Slurm writes them: n[01-04,7],gpu1,r[1-2]n[1-8]. */
#pragma once

#include <glib.h>

#define HOST_LIST_MAX_HOSTS (1 << 18)
#define HOST_LIST_MAX_NAME 255

/* An array of names that frees them. NULL if text is malformed or passes either limit. */
GPtrArray *host_list_expand(const char *text);

/* For g_free(). Neighbours are joined. After max_ranges ranges comes an ellipsis. */
char *host_list_format(const GPtrArray *hosts, guint max_ranges);
