#include "cli/options.h"

#include <getopt.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "cli/commands.h"

/* getopt_long() returns this plus the index of an option that has no letter. */
#define FIRST_LONG_OPTION 256

static void add_options(GArray *options, GPtrArray *values, const struct own_option *list)
{
	for (; list->name; list++) {
		struct option option = { list->name, required_argument, NULL,
					 FIRST_LONG_OPTION + values->len };

		g_array_append_val(options, option);
		g_ptr_array_add(values, list->value);
	}
}

static int complain_of_option(int code, char **argv)
{
	const char letter[] = { '-', optopt, '\0' };
	bool is_letter = optopt > 0 && optopt < FIRST_LONG_OPTION && optopt != 'h';
	const char *option = is_letter ? letter : argv[optind - 1];

	if (code == ':')
		complain("%s needs a value: see 'rankflame %s --help'", option, argv[0]);
	else
		complain("there is no option %s: 'rankflame %s --help' lists them", option,
			 argv[0]);
	return EXIT_USAGE;
}

static const char **value_of(const struct own_option *const *lists, const char *name)
{
	for (; *lists; lists++)
		for (const struct own_option *option = *lists; option->name; option++)
			if (!strcmp(option->name, name))
				return option->value;
	return NULL;
}

int options_parse(int argc, char **argv, const struct own_option *const *lists, char ***rest)
{
	const struct option help = { "help", no_argument, NULL, 'h' };
	g_autoptr(GArray) options = g_array_new(true, true, sizeof(struct option));
	g_autoptr(GPtrArray) values = g_ptr_array_new();
	const char **output = value_of(lists, "output");
	int code;

	g_array_append_val(options, help);
	for (; *lists; lists++)
		add_options(options, values, *lists);
	optind = 0;
	while ((code = getopt_long(argc, argv, output ? ":ho:" : ":h",
				   (struct option *)options->data, NULL)) != -1) {
		if (code == 'h')
			return OPTIONS_ASK_FOR_HELP;
		if (code == 'o' && output)
			*output = optarg;
		else if (code >= FIRST_LONG_OPTION)
			*(const char **)values->pdata[code - FIRST_LONG_OPTION] = optarg;
		else
			return complain_of_option(code, argv);
	}
	*rest = argv + optind;
	return OPTIONS_CONTINUE;
}

static const struct choice *choice_at(struct choices choices, size_t index)
{
	return (const void *)((const char *)choices.rows + index * choices.row_size);
}

const void *choose(struct choices choices, const char *name)
{
	g_autoptr(GString) names = g_string_new(NULL);

	for (size_t i = 0; i < choices.count; i++) {
		const struct choice *choice = choice_at(choices, i);

		if (!g_strcmp0(choice->name, name))
			return choice;
		g_string_append_printf(names, "%s%s", i ? ", " : "", choice->name);
	}
	if (name)
		complain("no such %s '%s': choose from %s", choices.what, name, names->str);
	else
		complain("--%s is missing: choose from %s", choices.what, names->str);
	return NULL;
}

void print_choices(struct choices choices)
{
	for (size_t i = 0; i < choices.count; i++)
		printf("      %-16s %s\n", choice_at(choices, i)->name,
		       choice_at(choices, i)->purpose);
}

/* pgrep and pidof separate them with white space. */
bool parse_pids(const char *text, GArray *pids)
{
	g_auto(GStrv) items = g_strsplit_set(text, ", \n", -1);
	size_t before = pids->len;
	bool is_good = true;

	for (char **item = items; *item && is_good; item++) {
		guint64 pid;

		if (**item &&
		    (is_good = g_ascii_string_to_unsigned(*item, 10, 1, G_MAXINT32, &pid, NULL)))
			g_array_append_vals(pids, &(pid_t){ pid }, 1);
	}
	if (is_good && pids->len > before)
		return true;
	complain("'%s' is no list of processes: give --pid their numbers, as in 4711,4712", text);
	return false;
}
