#include "daemon/config.h"

#include "base/clock.h"
#include "damaged_text.h"
#include "fuzz_rounds.h"
#include "known_store.h"

#define EXAMPLE "tools/daemon/rankflame.conf"
#define PLAIN "# a comment\nmax_age = 2d\n\nspool = /a b/c#d\nmemory = off\nmax_disk = 1G\n"

static struct config *parse(const char *text, struct error *err)
{
	return config_parse(text, strlen(text), "conf", err);
}

static void assert_is_plain(struct config *parsed)
{
	g_autoptr(owned_config) config = parsed;

	assert_non_null(config);
	assert_int_equal(config->max_age_ns, NS_PER_S * 2 * 86400);
	assert_string_equal(config->spool, "/a b/c#d");
	assert_false(config->has_memory);
	assert_int_equal(config->max_disk_bytes, 1 << 30);
	assert_int_equal(config->frequency_hz, 19);
}

static void it_reads_the_same_however_it_was_typed(G_GNUC_UNUSED void **state)
{
	static const char *const texts[] = {
		PLAIN,
		"\xef\xbb\xbfmax_age = 2d\r\nspool = /a b/c#d\r\nmemory = off\r\nmax_disk = 1G",
		"max_age=2d\rspool=/a b/c#d\rmemory=0\rmax_disk=1g\r",
		(" \tMax-Age\t=  2 Days  # old\n; x\nSPOOL = \"/a b/c#d\" # q\nMemory\xc2\xa0= NO "
		 "\nMAX_DISK = '1 GiB'\n \n"),
	};
	size_t size;
	g_autofree char *wide = g_convert(PLAIN, -1, "UTF-16", "UTF-8", NULL, &size, NULL);

	for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
		assert_is_plain(parse(texts[i], NULL));
	assert_is_plain(config_parse(wide, size, "conf", NULL));
}

static void a_mistake_is_named_with_its_line(G_GNUC_UNUSED void **state)
{
	static const char *const cases[][2] = {
		{ "\r\n\r\nwindwo = 1m",
		  "conf, line 3: there is no key 'windwo': choose from directory," },
		{ "[daemon]", "line 1: '[daemon]' is no setting" },
		{ "window = 1m\nWindow = 2m", "line 2: window was set on line 1 already" },
		{ "max_age = 30",
		  "max_age cannot be '30': give a time of 1s or more with its unit" },
		{ "max_disk = 10", "max_disk cannot be '10'" },
		{ "frequency = 0", "from 1 to 1000" },
		{ "window = 2h", "from 100ms to 1h" },
		{ "memory = maybe", "on or off" },
		{ "spool = relative", "begins with /" },
		{ "directory =", "directory cannot be ''" },
		{ "spool = \"/open", "quotes" },
		{ "metrics = :9742", "127.0.0.1:9742" },
		{ "\nmetrics = [::1]:9742", "line 2: metrics show every user's jobs" },
		{ "pyroscope = file:///etc/shadow", "such as http://" },
		{ "pyroscope = http://a:secret@host", "without a password" },
		{ "pyroscope_tenant = a: b", "letters and digits" },
	};
	struct error err;

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		assert_null(parse(cases[i][0], &err));
		assert_says(err.text, cases[i][1]);
	}
	assert_null(config_parse("a\0b", 3, "conf", &err));
	assert_says(err.text, "not a text file");
}

/* For g_free(): the example, with each of its settings in force. */
static char *read_example(void)
{
	g_autoptr(GRegex) setting = g_regex_new("^#(?=\\w+ =)", G_REGEX_MULTILINE, 0, NULL);
	g_autofree char *text = NULL;

	assert_true(g_file_get_contents(EXAMPLE, &text, NULL, NULL));
	return g_regex_replace_literal(setting, text, -1, 0, "", 0, NULL);
}

static void the_example_has_every_key_with_its_default(G_GNUC_UNUSED void **state)
{
	g_autofree char *text = read_example();
	g_autoptr(owned_config) example = parse(text, NULL);
	g_autoptr(owned_config) defaults = parse("", NULL);
	struct error err;

	assert_non_null(example);
	assert_string_equal(example->directory, defaults->directory);
	assert_string_equal(example->socket, defaults->socket);
	assert_memory_equal(&example->cgroup, &defaults->cgroup,
			    sizeof(*example) - offsetof(struct config, cgroup));
	assert_null(parse("x = 1", &err));

	g_auto(GStrv) keys = g_strsplit(strstr(err.text, "from ") + strlen("from "), ", ", 0);

	for (char **key = keys; *key; key++) {
		g_autofree char *line = g_strdup_printf("\n%s = ", *key);

		assert_non_null(strstr(text, line));
	}
}

static void damaged_text_is_refused_or_in_range(G_GNUC_UNUSED void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (long round = 0; round < fuzz_rounds(3000); round++) {
		g_autofree char *text =
			damaged_text(random, PLAIN "metrics = '[::1]:1'\nmetrics_token_file = "
						   "/t\nwindow = 1m\npyroscope = http://a/\n");
		struct error err;
		g_autoptr(owned_config) config = parse(text, &err);

		if (config)
			assert_in_range(config->window_ns, 100 * NS_PER_MS, 3600 * NS_PER_S);
		else
			assert_says(err.text, "conf");
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(it_reads_the_same_however_it_was_typed),
		cmocka_unit_test(a_mistake_is_named_with_its_line),
		cmocka_unit_test(the_example_has_every_key_with_its_default),
		cmocka_unit_test(damaged_text_is_refused_or_in_range),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
