/* flame_graph.c - a profile's stacks as an SVG flame graph, with a title that says what they are.
 */
#include "base/clock.h"
#include "output/flame_svg.h"
#include "output/headline.h"
#include "output/tree_formats.h"

#define MAX_COMMAND_WIDTH 80

static char *subtitle_of(const struct tree_view *view)
{
	const struct profile *profile = view->profile;
	const struct rank *rank = view->rank;
	GString *text = g_string_new(NULL);
	g_autofree char *scope = headline_scope(profile, rank);

	g_string_append(text, scope);
	if (view->metric == METRIC_CPU) {
		g_autofree char *quality = headline_quality(profile, rank);

		g_string_append_printf(text, SEPARATOR "%s", quality);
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
		call_tree_new(view->profile, view->rank, view->metric, view->grouping);
	g_autofree char *command = headline_command(view->profile, view->rank, MAX_COMMAND_WIDTH);
	g_autofree char *title = g_strdup_printf(
		"%s time of %s", view->metric == METRIC_CPU ? "CPU" : "GPU", command);
	g_autofree char *subtitle = subtitle_of(view);

	call_tree_round(tree, NS_PER_US);
	flame_svg_write(tree, title, subtitle, out);
}
