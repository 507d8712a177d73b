#include "collect/cpu_timers.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <stdbool.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "collect/bpf_support.h"
#include "events.h"

#define CPUS_MAX (SAMPLE_RINGS_MAX * CPUS_PER_RING)

static void close_timer(void *timer)
{
	close_fd(&((struct cpu_timer *)timer)->fd);
}

static int open_timer(int cpu, uint64_t period_ns)
{
	struct perf_event_attr attributes = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(attributes),
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = period_ns,
		.disabled = true,
		.exclude_idle = true,
		.mmap = true,
		.mmap2 = true,
		.comm = true,
		.comm_exec = true,
		/* Every record ends with its time. */
		.sample_type = PERF_SAMPLE_TIME,
		.sample_id_all = true,
		.use_clockid = true,
		.clockid = CLOCK_MONOTONIC,
		/* A file must be opened before a short-lived process is gone. */
		.watermark = true,
		.wakeup_watermark = 1,
	};

	return syscall(SYS_perf_event_open, &attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

int cpu_timers_open(uint64_t period_ns, GArray **timers, struct error *err)
{
	g_autoptr(GArray) opened = g_array_new(false, false, sizeof(struct cpu_timer));
	cpu_set_t cpus[CPUS_MAX / CPU_SETSIZE];

	g_array_set_clear_func(opened, close_timer);
	/* A launcher can widen the binding that it inherits, but not the cpuset. */
	memset(cpus, 0xff, sizeof(cpus));
	if (sched_setaffinity(0, sizeof(cpus), cpus) || sched_getaffinity(0, sizeof(cpus), cpus))
		return bpf_explain(err, -errno, "say which CPUs the job may use");
	for (int cpu = 0; cpu < CPUS_MAX; cpu++) {
		if (!CPU_ISSET_S(cpu, sizeof(cpus), cpus))
			continue;

		struct cpu_timer timer = { cpu, open_timer(cpu, period_ns) };

		if (timer.fd < 0)
			return bpf_explain(err, errno == EACCES ? -EPERM : -errno,
					   "open a sampling timer");
		g_array_append_val(opened, timer);
	}
	*timers = g_steal_pointer(&opened);
	return 0;
}

void cpu_timers_start(const GArray *timers)
{
	for (size_t i = 0; i < timers->len; i++)
		ioctl(cpu_timer_at(timers, i)->fd, PERF_EVENT_IOC_ENABLE, 0);
}

void cpu_timers_stop(const GArray *timers)
{
	for (size_t i = 0; i < timers->len; i++)
		ioctl(cpu_timer_at(timers, i)->fd, PERF_EVENT_IOC_DISABLE, 0);
}
