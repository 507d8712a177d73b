#include "daemon/own_use.h"

#include <sys/resource.h>
#include <sys/time.h>
#include <unistd.h>

#include "base/clock.h"
#include "device/attributes.h"

void own_use_add(struct own_use *use, pid_t pid)
{
	g_autofree char *status = pid > 0 ? attribute_text("/proc/%d/status", pid) : NULL;
	g_autofree char *kib = value_of_key(status, "RssAnon:");

	use->cpu_ns += process_cpu_ns(pid);
	use->bytes += kib ? g_ascii_strtoull(kib, NULL, 10) * 1024 : 0;
}

struct own_use own_use_read(void)
{
	struct rusage ended = { 0 };
	struct timeval sum;

	getrusage(RUSAGE_CHILDREN, &ended);
	timeradd(&ended.ru_utime, &ended.ru_stime, &sum);

	struct own_use use = { sum.tv_sec * NS_PER_S + sum.tv_usec * NS_PER_US, 0 };

	own_use_add(&use, getpid());
	return use;
}
