#include "doctor/checkup.h"

#include <stdarg.h>

#include "base/text.h"

static void release_part(void *data)
{
	struct part *part = data;

	g_free(part->name);
	g_free(part->detail);
}

void checkup_add(struct checkup *checkup, const char *name, enum verdict_on_part verdict,
		 const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);

	g_autofree char *detail = g_strdup_vprintf(format, arguments);
	struct part part = { g_strdup(name), verdict, text_printable(detail) };

	va_end(arguments);
	g_array_append_val(checkup->parts, part);
}

void checkup_run(struct checkup *checkup)
{
	checkup->parts = g_array_new(false, false, sizeof(struct part));
	g_array_set_clear_func(checkup->parts, release_part);
	check_sampling(checkup);
	check_memory(checkup);
	check_gpus(checkup);
	check_runtimes(checkup);
	check_module(checkup);
}

void checkup_release(struct checkup *checkup)
{
	g_clear_pointer(&checkup->parts, g_array_unref);
	trial_release(&checkup->launched);
}
