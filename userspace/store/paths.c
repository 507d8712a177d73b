#include "store/paths.h"

#include <errno.h>
#include <glib.h>
#include <string.h>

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
