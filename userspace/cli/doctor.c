/* doctor.c - say what can be recorded on this node, and how to mend the rest. */
#include <stdlib.h>

#include "base/cleanup.h"
#include "base/descriptors.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "doctor/checkup.h"
#include "launch/environment.h"
#include "output/layout.h"
#include "output/table_formats.h"

#define NAME_WIDTH 17
#define VERDICT_WIDTH 8

static const char *const verdicts[] = {
	[PART_WORKS] = "works",
	[PART_FAILS] = "fails",
	[PART_LIMITED] = "limited",
	[PART_ABSENT] = "absent",
};

static const struct column columns[] = {
	{ "part", CELL_TEXT, NULL },
	{ "status", CELL_TEXT, NULL },
	{ "detail", CELL_NAME, NULL },
};

static void write_page(const struct table *table, FILE *out)
{
	for (size_t i = 0; i < table_row_count(table); i++) {
		const struct cell *row = table_row(table, i);

		print_paragraph(out, NAME_WIDTH + VERDICT_WIDTH + 2, "%-*s %-*s %s", NAME_WIDTH,
				row[0].text, VERDICT_WIDTH, row[1].text, row[2].text);
	}
}

static const struct format {
	struct choice choice;
	void (*write)(const struct table *table, FILE *out);
} formats[] = {
	{ { "text", "for people (the default)" }, write_page },
	{ { "csv", "with one header line" }, table_write_csv },
	{ { "json", "an array of objects" }, table_write_json },
};

static void print_help(void)
{
	puts("Usage: rankflame doctor [--format FORMAT] [--module FILE]\n\n"
	     "Records a few short children, and says what works on this node and how to mend the\n"
	     "rest. Run it as you would run 'rankflame record'. Exits with 1 if anything fails.\n\n"
	     "  --format FORMAT    one of:");
	print_choices(CHOICES("format", formats));
	puts("  --module FILE      check that this rankflame.ko fits the running kernel\n"
	     "  -h, --help         show this help");
}

static int print_parts(const GArray *parts, const struct format *format)
{
	g_autoptr(owned_table) table = table_new(columns, G_N_ELEMENTS(columns));
	int status = EXIT_SUCCESS;

	for (guint i = 0; i < parts->len; i++) {
		const struct part *part = &g_array_index(parts, struct part, i);

		table_add(table, text_cell(part->name), text_cell(verdicts[part->verdict]),
			  text_cell(part->detail));
		if (part->verdict == PART_FAILS)
			status = EXIT_FAILURE;
	}
	format->write(table, stdout);
	return fflush(stdout) ? EXIT_FAILURE : status;
}

static int examine(const struct format *format, const char *module_file)
{
	struct identity user;
	struct error err;

	descriptors_reserve_standard();
	if (identity_of_caller(&user, &err)) {
		complain("%s", err.text);
		return EXIT_FAILURE;
	}

	g_auto(GStrv) environment = environment_of_caller(&user);
	struct checkup checkup = { .setting = { &user, environment, .record = record_for },
				   .module_file = module_file };

	checkup_run(&checkup);

	int status = print_parts(checkup.parts, format);

	checkup_release(&checkup);
	identity_release(&user);
	return status;
}

int doctor_command(int argc, char **argv)
{
	const char *format_name = formats[0].choice.name, *module_file = NULL;
	const struct own_option options[] = { { "format", &format_name },
					      { "module", &module_file },
					      { 0 } };
	char **rest;
	int status =
		options_parse(argc, argv, (const struct own_option *[]){ options, NULL }, &rest);

	if (status == OPTIONS_ASK_FOR_HELP) {
		print_help();
		return EXIT_SUCCESS;
	}
	if (status != OPTIONS_CONTINUE)
		return status;
	if (*rest) {
		complain("doctor takes no '%s': 'rankflame doctor --help' lists its options",
			 *rest);
		return EXIT_USAGE;
	}

	const struct format *format = choose(CHOICES("format", formats), format_name);

	return format ? examine(format, module_file) : EXIT_USAGE;
}
