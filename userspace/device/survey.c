#include "device/survey.h"

#include "base/clock.h"
#include "device/monitor.h"

/* A load or a power may be the difference of two readings. */
#define READING_NS (150 * NS_PER_MS)
#define PATIENCE_NS (1500 * NS_PER_MS)

static void listen_until(const struct monitor *monitor, const GArray *gpus, GArray *surveys,
			 bool *is_done, uint64_t deadline_ns)
{
	struct monitor_report report;

	while (monitor_receive(monitor, &report, deadline_ns)) {
		int gpu = gpus_find(gpus, report.address);

		if (gpu == NO_GPU)
			continue;
		if (report.kind == REPORT_IDENTITY)
			g_array_index(surveys, struct gpu_survey, gpu).identity = report.identity;
		if (report.kind == REPORT_READING)
			g_array_index(surveys, struct gpu_survey, gpu).reading = report.reading;
		is_done[gpu] |= report.kind == REPORT_GPU_DONE;
	}
}

static void ask(const GArray *gpus, GArray *surveys)
{
	g_autofree bool *is_done = g_new0(bool, gpus->len);
	struct monitor monitor;
	int code = monitor_start(&monitor);

	if (!code) {
		monitor_send(&monitor, &(struct monitor_orders){ .kind = ORDER_WATCH }, 0);
		listen_until(&monitor, gpus, surveys, is_done, now_ns() + READING_NS);
		monitor_send(&monitor, &(struct monitor_orders){ .kind = ORDER_END }, 0);
		listen_until(&monitor, gpus, surveys, is_done, now_ns() + PATIENCE_NS);
		monitor_stop(&monitor);
	}
	for (size_t i = 0; i < surveys->len; i++) {
		struct gpu_identity *identity =
			&g_array_index(surveys, struct gpu_survey, i).identity;

		if (code)
			g_snprintf(
				identity->problem, sizeof(identity->problem),
				"the process that reads it cannot start (%s): " MONITOR_START_CURE,
				g_strerror(-code));
		else if (!is_done[i])
			g_strlcpy(identity->problem, "its driver does not answer: " DRIVER_CURE,
				  sizeof(identity->problem));
	}
}

GArray *gpus_survey(void)
{
	g_autoptr(GArray) gpus = gpus_list();
	GArray *surveys = g_array_new(false, false, sizeof(struct gpu_survey));

	for (size_t i = 0; i < gpus->len; i++) {
		const struct gpu *gpu = &g_array_index(gpus, struct gpu, i);
		struct gpu_survey survey = { .identity = gpu_bare_identity(gpu),
					     .reading = NO_READING,
					     .is_asleep = gpu_is_asleep(gpu) };

		g_strlcpy(survey.address, gpu->address, sizeof(survey.address));
		g_array_append_val(surveys, survey);
	}
	if (gpus->len)
		ask(gpus, surveys);
	return surveys;
}
