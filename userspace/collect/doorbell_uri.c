#include "collect/doorbell_uri.h"

#include <glib.h>
#include <string.h>

#include "device/attributes.h"

#define FILE_SCHEME "file://"

static int64_t take_number(const char **text, const char *key)
{
	return g_str_has_prefix(*text, key) ? measured_parse(*text + strlen(key), text)
					    : NOT_MEASURED;
}

bool doorbell_uri_parse(const char *text, struct code_uri *uri)
{
	const char *range = strpbrk(text, "#?"), *rest = range ? range + 1 : "";
	struct code_uri found = { .end = UINT64_MAX };

	if (range) {
		int64_t start = take_number(&rest, "offset=");
		int64_t size = start < 0 ? 0 : take_number(&rest, "&size=");

		if (size <= 0 || *rest)
			return false;
		found.start = start;
		found.end = found.start + size;
	}
	if (g_str_has_prefix(text, FILE_SCHEME "/"))
		found.path = g_uri_unescape_segment(text + strlen(FILE_SCHEME), range, NULL);
	if (!found.path && !(range && g_str_has_prefix(text, "memory://")))
		return false;
	*uri = found;
	return true;
}
