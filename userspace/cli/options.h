/* options.h - options that take a value, and values that are one of a list. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stddef.h>

/* An option of the command's own, which takes a value. A list of them ends with a NULL name. */
struct own_option {
	const char *name;
	const char **value;
};

#define OPTIONS_CONTINUE (-1)
#define OPTIONS_ASK_FOR_HELP (-2)

/*
 * lists ends with NULL. An option called output is also -o. *rest gets the other words. Returns one
 * of the above, or the exit status once it has complained.
 */
int options_parse(int argc, char **argv, const struct own_option *const *lists, char ***rest);

/* The first members of each row of a list of choices. */
struct choice {
	const char *name, *purpose;
};

struct choices {
	const char *what;
	const void *rows;
	size_t count, row_size;
};

#define CHOICES(what, rows) ((struct choices){ what, rows, G_N_ELEMENTS(rows), sizeof((rows)[0]) })

/* The row with that name. If there is none, or name is NULL, it complains and returns NULL. */
const void *choose(struct choices choices, const char *name);
void print_choices(struct choices choices);

/* Appends the value of --pid to an array of pid_t, or complains. */
bool parse_pids(const char *text, GArray *pids);
