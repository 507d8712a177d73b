#include "base/progress.h"

#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"

#define REPORT_INTERVAL_NS (100 * NS_PER_MS)
#define QUIET_START_NS (500 * NS_PER_MS)

static progress_listener *current_listener;
static bool line_shown;

void progress_listen(progress_listener *listener)
{
	current_listener = listener;
}

void progress_report(const char *activity, uint64_t done, uint64_t total)
{
	static uint64_t last_ns;

	if (!current_listener || now_ns() - last_ns < REPORT_INTERVAL_NS)
		return;
	last_ns = now_ns();
	current_listener(activity, done, total);
}

void progress_show(const char *activity, uint64_t done, uint64_t total)
{
	static uint64_t first_ns;

	if (!first_ns)
		first_ns = now_ns();
	if (now_ns() - first_ns < QUIET_START_NS || !isatty(STDERR_FILENO))
		return;
	fprintf(stderr, "\r\033[Krankflame: %s", activity);
	if (total)
		fprintf(stderr, " %.0f%%", 100.0 * (double)done / (double)total);
	line_shown = true;
}

void progress_clear(void)
{
	if (line_shown)
		fputs("\r\033[K", stderr);
	line_shown = false;
}
