#include "collect/task_events.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/descriptors.h"

#define CPUS_MAX 8192
#define ALL_RINGS_BYTES (64U << 20)
#define SAMPLE_RING_MAX_BYTES (4U << 20)
/* A sample takes 64 KiB of it, however short its stack is. */
#define SAMPLE_RING_MIN_BYTES (256U << 10)
#define CHANGE_RING_FRACTION 4

static int open_event(struct perf_event_attr attributes, pid_t pid, int cpu)
{
	attributes.type = PERF_TYPE_SOFTWARE;
	attributes.size = sizeof(attributes);
	attributes.disabled = true;
	attributes.use_clockid = true;
	attributes.clockid = CLOCK_MONOTONIC;
	attributes.inherit = attributes.enable_on_exec = pid != 0;

	int fd = syscall(SYS_perf_event_open, &attributes, pid, cpu, -1, PERF_FLAG_FD_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

static struct perf_event_attr describe(const struct task_events *events, enum task_ring ring)
{
	if (ring == RING_OF_CHANGES)
		return (struct perf_event_attr){ .config = PERF_COUNT_SW_DUMMY,
						 .exclude_kernel = true,
						 .mmap = true,
						 .mmap2 = true,
						 .comm = true,
						 .comm_exec = true,
						 .task = true,
						 .sample_type = PERF_SAMPLE_TIME,
						 .sample_id_all = true };
	return (struct perf_event_attr){ .config = PERF_COUNT_SW_CPU_CLOCK,
					 .sample_period = events->period_ns,
					 .exclude_kernel = !events->sees_system_time,
					 .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
							PERF_SAMPLE_REGS_USER |
							PERF_SAMPLE_STACK_USER,
					 .sample_regs_user = SAMPLED_REGISTERS,
					 .sample_stack_user = STACK_COPY_BYTES };
}

static int refuse(struct error *err, int code)
{
	if (code == -EMFILE)
		return fail(
			err, code,
			"perf events take two descriptors for each command and CPU, and only %d "
			"may be open: raise ulimit -Hn, or use --sampler timer",
			descriptors_limit());
	if (code == -ENOMEM)
		return fail(err, code,
			    "perf events need more locked memory than this user has left: raise "
			    "ulimit -l, or use --sampler timer");
	return fail(err, code,
		    "the kernel refused to open a perf event (%s): it needs "
		    "kernel.perf_event_paranoid at 2 or less, and no seccomp filter against it; or "
		    "use --sampler timer",
		    strerror(-code));
}

static void close_rings(void *data)
{
	struct cpu_rings *rings = data;

	for (int ring = 0; ring < TASK_RING_COUNT; ring++) {
		struct perf_event_mmap_page *control = rings->controls[ring];

		if (control)
			munmap(control, control->data_offset + control->data_size);
		close_fd(&rings->fds[ring]);
	}
}

static int open_ring(struct cpu_rings *rings, enum task_ring ring, size_t bytes)
{
	struct perf_event_attr owner = { .config = PERF_COUNT_SW_DUMMY,
					 .exclude_kernel = true,
					 .watermark = true,
					 .wakeup_watermark =
						 ring == RING_OF_CHANGES ? 1 : bytes / 4 };

	if ((rings->fds[ring] = open_event(owner, 0, rings->cpu)) < 0)
		return rings->fds[ring];

	void *control = mmap(NULL, bytes + sysconf(_SC_PAGESIZE), PROT_READ | PROT_WRITE,
			     MAP_SHARED, rings->fds[ring], 0);

	/* Here EPERM means that the limit on locked memory is reached. */
	if (control == MAP_FAILED)
		return errno == EPERM ? -ENOMEM : -errno;
	rings->controls[ring] = control;
	return 0;
}

/* Of the CPUs that pid may use, for those that have none yet. */
static int add_rings(struct task_events *events, pid_t pid)
{
	cpu_set_t cpus[CPUS_MAX / CPU_SETSIZE];
	int code = sched_getaffinity(pid, sizeof(cpus), cpus) ? -errno : 0;

	for (guint i = 0; i < events->cpus->len; i++)
		CPU_CLR_S(g_array_index(events->cpus, struct cpu_rings, i).cpu, sizeof(cpus), cpus);
	for (int cpu = 0; cpu < CPUS_MAX && !code; cpu++) {
		struct cpu_rings rings = { cpu, { -1, -1 }, { NULL } };

		if (!CPU_ISSET_S(cpu, sizeof(cpus), cpus))
			continue;
		code = open_ring(&rings, RING_OF_CHANGES, events->ring_bytes / CHANGE_RING_FRACTION)
			       ?: open_ring(&rings, RING_OF_SAMPLES, events->ring_bytes);
		if (code)
			close_rings(&rings);
		else
			g_array_append_val(events->cpus, rings);
	}
	return code;
}

/* Halves the new rings until they fit into the locked memory. */
static int add_rings_that_fit(struct task_events *events, pid_t pid)
{
	guint before = events->cpus->len;
	int code;

	while ((code = add_rings(events, pid)) == -ENOMEM &&
	       events->ring_bytes > SAMPLE_RING_MIN_BYTES) {
		g_array_set_size(events->cpus, before);
		events->ring_bytes /= 2;
	}
	return code;
}

static int try_sampling(const struct task_events *events)
{
	cleanup(close_fd) int fd = open_event(describe(events, RING_OF_SAMPLES), 0, -1);

	return MIN(fd, 0);
}

int task_events_open(struct task_events *events, uint64_t period_ns, struct error *err)
{
	cpu_set_t cpus[CPUS_MAX / CPU_SETSIZE];

	*events = (struct task_events){
		.cpus = g_array_new(false, false, sizeof(struct cpu_rings)),
		.commands = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref),
		.period_ns = period_ns,
		.ring_bytes = SAMPLE_RING_MAX_BYTES,
		.sees_system_time = true,
	};
	g_array_set_clear_func(events->cpus, close_rings);
	events->sees_system_time = !try_sampling(events);

	int code = sched_getaffinity(0, sizeof(cpus), cpus) ? -errno : try_sampling(events);

	if (code)
		return refuse(err, code);
	while (events->ring_bytes > 2 * SAMPLE_RING_MIN_BYTES &&
	       events->ring_bytes * CPU_COUNT_S(sizeof(cpus), cpus) > ALL_RINGS_BYTES)
		events->ring_bytes /= 2;
	code = add_rings_that_fit(events, 0);
	return code ? refuse(err, code) : 0;
}

void task_events_close(struct task_events *events)
{
	g_clear_pointer(&events->commands, g_ptr_array_unref);
	g_clear_pointer(&events->cpus, g_array_unref);
}

int task_events_add(struct task_events *events, pid_t pid, struct error *err)
{
	g_autoptr(GArray) fds = g_array_new(false, false, sizeof(int));
	int code = add_rings_that_fit(events, pid);

	if (code)
		return refuse(err, code);
	g_array_set_clear_func(fds, (GDestroyNotify)close_fd);
	for (guint i = 0; i < events->cpus->len * TASK_RING_COUNT; i++) {
		const struct cpu_rings *rings =
			&g_array_index(events->cpus, struct cpu_rings, i / TASK_RING_COUNT);
		enum task_ring ring = i % TASK_RING_COUNT;
		int fd = open_event(describe(events, ring), pid, rings->cpu);

		if (fd < 0)
			return refuse(err, fd);
		g_array_append_val(fds, fd);
		if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, rings->fds[ring]))
			return refuse(err, -errno);
	}
	g_ptr_array_add(events->commands, g_steal_pointer(&fds));
	return 0;
}

static bool has_ended(const GArray *fds)
{
	struct pollfd event = { g_array_index(fds, int, RING_OF_SAMPLES), 0, 0 };

	return poll(&event, 1, 0) > 0 && (event.revents & POLLHUP);
}

void task_events_retire(struct task_events *events, bool all)
{
	for (guint i = events->commands->len; i-- > 0;) {
		const GArray *fds = events->commands->pdata[i];
		uint64_t cpu_ns;

		if (!all && !has_ended(fds))
			continue;
		/* The count has every heir's time in it, sampled or not. */
		for (guint j = RING_OF_SAMPLES; j < fds->len; j += TASK_RING_COUNT)
			if (read(g_array_index(fds, int, j), &cpu_ns, sizeof(cpu_ns)) > 0)
				events->ended_cpu_ns += cpu_ns;
		g_ptr_array_remove_index_fast(events->commands, i);
	}
}
