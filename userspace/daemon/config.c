#include "daemon/config.h"

#include <errno.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/clock.h"
#include "base/duration.h"
#include "base/size.h"
#include "daemon/address.h"
#include "daemon/seats.h"

#define FILE_BYTES_MAX (1 << 20)
#define TOKEN_LENGTH_MIN 16
#define TOKEN_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-._~+/="
#define TOKEN_CURE "make one with: (umask 077; head -c 24 /dev/urandom | base64 >FILE)"

struct key;
typedef bool value_reader(const struct key *key, const char *text, void *value);

struct key {
	const char *name, *initial;
	size_t offset;
	value_reader *read;
	const char *expected;
	uint64_t least, most;
};

static bool in_range(const struct key *key, const uint64_t *number)
{
	return *number >= key->least && *number <= (key->most ?: UINT64_MAX);
}

static bool read_switch(const struct key *key G_GNUC_UNUSED, const char *text, void *value)
{
	static const char *const words[] = { "off", "on", "no", "yes", "false", "true", "0", "1" };

	for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
		if (!g_ascii_strcasecmp(text, words[i])) {
			*(uint64_t *)value = i % 2;
			return true;
		}
	return false;
}

static bool read_count(const struct key *key, const char *text, void *value)
{
	return g_ascii_string_to_unsigned(text, 10, key->least, key->most, value, NULL);
}

/* max_age = 30 would be seconds, and cost a month of history. */
static bool read_duration(const struct key *key, const char *text, void *value)
{
	return *text && g_ascii_isalpha(text[strlen(text) - 1]) && duration_parse(text, value) &&
	       in_range(key, value);
}

static bool read_size(const struct key *key, const char *text, void *value)
{
	return size_parse(text, value) && in_range(key, value);
}

static bool read_text(const struct key *key, const char *text, void *value)
{
	bool is_unset =
		!*text || !g_ascii_strcasecmp(text, "off") || !g_ascii_strcasecmp(text, "none");

	g_free(*(char **)value);
	*(char **)value = is_unset ? NULL : g_strdup(text);
	return is_unset ? !key->least : strlen(text) <= key->most;
}

static bool read_path(const struct key *key, const char *text, void *value)
{
	return read_text(key, text, value) && (!*(char **)value || *text == '/');
}

static bool read_address(const struct key *key, const char *text, void *value)
{
	return read_text(key, text, value) &&
	       (!*(char **)value || address_parse(text, &(union address){ 0 }));
}

static bool read_url(const struct key *key, const char *text, void *value)
{
	return read_text(key, text, value) &&
	       (!*(char **)value || g_regex_match_simple("^https?://[^\\s/?#@]+(/[^\\s?#]*)?$",
							 text, G_REGEX_CASELESS | G_REGEX_RAW, 0));
}

static bool read_word(const struct key *key, const char *text, void *value)
{
	return read_text(key, text, value) && !text[strspn(text, TOKEN_CHARACTERS)];
}

/* clang-format off */
#define AT(member) offsetof(struct config, member)
#define SWITCH read_switch, "on or off", 0, 0
#define PATH(is_needed) read_path, "a path that begins with /", is_needed, PATH_MAX

static const struct key keys[] = {
	{ "directory", "/var/lib/rankflame", AT(directory), PATH(true) },
	{ "socket", CONFIG_DEFAULT_SOCKET, AT(socket), read_path,
	  "a path of up to 107 bytes that begins with /, or off", 0,
	  sizeof(((struct sockaddr_un *)0)->sun_path) - 1 },
	{ "cgroup", "", AT(cgroup), PATH(false) },
	{ "frequency", "19", AT(frequency_hz), read_count, "samples a second, from 1 to 1000", 1, 1000 },
	{ "window", "5m", AT(window_ns), read_duration, "a time from 100ms to 1h, such as 5m",
	  100 * NS_PER_MS, 3600 * NS_PER_S },
	{ "memory", "on", AT(has_memory), SWITCH },
	{ "memory_on_all_calls", "off", AT(slows_all_calls), SWITCH },
	{ "source_lines", "off", AT(has_lines), SWITCH },
	{ "gpu_probes", "off", AT(has_probes), SWITCH },
	{ "user_recordings", "8", AT(user_recordings), read_count, "a number from 0 to 64", 0, SEATS_MAX },
	{ "thin_after", "2h", AT(thin_after_ns), read_duration, "a time with its unit, such as 2h", 0, 0 },
	{ "thin_to", "1m", AT(thin_to_ns), read_duration, "a time from 1s to 1h, such as 1m",
	  NS_PER_S, 3600 * NS_PER_S },
	{ "max_age", "30d", AT(max_age_ns), read_duration, "a time of 1s or more with its unit, such as 30d",
	  NS_PER_S, 0 },
	{ "max_disk", "4G", AT(max_disk_bytes), read_size, "a size of 256k or more, such as 4G", 256 << 10, 0 },
	{ "max_memory", "512M", AT(max_memory_bytes), read_size, "a size of 8M or more, such as 512M", 8 << 20, 0 },
	{ "spool", "", AT(spool), PATH(false) },
	{ "spool_every", "1h", AT(spool_every_ns), read_duration, "a time of 1s or more, such as 1h", NS_PER_S, 0 },
	{ "metrics", "", AT(metrics), read_address,
	  "a numeric address and a port, such as 127.0.0.1:9742 or [::]:9742, or off", 0, 64 },
	{ "metrics_token_file", "", AT(metrics_token_file), PATH(false) },
	{ "metrics_max_series", "1024", AT(metrics_max_series), read_count, "a number from 1 to 65536", 1, 65536 },
	{ "pyroscope", "", AT(pyroscope), read_url,
	  "an address without a password, such as http://pyroscope.example:4040, or off", 0, 1024 },
	{ "pyroscope_tenant", "", AT(pyroscope_tenant), read_word, "a name of letters and digits", 0, 150 },
	{ "pyroscope_token_file", "", AT(pyroscope_token_file), PATH(false) },
};
/* clang-format on */

static void *value_of(struct config *config, const struct key *key)
{
	return (char *)config + key->offset;
}

void config_free(struct config *config)
{
	for (const struct key *key = keys; config && key < keys + G_N_ELEMENTS(keys); key++)
		if (key->read == read_path || key->read == read_address || key->read == read_url ||
		    key->read == read_word)
			g_free(*(char **)value_of(config, key));
	g_free(config);
}

/* Drops a comment and the spaces and quotes around the rest. NULL if a quote is not closed. */
static char *bare_value(char *text)
{
	char *end = g_strchug(text);

	if (*text == '"' || *text == '\'') {
		if (!(end = strchr(text + 1, *text)) || (*g_strchug(end + 1) && end[1] != '#'))
			return NULL;
		*end = '\0';
		return text + 1;
	}
	while (*end && !(*end == '#' && (end == text || g_ascii_isspace(end[-1]))))
		end++;
	*end = '\0';
	return g_strchomp(text);
}

static char *list_keys(void)
{
	GString *list = g_string_new(NULL);

	for (size_t i = 0; i < G_N_ELEMENTS(keys); i++)
		g_string_append_printf(list, "%s%s", i ? ", " : "", keys[i].name);
	return g_string_free(list, false);
}

static size_t find_key(const char *name)
{
	size_t index = 0;

	while (index < G_N_ELEMENTS(keys) && g_ascii_strcasecmp(keys[index].name, name) != 0)
		index++;
	return index;
}

/* set_on has, for each key, the number of the line that set it. */
static int read_line(struct config *config, char *line, unsigned int number, unsigned int *set_on,
		     struct error *err)
{
	char *equals;

	if (!*g_strstrip(line) || *line == '#' || *line == ';')
		return 0;
	if (!(equals = strchr(line, '=')))
		return fail(err, -EINVAL,
			    "'%.80s' is no setting: write key = value, or begin a comment with #",
			    line);
	*equals = '\0';

	size_t index = find_key(g_strdelimit(g_strchomp(line), "-", '_'));
	g_autofree char *choices = list_keys();

	if (index == G_N_ELEMENTS(keys))
		return fail(err, -EINVAL, "there is no key '%.80s': choose from %s", line, choices);

	const struct key *key = &keys[index];
	const char *value = bare_value(equals + 1);

	if (set_on[index])
		return fail(err, -EINVAL, "%s was set on line %u already: remove one of the two",
			    key->name, set_on[index]);
	if (!value)
		return fail(err, -EINVAL,
			    "the quotes of %s do not enclose its value: close them at its end",
			    key->name);
	if (!key->read(key, value, value_of(config, key)))
		return fail(err, -EINVAL, "%s cannot be '%.200s': give %s", key->name, value,
			    key->expected);
	set_on[index] = number;
	return 0;
}

/* For g_free(): with plain line ends and spaces, whatever an editor made of them. */
static char *normalise(const char *text, size_t size)
{
	bool is_utf16 = size >= 2 && (!memcmp(text, "\xff\xfe", 2) || !memcmp(text, "\xfe\xff", 2));
	g_autofree char *converted =
		is_utf16 ? g_convert(text, (gssize)size, "UTF-8", "UTF-16", NULL, &size, NULL)
			 : NULL;

	if (is_utf16 && !(text = converted))
		return NULL;
	if (memchr(text, '\0', size))
		return NULL;

	GString *plain = g_string_new_len(text, (gssize)size);

	g_string_replace(plain, "\xef\xbb\xbf", "", 0);
	g_string_replace(plain, "\xc2\xa0", " ", 0);
	g_string_replace(plain, "\r\n", "\n", 0);
	return g_strdelimit(g_string_free(plain, false), "\r", '\n');
}

struct config *config_parse(const char *text, size_t size, const char *name, struct error *err)
{
	g_autoptr(owned_config) config = g_new0(struct config, 1);
	g_autofree char *plain = normalise(text, size);
	g_auto(GStrv) lines = g_strsplit(plain ?: "", "\n", 0);
	unsigned int set_on[G_N_ELEMENTS(keys)] = { 0 };
	struct error problem;

	for (const struct key *key = keys; key < keys + G_N_ELEMENTS(keys); key++)
		key->read(key, key->initial, value_of(config, key));
	if (!plain) {
		fail(err, -EINVAL, "%s is not a text file: save it as UTF-8", name);
		return NULL;
	}
	for (unsigned int i = 0; lines[i]; i++)
		if (read_line(config, lines[i], i + 1, set_on, &problem)) {
			fail(err, -EINVAL, "%s, line %u: %s", name, i + 1, problem.text);
			return NULL;
		}
	if (config->metrics && !config->metrics_token_file) {
		fail(err, -EINVAL,
		     "%s, line %u: metrics show every user's jobs, and need a token: set "
		     "metrics_token_file",
		     name, set_on[find_key("metrics")]);
		return NULL;
	}
	return g_steal_pointer(&config);
}

/* Returns a negative errno. */
static int read_file(const char *path, GString *text, struct stat *status)
{
	FILE *file = fopen(path, "re");
	char piece[4096];
	size_t size;

	if (!file)
		return -errno;
	while (text->len <= FILE_BYTES_MAX && (size = fread(piece, 1, sizeof(piece), file)))
		g_string_append_len(text, piece, (gssize)size);

	int code = ferror(file) || fstat(fileno(file), status) ? -errno
		   : text->len > FILE_BYTES_MAX		       ? -EFBIG
							       : 0;

	fclose(file);
	return code;
}

struct config *config_read(const char *path, struct error *err)
{
	const char *variable = getenv(CONFIG_VARIABLE);
	const char *named = path ?: variable && *variable ? variable : NULL;
	g_autoptr(GString) text = g_string_new(NULL);
	int code = read_file(path = named ?: CONFIG_DEFAULT_PATH, text, &(struct stat){ 0 });

	if (!code || (code == -ENOENT && !named))
		return config_parse(text->str, text->len, path, err);
	fail(err, code,
	     "cannot read the settings in %s: %s; name a file that you can read with --config",
	     path, strerror(-code));
	return NULL;
}

char *config_read_token(const char *path, struct error *err)
{
	g_autoptr(GString) text = g_string_new(NULL);
	struct stat status = { 0 };
	int code = read_file(path, text, &status);
	g_autofree char *token = g_strstrip(normalise(text->str, text->len) ?: g_strdup(""));

	if (code)
		fail(err, code, "cannot read the token in %s: %s; " TOKEN_CURE, path,
		     strerror(-code));
	else if (status.st_mode & S_IRWXO)
		fail(err, -EPERM,
		     "every user may read or change the token in %s: chmod o= it, and choose a new "
		     "one",
		     path);
	else if (strlen(token) < TOKEN_LENGTH_MIN || token[strspn(token, TOKEN_CHARACTERS)])
		fail(err, -EINVAL,
		     "the token in %s is not one word of %d characters or more: " TOKEN_CURE, path,
		     TOKEN_LENGTH_MIN);
	else
		return g_steal_pointer(&token);
	return NULL;
}
