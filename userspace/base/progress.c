#include "base/progress.h"

#include <glib.h>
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
	static GMutex lock;
	static uint64_t last_ns, last_measured_ns;

	if (!current_listener || !g_mutex_trylock(&lock))
		return;

	uint64_t time_ns = now_ns();

	/* Work that cannot say how far it is must not drown out work that can. */
	if (time_ns - last_ns >= REPORT_INTERVAL_NS &&
	    (total || time_ns - last_measured_ns >= QUIET_START_NS)) {
		last_ns = time_ns;
		last_measured_ns = total ? time_ns : last_measured_ns;
		current_listener(activity, done, total);
	}
	g_mutex_unlock(&lock);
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
