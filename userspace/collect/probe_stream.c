#include "collect/probe_stream.h"

#include <string.h>

#include "collect/probed_files.h"

/* What is kept of a launch until its stack is known. */
struct launch_note {
	uint64_t time_ns;
	uint32_t process, thread, location;
};

struct probe_stream probe_stream_new(void)
{
	return (struct probe_stream){ .handles = handles_new(), .watched_ns = UINT64_MAX };
}

void probe_stream_release(struct probe_stream *stream)
{
	g_clear_pointer(&stream->handles, handles_free);
}

/* A release that went unseen may have passed any handle on to another object. */
static bool has_seen_all(struct probe_stream *stream, uint64_t time_ns, uint64_t events_lost)
{
	if (time_ns < stream->watched_ns || events_lost > stream->handle_events_lost)
		handles_forget_all(stream->handles);
	stream->handle_events_lost = MAX(stream->handle_events_lost, events_lost);
	return time_ns >= stream->watched_ns;
}

static char *name_in(const struct handle_event *event, size_t size)
{
	const char *name = (const char *)(event + 1);
	size_t length = strnlen(name, size - sizeof(*event));

	return g_strdup_printf("%.*s%s", (int)length, name,
			       length == NAME_BYTES_MAX - 1 ? "..." : "");
}

void probe_stream_add_handle(struct probe_stream *stream, const struct handle_event *event,
			     size_t size)
{
	if (!has_seen_all(stream, event->header.time_ns, event->handle_events_lost))
		return;

	g_autofree char *name = name_in(event, size);

	switch (event->header.kind) {
	case PROBE_RETAIN:
		handles_retain(stream->handles, event->handle);
		break;
	case PROBE_RELEASE:
		handles_release(stream->handles, event->handle);
		break;
	case PROBE_CREATE:
		handles_create(stream->handles, event->handle, name);
		break;
	case PROBE_DERIVE:
		handles_derive(stream->handles, event->handle, event->source);
		break;
	default:
		handles_learn(stream->handles, event->handle, name);
		break;
	}
}

static char *sizes_text(const __u64 *sizes, unsigned int dimensions)
{
	switch (dimensions) {
	case 1:
		return g_strdup_printf("%llu", sizes[0]);
	case 2:
		return g_strdup_printf("%llux%llu", sizes[0], sizes[1]);
	case 3:
		return g_strdup_printf("%llux%llux%llu", sizes[0], sizes[1], sizes[2]);
	default:
		return NULL;
	}
}

static uint32_t location_of(struct catalog *catalog, const struct handles *handles,
			    const struct launch *launch)
{
	const char *name = handles ? handles_name(handles, launch->kernel) : NULL;
	g_autofree char *unnamed = name ? NULL : g_strdup_printf("kernel@0x%llx", launch->kernel);
	g_autofree char *global = sizes_text(launch->global, launch->dimensions);
	g_autofree char *group =
		launch->has_group ? sizes_text(launch->group, launch->dimensions) : NULL;
	struct gpu_operation_row row = {
		.device = handles ? handles_name(handles, launch->queue) : NULL,
		.global_items = global,
		.group_items = group,
		.timing = TIMING_NONE,
	};

	return catalog_gpu_location(catalog, probed_runtime_at(launch->runtime)->name,
				    name ?: unnamed, &row);
}

static void put_launch(void *context, const void *data, struct resolved_stack caller)
{
	const struct recording *recording = context;
	const struct launch_note *note = data;

	store_put_record(recording->store, note->process,
			 &(struct record){ .time_ns = note->time_ns,
					   .thread = note->thread,
					   .stack = catalog_callee(recording->catalog, caller.id,
								   note->location),
					   .metric = METRIC_GPU_CALL,
					   .count = 1 });
}

void probe_stream_add_launch(struct probe_stream *stream, struct recording *recording,
			     const struct stack_event *event)
{
	const struct launch *launch = event->detail;
	bool has_names = stream && has_seen_all(stream, event->time_ns, launch->handle_events_lost);
	struct launch_note note = {
		event->time_ns,
		event->process->id,
		event->thread,
		location_of(recording->catalog, has_names ? stream->handles : NULL, launch),
	};

	event->process->has_launches = true;
	stacks_resolve(recording->stacks, event->process, event->stack, put_launch, recording,
		       &note, sizeof(note));
}
