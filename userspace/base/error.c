#include "base/error.h"

#include <glib.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"

int fail(struct error *err, int code, const char *format, ...)
{
	char text[sizeof(err->text)]; /* an argument may be the earlier text */
	va_list arguments;

	if (!err)
		return code;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	g_strlcpy(err->text, text, sizeof(err->text));
	return code;
}

void complain(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *text = g_strdup_vprintf(format, arguments);
	va_end(arguments);

	g_autofree char *safe = text_printable(text);

	fprintf(stderr, "rankflame: %s\n", safe);
}
