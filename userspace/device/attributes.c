#include "device/attributes.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <string.h>

#include "base/cleanup.h"

#define TEXT_BYTES_MAX 16384
#define MEASURED_LIMIT (INT64_C(1) << 62)

#define FORMATTED(format)                                         \
	({                                                        \
		va_list arguments;                                \
		va_start(arguments, format);                      \
		char *text = g_strdup_vprintf(format, arguments); \
		va_end(arguments);                                \
		text;                                             \
	})

char *attribute_text(const char *path_format, ...)
{
	g_autofree char *path = FORMATTED(path_format);
	cleanup(close_fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
	char content[TEXT_BYTES_MAX];
	size_t size = 0;
	ssize_t count;

	if (fd < 0)
		return NULL;
	while ((count = read(fd, content + size, sizeof(content) - size)) > 0) {
		size += count;
		if (size == sizeof(content)) {
			errno = EFBIG;
			return NULL;
		}
	}
	return count < 0 ? NULL : g_strstrip(g_strndup(content, size));
}

int64_t attribute_number(const char *path_format, ...)
{
	g_autofree char *path = FORMATTED(path_format);
	g_autofree char *content = attribute_text("%s", path);

	return measured_parse(content, NULL);
}

char *attribute_link_name(const char *path_format, ...)
{
	g_autofree char *path = FORMATTED(path_format);
	g_autofree char *target = g_file_read_link(path, NULL);

	return target ? g_path_get_basename(target) : NULL;
}

static int compare_names(const void *a, const void *b)
{
	return strverscmp(*(char *const *)a, *(char *const *)b);
}

char **attribute_names(const char *prefix, const char *path_format, ...)
{
	g_autofree char *path = FORMATTED(path_format);
	g_autoptr(GDir) directory = g_dir_open(path, 0, NULL);
	GPtrArray *names = g_ptr_array_new();

	for (const char *name; directory && (name = g_dir_read_name(directory));)
		if (g_str_has_prefix(name, prefix))
			g_ptr_array_add(names, g_strdup(name));
	g_ptr_array_sort(names, compare_names);
	g_ptr_array_add(names, NULL);
	return (char **)g_ptr_array_free(names, false);
}

int64_t measured_parse(const char *text, const char **end)
{
	char *rest;

	if (end)
		*end = "";
	if (!text || !g_ascii_isdigit(*text))
		return NOT_MEASURED;

	uint64_t value = g_ascii_strtoull(text, &rest, g_str_has_prefix(text, "0x") ? 16 : 10);

	if (end)
		*end = rest;
	return value < MEASURED_LIMIT && (end || !*rest) ? (int64_t)value : NOT_MEASURED;
}

int64_t measured_sum(int64_t a, int64_t b)
{
	return a < 0 || b < 0 || a >= MEASURED_LIMIT - b ? NOT_MEASURED : a + b;
}

int64_t measured_product(int64_t a, int64_t b)
{
	int64_t product;

	if (a < 0 || b < 0 || __builtin_mul_overflow(a, b, &product) || product >= MEASURED_LIMIT)
		return NOT_MEASURED;
	return product;
}

int64_t measured_quotient(int64_t value, int64_t divisor)
{
	return value < 0 || divisor <= 0 ? NOT_MEASURED : (value + divisor / 2) / divisor;
}

char *value_of_key(const char *text, const char *key)
{
	size_t length = strlen(key);

	for (const char *line = text; line && *line; line += *line == '\n') {
		const char *end = strchrnul(line, '\n');

		if (!strncmp(line, key, length) && (line[length] == ' ' || line[length] == '\t'))
			return g_strstrip(g_strndup(line + length, end - line - length));
		line = end;
	}
	return NULL;
}
