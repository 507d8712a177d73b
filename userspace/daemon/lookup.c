#include "daemon/lookup.h"

#include <errno.h>
#include <inttypes.h>
#include <pwd.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analyze/load.h"
#include "base/clock.h"
#include "base/text.h"
#include "daemon/client.h"
#include "daemon/config.h"
#include "device/attributes.h"
#include "store/paths.h"

/* A file server's clock may be behind. */
#define CLOCK_SKEW_S 600

struct lookup {
	struct excerpt_order order;
	GPtrArray *files, *warnings;
};

static int choose_user(const char *name, int64_t *uid, struct error *err)
{
	const struct passwd *user = name ? getpwnam(name) : NULL;

	*uid = geteuid() ?: (int64_t)ANY_USER;
	if (user)
		*uid = user->pw_uid;
	else if (name && !g_ascii_string_to_signed(name, 10, 0, UINT32_MAX, uid, NULL))
		return fail(err, -ESRCH,
			    "there is no user '%.80s' on this node: give a name from getent "
			    "passwd, or a uid",
			    name);
	if (geteuid() && *uid != geteuid())
		return fail(err, -EPERM,
			    "only root may ask for another user's history: leave out --user");
	return 0;
}

static void add_parts(struct lookup *lookup, const char *folder, uid_t owner)
{
	g_autoptr(GPtrArray) found = g_ptr_array_new_with_free_func(store_file_free);
	struct error err;
	int code = store_find(folder, found, &err);

	if (code && code != -ENOENT)
		g_ptr_array_add(lookup->warnings, g_strdup(err.text));
	for (guint i = 0; i < found->len; i++) {
		struct store_file *file = found->pdata[i];
		struct stat status;

		file->is_a_users = owner != geteuid();
		file->uid = owner;
		if (store_is_history(file->run) && g_str_has_suffix(file->run, RUN_PART) &&
		    store_run_time(file->run) < lookup->order.until_ns &&
		    (stat(file->path, &status) ||
		     status.st_mtime + CLOCK_SKEW_S >= lookup->order.since_ns / NS_PER_S))
			g_ptr_array_add(lookup->files, g_steal_pointer(&found->pdata[i]));
	}
}

/* In a spool that all may write to, another user may have made the folder. */
static void add_user(struct lookup *lookup, const char *spool, const char *uid)
{
	g_autofree char *home = g_build_filename(spool, uid, NULL);
	g_autofree char *wanted = lookup->order.job ? store_escape_name(lookup->order.job) : NULL;
	g_auto(GStrv) jobs = NULL;
	struct stat status;

	if (lstat(home, &status))
		return;
	if (!S_ISDIR(status.st_mode) ||
	    !g_ascii_string_to_unsigned(uid, 10, status.st_uid, status.st_uid, NULL, NULL)) {
		if (lookup->order.uid != ANY_USER)
			g_ptr_array_add(lookup->warnings,
					g_strdup_printf("%s is not that user's own, and is left "
							"out: ask an admin to remove it",
							home));
		return;
	}
	jobs = wanted ? g_strdupv((char *[]){ wanted, NULL }) : attribute_names("", "%s", home);
	for (char **job = jobs; *job; job++) {
		g_autofree char *folder = g_build_filename(home, *job, NULL);

		add_parts(lookup, folder, status.st_uid);
	}
}

static void add_spool(struct lookup *lookup, const char *spool)
{
	g_autofree char *own = g_strdup_printf("%" PRId64, lookup->order.uid);
	g_auto(GStrv) uids = lookup->order.uid == ANY_USER ? attribute_names("", "%s", spool)
							   : g_strdupv((char *[]){ own, NULL });

	if (access(spool, X_OK))
		g_ptr_array_add(
			lookup->warnings,
			g_strdup_printf(
				"cannot read the spool in %s: %s; ask an admin to mount it here",
				spool, strerror(errno)));
	for (char **uid = uids; *uid; uid++)
		add_user(lookup, spool, *uid);
}

int lookup_load(const char *config_path, const struct selection *selection, GPtrArray *warnings,
		struct profile **profile, struct error *err)
{
	g_autoptr(owned_config) config = config_read(config_path, err);
	g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func(store_file_free);
	g_autofree char *job = selection->job ? text_printable(selection->job) : NULL;
	struct lookup lookup = { { .since_ns = selection->since_ns,
				   .until_ns = selection->until_ns ?: FOREVER,
				   .job = job },
				 files,
				 warnings };
	struct excerpt answer = { 0 };
	struct error silence;
	int code = config ? choose_user(selection->user, &lookup.order.uid, err) : -EINVAL;

	if (code)
		return code;
	if (config->spool)
		add_spool(&lookup, config->spool);
	code = client_ask_history(config->socket, &lookup.order, &answer, &silence);
	if (!code)
		g_ptr_array_add(files, answer.file);
	else if (code == -ENOTCONN && !config->spool)
		return fail(
			err, code,
			"%s, and no spool is set in " CONFIG_DEFAULT_PATH
			": name a recording's directory, or ask an admin to run 'rankflame daemon'",
			silence.text);
	else if (code != -ESRCH && code != -ENOTCONN && !files->len)
		return fail(err, code, "%s", silence.text);
	else if (code != -ESRCH && code != -ENOTCONN)
		g_ptr_array_add(warnings,
				g_strconcat("only the spool is read: ", silence.text, NULL));
	if (!files->len)
		return fail_to_find(err, selection, geteuid() ? "your history" : "the history");
	return profile_load_files(files, answer.start_ns, selection, warnings, profile, err);
}
