#include "collect/cpu_timers.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <stdbool.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/descriptors.h"
#include "collect/bpf_support.h"
#include "events.h"

#define CPUS_MAX (SAMPLE_RINGS_MAX * CPUS_PER_RING)
#define CPU_SET_BYTES (CPUS_MAX / 8)
#define OTHER_DESCRIPTORS 256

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

/* The kernel makes this directory anew each time. 0 if the CPU is offline, or sysfs is hidden. */
static uint64_t life_of(int cpu)
{
	g_autofree char *path = g_strdup_printf("/sys/devices/system/cpu/cpu%d/topology", cpu);
	struct stat status;

	return stat(path, &status) ? 0 : status.st_ino;
}

static int list_wanted(const struct cpu_timers *timers, cpu_set_t *cpus)
{
	if (!timers->is_node_wide)
		return sched_getaffinity(0, CPU_SET_BYTES, cpus) ? -errno : 0;

	int count = libbpf_num_possible_cpus();

	CPU_ZERO_S(CPU_SET_BYTES, cpus);
	for (int cpu = 0; cpu < count; cpu++)
		CPU_SET_S(cpu, CPU_SET_BYTES, cpus);
	return MIN(count, 0);
}

static int refuse_timer(struct error *err, int code, int missing)
{
	if (code == -EMFILE)
		return fail(err, code,
			    "each CPU's timer takes a descriptor, and only %d may be open: raise "
			    "ulimit -Hn to %d or more",
			    descriptors_limit(), descriptors_limit() + missing + OTHER_DESCRIPTORS);
	return bpf_explain(err, code == -EACCES ? -EPERM : code, "open a sampling timer");
}

static int open_missing(struct cpu_timers *timers, struct error *err)
{
	cpu_set_t cpus[CPUS_MAX / CPU_SETSIZE];
	int code = list_wanted(timers, cpus);

	if (code)
		return bpf_explain(err, code, "say which CPUs the job may use");
	for (size_t i = 0; i < timers->list->len; i++) {
		struct cpu_timer *timer = cpu_timer_at(timers, i);

		if (timer->fd >= 0 && timer->cpu_life != life_of(timer->cpu))
			close_fd(&timer->fd);
		if (timer->fd >= 0)
			CPU_CLR_S(timer->cpu, sizeof(cpus), cpus);
	}
	for (int cpu = 0; cpu < CPUS_MAX; cpu++) {
		if (!CPU_ISSET_S(cpu, sizeof(cpus), cpus))
			continue;

		struct cpu_timer timer = { .cpu = cpu, .cpu_life = life_of(cpu) };

		timer.fd = open_timer(cpu, timers->period_ns);
		if (timer.fd >= 0)
			g_array_append_val(timers->list, timer);
		else if (errno != ENODEV) /* which means offline */
			return refuse_timer(err, -errno, CPU_COUNT_S(sizeof(cpus), cpus));
	}
	return 0;
}

int cpu_timers_unbind(void)
{
	cpu_set_t cpus[CPUS_MAX / CPU_SETSIZE];

	/* A launcher can widen the binding that it inherits, but not the cpuset. */
	memset(cpus, 0xff, sizeof(cpus));
	return sched_setaffinity(0, sizeof(cpus), cpus) ? -errno : 0;
}

int cpu_timers_open(struct cpu_timers *timers, uint64_t period_ns, bool is_node_wide,
		    struct error *err)
{
	int code = cpu_timers_unbind();

	*timers = (struct cpu_timers){ g_array_new(false, false, sizeof(struct cpu_timer)),
				       period_ns, is_node_wide };
	g_array_set_clear_func(timers->list, close_timer);
	if (code)
		return bpf_explain(err, code, "say which CPUs the job may use");
	return open_missing(timers, err);
}

void cpu_timers_close(struct cpu_timers *timers)
{
	g_clear_pointer(&timers->list, g_array_unref);
}

static void switch_from(const struct cpu_timers *timers, size_t first, unsigned long request)
{
	for (size_t i = first; i < timers->list->len; i++)
		ioctl(cpu_timer_at(timers, i)->fd, request, 0);
}

void cpu_timers_start(const struct cpu_timers *timers)
{
	switch_from(timers, 0, PERF_EVENT_IOC_ENABLE);
}

void cpu_timers_stop(const struct cpu_timers *timers)
{
	switch_from(timers, 0, PERF_EVENT_IOC_DISABLE);
}

int cpu_timers_follow_hotplug(struct cpu_timers *timers, struct error *err)
{
	size_t before = timers->list->len;
	int code = open_missing(timers, err);

	switch_from(timers, before, PERF_EVENT_IOC_ENABLE);
	return code ? code : (int)(timers->list->len - before);
}
