#include "binary/page_faults.h"

#include <errno.h>
#include <glib.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <unistd.h>

#define FETCH_BYTES (UINT64_C(128) << 10)

struct watched {
	uintptr_t start;
	size_t size;
	int fd;
};

/* NULL unless faults are caught. The worker has one thread. */
static GArray *mappings;

static void fetch_page(int number, siginfo_t *fault, void *context G_GNUC_UNUSED)
{
	static char discarded[FETCH_BYTES];
	int saved_errno = errno;

	for (guint i = 0; fault->si_code == BUS_ADRERR && i < mappings->len; i++) {
		const struct watched *each = &g_array_index(mappings, struct watched, i);
		uintptr_t offset = (uintptr_t)fault->si_addr - each->start;

		if (offset < each->size &&
		    pread(each->fd, discarded, FETCH_BYTES, (off_t)offset) > 0) {
			errno = saved_errno;
			return;
		}
	}
	signal(number, SIG_DFL);
	raise(number);
}

void page_faults_catch(void)
{
	sigset_t only;

	mappings = g_array_new(false, false, sizeof(struct watched));
	sigemptyset(&only);
	sigaddset(&only, SIGBUS);
	sigprocmask(SIG_UNBLOCK, &only, NULL);
	sigaction(SIGBUS, &(struct sigaction){ .sa_sigaction = fetch_page, .sa_flags = SA_SIGINFO },
		  NULL);
}

void page_faults_watch(const void *start, size_t size, int fd)
{
	struct watched mapping = { (uintptr_t)start, size, fd };

	if (mappings)
		g_array_append_val(mappings, mapping);
}

void page_faults_unwatch(int fd)
{
	for (guint i = 0; mappings && i < mappings->len; i++)
		if (g_array_index(mappings, struct watched, i).fd == fd)
			g_array_remove_index_fast(mappings, i);
}
