/* flame_graph.c - a profile's stacks as an SVG flame graph, with a title that says what they are.
 */
#include "output/flame_svg.h"
#include "output/headline.h"
#include "output/tree_formats.h"

#define MAX_COMMAND_WIDTH 80

static const char *const titles[] = {
	[MEASURE_CPU] = "CPU time",
	[MEASURE_LAUNCHES] = "GPU launches",
	[MEASURE_GPU] = "GPU time",
	[MEASURE_PEAK] = "Memory at the peak",
	[MEASURE_ALLOCATED] = "Memory allocated",
	[MEASURE_LIVE] = "Memory at the end",
	[MEASURE_RESIDENT] = "Resident memory",
	[MEASURE_DEVICE] = "GPU memory at the peak",
};

static const char *gpu_timing(const struct profile *profile, const struct rank *rank)
{
	if (!(rank ? rank->has_driver_time : profile->has_driver_time))
		return NULL;
	return (rank ? rank->has_device_time : profile->has_device_time)
		       ? "rings are timed by the driver, the rest by the device"
		       : "batches by ring, timed by the driver";
}

static const char *memory_source(const struct tree_view *view)
{
	if (view->measure == MEASURE_RESIDENT)
		return "estimated from sampled page faults";
	if (view->measure == MEASURE_DEVICE)
		return "buffers as requested";
	return (view->rank ? view->rank->memory.has_heap : view->profile->has_heap)
		       ? "heap, with small blocks estimated, and other mappings"
		       : "mappings as requested";
}

static char *subtitle_of(const struct tree_view *view)
{
	const struct profile *profile = view->profile;
	const struct rank *rank = view->rank;
	GString *text = g_string_new(NULL);
	g_autofree char *scope = headline_scope(profile, rank);
	g_autofree char *duration = headline_duration(profile);

	g_string_printf(text, "%s" SEPARATOR "%s", scope, duration);
	if (view->measure == MEASURE_CPU) {
		g_autofree char *quality = headline_quality(profile, rank);

		g_string_append_printf(text, SEPARATOR "%s", quality);
	} else if (view->measure == MEASURE_GPU && gpu_timing(profile, rank)) {
		g_string_append_printf(text, SEPARATOR "%s", gpu_timing(profile, rank));
	} else if (view->measure >= MEASURE_PEAK) {
		g_string_append_printf(text, SEPARATOR "%s", memory_source(view));
	}
	if (headline_interruption(profile))
		g_string_append(text, SEPARATOR "interrupted");
	g_string_append_printf(text, SEPARATOR "run %s", profile->run);
	return g_string_free(text, false);
}

void flame_graph_write(const void *subject, FILE *out)
{
	const struct tree_view *view = subject;
	g_autoptr(owned_call_tree) tree =
		call_tree_new(view->profile, view->rank, view->measure, view->grouping);
	g_autofree char *command = headline_command(view->profile, view->rank, MAX_COMMAND_WIDTH);
	g_autofree char *title = g_strdup_printf("%s of %s", titles[view->measure], command);
	g_autofree char *subtitle = subtitle_of(view);

	call_tree_round(tree);
	flame_svg_write(tree, title, subtitle, out);
}
