#include "launch/environment.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <pwd.h>
#include <string.h>
#include <sys/stat.h>

#include "agent_channel.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "launch/timer_trial.h"
#include "ze_entry.h"

static bool is_set_by_sudo(const char *name)
{
	static const char *const names[] = { "HOME", "USER", "USERNAME", "LOGNAME", "SHELL",
					     "MAIL", "PATH", "TERM",	 NULL };

	return g_strv_contains(names, name) || g_str_has_prefix(name, "SUDO_");
}

/* The real user id of a sudo that root ran is root's too, and then so is its environment. */
static bool parent_is_sudo(void)
{
	g_autofree char *link = g_strdup_printf("/proc/%d/exe", getppid());
	g_autofree char *path = g_file_read_link(link, NULL);
	struct stat status;

	return path && g_str_has_suffix(path, "/sudo") && !stat(link, &status) &&
	       status.st_uid == 0 && (status.st_mode & S_ISUID);
}

/* sudo drops most variables, LD_LIBRARY_PATH even with -E, but was itself started with them. */
static char **environment_before_sudo(void)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/environ", getppid());
	g_autofree char *text = NULL;
	size_t size;

	if (!parent_is_sudo() || !g_file_get_contents(path, &text, &size, NULL))
		return NULL;

	char **environment = text_split_at_nuls(text, size);
	g_auto(GStrv) names = g_listenv();

	/* As in "sudo NAME=value rankflame". */
	for (char **name = names; *name; name++)
		if (**name && !is_set_by_sudo(*name))
			environment = g_environ_setenv(environment, *name, g_getenv(*name), true);
	return environment;
}

/* In a shell that sudo started, only what names root is put right. */
static char **environment_in_root_shell(const struct identity *user)
{
	char **environment = g_get_environ();
	const struct passwd *root = getpwuid(0);
	bool has_home_of_root = root && !g_strcmp0(g_getenv("HOME"), root->pw_dir);
	const struct passwd *account = getpwuid(user->uid);

	if (account && has_home_of_root)
		environment = g_environ_setenv(environment, "HOME", account->pw_dir, true);
	if (account && !g_strcmp0(g_getenv("USER"), "root")) {
		environment = g_environ_setenv(environment, "USER", account->pw_name, true);
		environment = g_environ_setenv(environment, "LOGNAME", account->pw_name, true);
	}
	return environment;
}

char **environment_of_caller(const struct identity *user)
{
	if (user->uid == getuid())
		return g_get_environ();

	char **environment = environment_before_sudo();

	return environment ? environment : environment_in_root_shell(user);
}

static bool can_read(const char *path, const struct identity *user)
{
	identity_borrow(user);
	cleanup(close_fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
	identity_return();
	return fd >= 0;
}

static char *find_agent(const char *program, const char *name, const struct identity *user)
{
	/* Where make builds it, and where make install puts it. */
	static const char *const places[] = { ".", "../lib/rankflame" };
	g_autofree char *directory = program ? g_path_get_dirname(program) : NULL;

	for (size_t i = 0; directory && i < G_N_ELEMENTS(places); i++) {
		g_autofree char *place = g_build_filename(places[i], name, NULL);
		g_autofree char *path = g_canonicalize_filename(place, directory);

		if (can_read(path, user) && !strchr(path, ':'))
			return g_steal_pointer(&path);
	}
	return NULL;
}

/* consequence is what the job's user is told if the library cannot be had. */
static int preload(char ***environment, const char *name, const char *address,
		   const struct identity *user, const char *consequence, struct error *err)
{
	g_autofree char *program = g_file_read_link("/proc/self/exe", NULL);
	g_autofree char *agent = find_agent(program, name, user);

	if (!agent || strchr(agent, ' '))
		return fail(err, -ENOENT,
			    "%s, since the job's user cannot read %s beside %s, by a path without "
			    "spaces: run make install",
			    consequence, name, program ? program : "rankflame");

	/* It must come before any allocator that the user preloads. */
	const char *others = g_environ_getenv(*environment, "LD_PRELOAD");
	g_autofree char *preloads = g_strjoin(":", agent, others && *others ? others : NULL, NULL);

	if (!others || !strstr(others, name))
		*environment = g_environ_setenv(*environment, "LD_PRELOAD", preloads, true);
	*environment = g_environ_setenv(*environment, AGENT_COLLECTOR_VARIABLE, address, true);
	return 0;
}

static void set_number(char ***environment, const char *name, uint64_t number)
{
	g_autofree char *text = g_strdup_printf("%" G_GUINT64_FORMAT, number);

	*environment = g_environ_setenv(*environment, name, text, true);
}

int environment_add_heap_agent(char ***environment, const char *address, uint64_t interval,
			       const struct identity *user, struct error *err)
{
	int code = preload(environment, HEAP_AGENT_FILE_NAME, address, user,
			   "the heap will be unseen", err);

	if (!code)
		set_number(environment, HEAP_INTERVAL_VARIABLE, interval);
	return code;
}

/* ROCr splits the list at spaces, and takes out quotes and backslashes. */
static void add_hsa_tool(char ***environment, const char *agent)
{
	const char *others = g_environ_getenv(*environment, AGENT_HSA_VARIABLE);
	g_autoptr(GString) tools = g_string_new(others);

	if (strstr(tools->str, AGENT_FILE_NAME))
		return;
	if (tools->len)
		g_string_append_c(tools, ' ');
	for (; *agent; agent++)
		g_string_append_printf(tools, "%s%c", strchr(" \"\\", *agent) ? "\\" : "", *agent);
	*environment = g_environ_setenv(*environment, AGENT_HSA_VARIABLE, tools->str, true);
}

/* A layer that the user has turned off stays off. The summary then says what is unseen. */
static void add_level_zero_entry(char ***environment, const char *agent)
{
	g_autofree char *directory = g_path_get_dirname(agent);
	g_autofree char *folder = g_build_filename(directory, ZE_ENTRY_FOLDER, NULL);
	const char *others = g_environ_getenv(*environment, "LD_LIBRARY_PATH");
	g_autofree char *path = g_strjoin(":", folder, others && *others ? others : NULL, NULL);

	/* ld.so would split it, and take a piece for a relative path. */
	if (strchr(folder, ';'))
		return;
	if (!others || !g_str_has_prefix(others, folder))
		*environment = g_environ_setenv(*environment, "LD_LIBRARY_PATH", path, true);
	*environment = g_environ_setenv(*environment, ZE_ENTRY_VARIABLE, "1", false);
	*environment = g_environ_setenv(*environment, ZE_TRACING_VARIABLE, "1", false);
}

int environment_add_agent(char ***environment, const char *address, const struct identity *user,
			  struct error *err)
{
	g_autofree char *program = g_file_read_link("/proc/self/exe", NULL);
	g_autofree char *agent = find_agent(program, AGENT_FILE_NAME, user);

	if (!agent)
		return fail(
			err, -ENOENT,
			"GPU work will be unseen, since the job's user cannot read " AGENT_FILE_NAME
			" beside %s: run make install, or pass --no-agent",
			program ? program : "rankflame");

	add_level_zero_entry(environment, agent);

	const char *others = g_environ_getenv(*environment, AGENT_LAYERS_VARIABLE);
	g_autofree char *layers =
		others && *others ? g_strjoin(":", others, agent, NULL) : g_strdup(agent);

	if (!others || !strstr(others, AGENT_FILE_NAME))
		*environment = g_environ_setenv(*environment, AGENT_LAYERS_VARIABLE, layers, true);
	add_hsa_tool(environment, agent);
	/* It names one library, so another tool's stays. */
	*environment = g_environ_setenv(*environment, AGENT_CUDA_VARIABLE, agent, false);
	*environment = g_environ_setenv(*environment, AGENT_COLLECTOR_VARIABLE, address, true);
	/* NVTX takes one tool, so the user's own stays. */
	*environment = g_environ_setenv(*environment, AGENT_NVTX_VARIABLE, agent, false);
	return 0;
}

int environment_add_timer(char ***environment, const char *address, unsigned int frequency_hz,
			  const struct identity *user, struct error *err)
{
	int filters = timer_try_filters(err);
	int code = filters < 0 ? filters
			       : preload(environment, TIMER_AGENT_FILE_NAME, address, user,
					 "the timer cannot sample", err);

	if (code)
		return code;
	set_number(environment, TIMER_RATE_VARIABLE, frequency_hz);
	if (filters)
		set_number(environment, TIMER_FILTERS_VARIABLE, filters);
	return 0;
}
