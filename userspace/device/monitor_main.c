/* monitor_main.c - the monitor's own side: a thread for each GPU, and one for the processes. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/descriptors.h"
#include "device/gpu_reader.h"
#include "device/monitor.h"

/* Readings come close together at first, for short runs. */
#define FIRST_PAUSE_NS (100 * NS_PER_MS)
#define PAUSE_NS NS_PER_S

static GArray *gpus;
static GAsyncQueue *watch_orders; /* a GArray of them for each packet, and an empty one to end */
static GMutex lock;
static GCond ending;
static bool has_ended;

static void send_report(struct monitor_report *report, const struct gpu *gpu)
{
	g_strlcpy(report->address, gpu ? gpu->address : "", sizeof(report->address));
	report->time_ns = now_ns();
	if (TEMP_FAILURE_RETRY(send(MONITOR_SOCKET_FD, report, sizeof(*report), MSG_NOSIGNAL)) < 0)
		_exit(EXIT_FAILURE);
}

/* False if the end came first. */
static bool sleep_until(uint64_t time_ns)
{
	g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&lock);

	while (!has_ended && g_cond_wait_until(&ending, &lock, (int64_t)(time_ns / NS_PER_US)))
		continue;
	return !has_ended;
}

static bool is_same_identity(const struct gpu_identity *a, const struct gpu_identity *b)
{
	return !strcmp(a->driver, b->driver) && !strcmp(a->name, b->name) &&
	       a->memory_bytes == b->memory_bytes && !strcmp(a->problem, b->problem);
}

static void report_reading(const struct gpu *gpu, struct gpu_reader *reader,
			   struct gpu_identity *reported)
{
	struct monitor_report report = { .kind = REPORT_READING };
	uint64_t start_ns = now_ns();

	if (!gpu_reader_read(reader, &report.reading))
		return;
	if (!is_same_identity(reported, gpu_reader_identity(reader))) {
		*reported = *gpu_reader_identity(reader);
		send_report(&(struct monitor_report){ REPORT_IDENTITY, .identity = *reported },
			    gpu);
	}
	/* After a stall, nobody knows of which moment the figures are. */
	if (now_ns() - start_ns > PAUSE_NS)
		report.reading = NO_READING;
	send_report(&report, gpu);
}

/* A reading after the job's end would pass for its last second, so only a very short run has one.
 */
static void *follow_gpu(void *data)
{
	const struct gpu *gpu = data;
	struct gpu_reader *reader = gpu_reader_new(gpu);
	struct gpu_identity reported = { 0 };
	uint64_t pause_ns = FIRST_PAUSE_NS;

	report_reading(gpu, reader, &reported);
	while (sleep_until(now_ns() + pause_ns)) {
		report_reading(gpu, reader, &reported);
		pause_ns = MIN(2 * pause_ns, PAUSE_NS);
	}
	if (pause_ns == FIRST_PAUSE_NS)
		report_reading(gpu, reader, &reported);
	send_report(&(struct monitor_report){ .kind = REPORT_GPU_DONE }, gpu);
	gpu_reader_free(reader);
	return NULL;
}

static void report_share(void *unused G_GNUC_UNUSED, struct sharer sharer, int gpu,
			 const struct gpu_share *share)
{
	send_report(&(struct monitor_report){ REPORT_SHARE, .process = sharer.process,
					      .pid = sharer.pid, .share = *share },
		    gpu == NO_GPU ? NULL : &g_array_index(gpus, struct gpu, gpu));
}

/* False at the end. This process holds render nodes too, and may be among the recorded. */
static bool obey_until(struct scanner *scanner, uint64_t time_ns)
{
	uint64_t wait_ns = MIN(time_ns - MIN(time_ns, now_ns()), 60 * NS_PER_S);
	GArray *orders = g_async_queue_timeout_pop(watch_orders, wait_ns / NS_PER_US + 1);

	for (; orders; orders = g_async_queue_try_pop(watch_orders)) {
		bool is_end = !orders->len;

		for (size_t i = 0; i < orders->len; i++)
			if (g_array_index(orders, struct watch_order, i).pid != getpid())
				scanner_obey(scanner,
					     &g_array_index(orders, struct watch_order, i));
		g_array_unref(orders);
		if (is_end)
			return false;
	}
	return true;
}

static void *follow_processes(void *unused G_GNUC_UNUSED)
{
	struct scanner *scanner = scanner_new(gpus, report_share, NULL);

	while (obey_until(scanner, scanner_work(scanner)))
		continue;
	scanner_finish(scanner);
	send_report(&(struct monitor_report){ REPORT_SCAN_DONE, .gaps = scanner_gaps(scanner) },
		    NULL);
	scanner_free(scanner);
	return NULL;
}

static void queue_orders(const struct watch_order *watches, size_t count)
{
	GArray *orders = g_array_new(false, false, sizeof(*watches));

	g_async_queue_push(watch_orders, g_array_append_vals(orders, watches, count));
}

/* False at the end. */
static bool receive_orders(void)
{
	struct monitor_orders orders;
	ssize_t size = TEMP_FAILURE_RETRY(recv(MONITOR_SOCKET_FD, &orders, sizeof(orders), 0));
	ssize_t watch_bytes = size - (ssize_t)offsetof(struct monitor_orders, watches);

	if (watch_bytes < 0)
		_exit(EXIT_FAILURE);
	if (watch_bytes >= (ssize_t)sizeof(*orders.watches))
		queue_orders(orders.watches, watch_bytes / sizeof(*orders.watches));
	return orders.kind != ORDER_END;
}

/* One that cannot start never says that it is done, and is reported as silent. */
static void start_thread(GPtrArray *threads, const char *name, GThreadFunc function, void *data)
{
	GThread *thread = g_thread_try_new(name, function, data, NULL);

	if (thread)
		g_ptr_array_add(threads, thread);
}

int monitor_main(void)
{
	g_autoptr(GPtrArray) threads = g_ptr_array_new();

	prctl(PR_SET_NAME, "rf-devices");
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	descriptors_keep_only(&(int){ MONITOR_SOCKET_FD }, 1);
	if (chdir("/"))
		return EXIT_FAILURE;
	gpus = gpus_list();
	watch_orders = g_async_queue_new();

	bool goes_on = receive_orders();

	start_thread(threads, "rf-holders", follow_processes, NULL);
	for (size_t i = 0; i < gpus->len; i++)
		start_thread(threads, "rf-gpu", follow_gpu, &g_array_index(gpus, struct gpu, i));
	while (goes_on)
		goes_on = receive_orders();
	queue_orders(NULL, 0);
	g_mutex_lock(&lock);
	has_ended = true;
	g_cond_broadcast(&ending);
	g_mutex_unlock(&lock);
	for (size_t i = 0; i < threads->len; i++)
		g_thread_join(threads->pdata[i]);
	return EXIT_SUCCESS;
}
