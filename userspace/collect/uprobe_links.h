/* uprobe_links.h - place a set of uprobes with one uprobe_multi link, for which libbpf has no call.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "collect/uprobe_set.h"

/* BPF_TRACE_UPROBE_MULTI, which a program must expect when it is loaded. */
#define UPROBE_LINK_ATTACH_TYPE 48

bool uprobe_links_work(void);

/* The probes stay in that process, and no other, until the result is closed. Or a negative errno.
 */
int uprobe_link_open(int program_fd, const struct uprobe_set *set, pid_t pid);
