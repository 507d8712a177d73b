#include "store/paths.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"

/* What is not plain becomes %XX, and so does a dot that would hide the file or end the host. */
static void append_escaped(GString *name, const char *text, bool keep_dots)
{
	for (; text && *text; text++) {
		bool is_plain = g_ascii_isalnum(*text) || *text == '-' || *text == '_' ||
				(*text == '.' && keep_dots && name->len);

		if (is_plain)
			g_string_append_c(name, *text);
		else
			g_string_append_printf(name, "%%%02X", (unsigned char)*text);
	}
}

char *store_run_id(int64_t real_ns, const char *suffix)
{
	time_t seconds = real_ns / NS_PER_S;
	char text[32];

	strftime(text, sizeof(text), "%Y%m%dT%H%M%S", gmtime_r(&seconds, &(struct tm){ 0 }));
	return g_strdup_printf("%s%03dZ-%s", text, (int)(real_ns % NS_PER_S / NS_PER_MS), suffix);
}

int64_t store_run_time(const char *run)
{
	struct tm time = { 0 };
	const char *rest = strptime(run, "%Y%m%dT%H%M%S", &time);
	int64_t seconds = timegm(&time);

	if (!rest || strspn(rest, G_CSET_DIGITS) != 3 || seconds < 0 ||
	    seconds >= INT64_MAX / NS_PER_S)
		return 0;
	return seconds * NS_PER_S + g_ascii_strtoll(rest, NULL, 10) * NS_PER_MS;
}

bool store_is_history(const char *run)
{
	return g_str_has_suffix(run, "Z-" RUN_WINDOW) || g_str_has_suffix(run, "Z-" RUN_THINNED) ||
	       g_str_has_suffix(run, "Z-" RUN_PART);
}

char *store_escape_name(const char *text)
{
	GString *name = g_string_new(NULL);

	append_escaped(name, text, true);
	return g_string_free(name, false);
}

char *store_log_name(const char *host, const char *run)
{
	GString *name = g_string_new(NULL);

	append_escaped(name, host, true);
	g_string_append_c(name, '.');
	append_escaped(name, run, false);
	g_string_append(name, STORE_LOG_SUFFIX);
	return g_string_free(name, false);
}

char *store_sealed_path(const char *log_path)
{
	int length = strlen(log_path);

	if (g_str_has_suffix(log_path, STORE_LOG_SUFFIX))
		length -= strlen(STORE_LOG_SUFFIX);
	return g_strdup_printf("%.*s" STORE_SEALED_SUFFIX, length, log_path);
}

static char *unescape(const char *start, const char *end)
{
	char *text = g_uri_unescape_segment(start, end, NULL);

	return text ? text : g_strndup(start, end - start);
}

bool store_parse_name(const char *name, char **host, char **run)
{
	if (!g_str_has_suffix(name, STORE_LOG_SUFFIX) &&
	    !g_str_has_suffix(name, STORE_SEALED_SUFFIX))
		return false;

	const char *suffix = strrchr(name, '.');
	const char *dot = memrchr(name, '.', suffix - name);

	if (!dot || dot + 1 == suffix)
		return false;
	*host = unescape(name, dot);
	*run = unescape(dot + 1, suffix);
	return true;
}

const char *store_cure_for(int code)
{
	switch (-code) {
	case ENOSPC:
	case EDQUOT:
		return "free some space there, or record elsewhere with -o";
	case EFBIG:
		return "raise the limit on file sizes with ulimit -f";
	case EACCES:
	case EPERM:
	case EROFS:
	case ENOTDIR:
	case ENOENT:
		return "name a directory that you can write with -o";
	case EEXIST:
		return "record into another directory with -o";
	default:
		return "record to another file system with -o";
	}
}

static int rename_without_replacing(const char *from, const char *to)
{
	if (!renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE))
		return 0;
	if (errno != EINVAL && errno != ENOSYS)
		return -errno;
	/* NFS and Lustre lack that flag, and some file systems have no links either. */
	if (!link(from, to)) {
		unlink(from);
		return 0;
	}
	if (errno == EEXIST || !access(to, F_OK))
		return -EEXIST;
	return rename(from, to) ? -errno : 0;
}

int store_publish(int fd, const char *temporary, const char *path)
{
	return fsync(fd) && errno != EINVAL ? -errno : rename_without_replacing(temporary, path);
}
