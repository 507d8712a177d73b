#include "daemon/settings.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "daemon/push.h"
#include "store/paths.h"

static struct config *read_config(const struct daemon_options *options, struct error *err)
{
	struct config *config = config_read(options->config, err);

	if (config && options->directory) {
		g_free(config->directory);
		config->directory = g_canonicalize_filename(options->directory, NULL);
	}
	if (config && options->cgroup) {
		g_free(config->cgroup);
		config->cgroup = g_strdup(options->cgroup);
	}
	return config;
}

/* For g_free(): the first part of path that another user could change, or NULL. */
static char *find_weak_part(const char *path)
{
	char *part = g_strdup(path);
	struct stat status;

	for (bool is_last = true; !lstat(part, &status); is_last = false) {
		bool is_open = S_ISDIR(status.st_mode) && status.st_mode & (S_IWGRP | S_IWOTH) &&
			       (is_last || !(status.st_mode & S_ISVTX));
		g_autofree char *child = part;

		if (is_open || (status.st_uid && status.st_uid != geteuid()))
			return g_steal_pointer(&child);
		if (!strcmp(part, "/"))
			return NULL;
		part = g_path_get_dirname(child);
	}
	return part;
}

/* Root writes and deletes there by path. */
static int check_owners(const char *directory, struct error *err)
{
	g_autofree char *real = realpath(directory, NULL);
	g_autofree char *weak = find_weak_part(directory) ?: find_weak_part(real ?: directory);

	return weak ? fail(err, -EPERM,
			   "another user could change %s, and so steer the daemon: make it the "
			   "daemon's alone (chown, chmod go-w), or choose another directory with "
			   "-o",
			   weak)
		    : 0;
}

/* The lock is this process's alone, so a child that hangs does not keep it from the next daemon. */
static int claim_directory(const char *directory, struct error *err)
{
	g_autofree char *data = g_build_filename(directory, STORE_DIRECTORY, NULL);
	g_autofree char *path = g_build_filename(directory, "lock", NULL);
	struct flock whole = { .l_type = F_WRLCK };
	struct stat status;

	if (!g_mkdir_with_parents(directory, 0700) && check_owners(directory, err))
		return -EPERM;

	cleanup(close_fd) int fd =
		g_mkdir_with_parents(data, 0700) || lstat(data, &status)
			? -1
			: open(path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);

	if (fd < 0)
		return fail(err, -errno,
			    "cannot write in %s: %s; run the daemon as root, or choose another "
			    "directory with -o",
			    directory, strerror(errno));
	if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() || chmod(data, 0700))
		return fail(err, -EPERM,
			    "%s is another user's or a link, and would show everyone's jobs: "
			    "choose another directory with -o",
			    data);
	if (fcntl(fd, F_SETLK, &whole) && (errno == EAGAIN || errno == EACCES))
		return fail(
			err, -EBUSY,
			"another daemon writes in %s: stop it, or choose another directory with -o",
			directory);
	return take_fd(&fd);
}

static int open_for_good(struct settings *settings, const struct config *config,
			 const struct daemon_options *options, struct error *err)
{
	if ((settings->lock = claim_directory(config->directory, err)) < 0)
		return settings->lock;

	int code = config->socket ? server_open(config->socket, &settings->server, err) : 0;

	/* A second daemon, tried out beside the node's own. */
	if (code && options->directory && !strcmp(config->socket, CONFIG_DEFAULT_SOCKET)) {
		complain("%s; going on without one", err->text);
		return 0;
	}
	return code;
}

static int check(const struct config *old, const struct config *config, struct scope *scope,
		 struct error *err)
{
	if (old && (strcmp(old->directory, config->directory) != 0 ||
		    g_strcmp0(old->socket, config->socket)))
		return fail(err, -EINVAL,
			    "directory and socket cannot change while the daemon runs: restart it");
	*scope = (struct scope){ .kind = config->cgroup ? SCOPE_CGROUP : SCOPE_ALL,
				 .cgroup = g_strdup(config->cgroup) };
	return scope_check(scope, err) ?: config->pyroscope ? push_check(config, err) : 0;
}

static bool collectors_differ(const struct config *a, const struct config *b)
{
	return g_strcmp0(a->cgroup, b->cgroup) || a->frequency_hz != b->frequency_hz ||
	       a->window_ns != b->window_ns || a->has_memory != b->has_memory ||
	       a->slows_all_calls != b->slows_all_calls || a->has_lines != b->has_lines ||
	       a->has_probes != b->has_probes || a->max_memory_bytes != b->max_memory_bytes;
}

/* The same port on another address cannot be had until the old one is closed. */
static int move_metrics(struct settings *settings, const char *old, const char *address,
			struct error *err)
{
	if (!g_strcmp0(old, address) && (!address || settings->metrics_server))
		return 0;
	g_clear_pointer(&settings->metrics_server, metrics_server_close);

	int code = address ? metrics_server_open(address, &settings->page,
						 &settings->metrics_server, err)
			   : 0;

	if (code && old)
		metrics_server_open(old, &settings->page, &settings->metrics_server, NULL);
	return code;
}

int settings_load(struct settings *settings, const struct daemon_options *options,
		  bool *needs_new_collector, struct error *err)
{
	const struct config *old = settings->config;
	g_autoptr(owned_config) config = read_config(options, err);
	g_autofree char *token = NULL;
	struct scope scope = { 0 };

	if (!config ||
	    (config->metrics && !(token = config_read_token(config->metrics_token_file, err))))
		return -EINVAL;

	int code = check(old, config, &scope, err)
			   ?: old ? 0
				  : open_for_good(settings, config, options, err);

	if (code ||
	    (code = move_metrics(settings, old ? old->metrics : NULL, config->metrics, err))) {
		g_free(scope.cgroup);
		return code;
	}
	*needs_new_collector = !old || collectors_differ(old, config);
	config_free(settings->config);
	g_free(settings->scope.cgroup);
	g_free(settings->page.token);
	settings->config = g_steal_pointer(&config);
	settings->scope = scope;
	settings->page.token = g_steal_pointer(&token);
	return 0;
}

void settings_release(struct settings *settings)
{
	g_clear_pointer(&settings->server, server_close);
	g_clear_pointer(&settings->metrics_server, metrics_server_close);
	g_clear_pointer(&settings->config, config_free);
	g_free(settings->scope.cgroup);
	g_free(settings->page.token);
	close_fd(&settings->lock);
}
