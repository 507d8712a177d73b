/* config.h - the daemon's settings. tools/daemon/rankflame.conf describes each. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

#define CONFIG_DEFAULT_PATH "/etc/rankflame.conf"
#define CONFIG_VARIABLE "RANKFLAME_CONFIG"
#define CONFIG_DEFAULT_SOCKET "/run/rankflame/daemon.sock"

/* A text that is not set is NULL. */
struct config {
	char *directory, *socket, *cgroup;
	uint64_t frequency_hz, window_ns;
	uint64_t has_memory, slows_all_calls, has_lines, has_probes;
	uint64_t thin_after_ns, thin_to_ns, max_age_ns, max_disk_bytes, max_memory_bytes;
	uint64_t user_recordings;
	char *spool;
	uint64_t spool_every_ns;
	char *metrics, *metrics_token_file;
	uint64_t metrics_max_series;
	char *pyroscope, *pyroscope_tenant, *pyroscope_token_file;
};

/* name is for err. NULL on failure. */
struct config *config_parse(const char *text, size_t size, const char *name, struct error *err);

/* Without a path it is the variable's, or else the default one, which need not exist. */
struct config *config_read(const char *path, struct error *err);
void config_free(struct config *config);

typedef struct config owned_config;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(owned_config, config_free)

/* For g_free(): the one line of a file that others cannot read. NULL on failure. */
char *config_read_token(const char *path, struct error *err);
