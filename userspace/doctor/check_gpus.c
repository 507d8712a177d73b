/* check_gpus.c - the drivers' tracepoints, and each GPU's readings. */
#include "collect/driver_sysfs.h"
#include "device/survey.h"
#include "doctor/checkup.h"
#include "output/units.h"

static void check_driver(struct checkup *checkup, enum driver driver)
{
	const struct trial *trial = &checkup->launched;
	const char *name = driver_names[driver];
	g_autofree char *of_jobs = g_strdup_printf(DRIVER_UNSEEN_NOTE, name);
	g_autofree char *of_buffers = g_strdup_printf(BUFFERS_UNSEEN_NOTE, name);
	const char *problem = trial->profile ? trial_note_after(trial, of_jobs) : NEEDS_RECORDING;

	if (!driver_is_in_use(driver))
		checkup_add(checkup, name, PART_ABSENT, "it is not loaded, or drives no GPU");
	else if (checkup->lacks_bpf)
		checkup_add(checkup, name, PART_LIMITED, NEEDS_BPF);
	else if (problem)
		checkup_add(checkup, name, PART_FAILS, "%s", problem);
	else if ((problem = trial_note_after(trial, of_buffers)))
		checkup_add(checkup, name, PART_LIMITED,
			    "its jobs are seen, but not its buffers: %s", problem);
	else
		checkup_add(checkup, name, PART_WORKS, "programs were attached to its tracepoints");
}

static char *describe_reading(const struct gpu_reading *reading)
{
	GString *text = g_string_new(NULL);

	if (reading->load_pct != NOT_MEASURED)
		g_string_append_printf(text, ", %d%% load", (int)reading->load_pct);
	if (reading->memory_bytes != NOT_MEASURED)
		g_string_append_printf(text, ", %s used",
				       format_bytes((double)reading->memory_bytes).text);
	if (reading->clock_mhz != NOT_MEASURED)
		g_string_append_printf(text, ", %s",
				       format_whole((double)reading->clock_mhz, " MHz").text);
	if (reading->power_mw != NOT_MEASURED)
		g_string_append_printf(text, ", %s", format_power((double)reading->power_mw).text);
	return g_string_free(text, false);
}

static void judge_gpu(struct checkup *checkup, const struct gpu_survey *gpu)
{
	const struct gpu_identity *identity = &gpu->identity;
	g_autofree char *name = g_strconcat("GPU ", gpu->address, NULL);
	g_autofree char *reading = gpu->is_asleep ? g_strdup(", suspended and left so")
						  : describe_reading(&gpu->reading);

	checkup_add(checkup, name, *identity->problem ? PART_LIMITED : PART_WORKS, "%s%s%s%s",
		    *identity->name ? identity->name : "unnamed", reading,
		    *identity->problem ? "; " : "", identity->problem);
}

void check_gpus(struct checkup *checkup)
{
	g_autoptr(GArray) gpus = gpus_survey();

	for (guint i = 0; i < gpus->len; i++)
		judge_gpu(checkup, &g_array_index(gpus, struct gpu_survey, i));
	if (!gpus->len)
		checkup_add(checkup, "GPUs", PART_ABSENT, "there is none on the PCI bus");
	for (enum driver driver = 0; driver < DRIVER_COUNT; driver++)
		check_driver(checkup, driver);
}
