/* error.h - an error carries what was tried, on what, and the cure. Only commands print it. */
#pragma once

struct error {
	char text[1024];
};

/* Sets the text and returns code, a negative errno. err may be NULL. */
int fail(struct error *err, int code, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* Prints "rankflame: ..." on standard error, as one line that is safe for a terminal. */
void complain(const char *format, ...) __attribute__((format(printf, 1, 2)));
