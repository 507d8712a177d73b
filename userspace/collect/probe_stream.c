#include "collect/probe_stream.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "collect/probe_symbols.h"
#include "collect/probed_files.h"

#define SIZES_TEXT_BYTES sizeof("18446744073709551615x18446744073709551615x18446744073709551615")

/* Each is empty if it is not known. */
struct sizes_text {
	char global[SIZES_TEXT_BYTES], group[SIZES_TEXT_BYTES];
};

/* One hit of a probe, on its way to the store. */
struct hit {
	struct recording *recording;
	const struct stack_event *event;
	const char *runtime, *device;
};

/* What is kept of a launch until its stack is known, and then its name. */
struct launch_note {
	const struct recording *recording;
	uint64_t time_ns;
	uint32_t process, thread, count, stack;
	uint32_t location; /* or else the next three */
	struct kernel_symbol *symbol;
	const char *runtime;
	struct sizes_text sizes;
};

struct probe_stream probe_stream_new(void)
{
	return (struct probe_stream){ .handles = handles_new(),
				      .lists = probe_lists_new(),
				      .kernel_symbols = kernel_symbols_new(),
				      .watched_ns = UINT64_MAX };
}

void probe_stream_release(struct probe_stream *stream)
{
	g_clear_pointer(&stream->handles, handles_free);
	g_clear_pointer(&stream->lists, probe_lists_free);
	g_clear_pointer(&stream->kernel_symbols, g_hash_table_unref);
}

/* A release that went unseen may have passed any handle on to another object. */
static bool has_seen_all(struct probe_stream *stream, uint64_t time_ns, uint64_t events_lost)
{
	if (time_ns < stream->watched_ns || events_lost > stream->handle_events_lost) {
		handles_forget_all(stream->handles);
		probe_lists_forget_all(stream->lists);
	}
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
		probe_lists_destroy(stream->lists, event->handle);
		break;
	case PROBE_RELEASE_ANY:
		handles_forget_all(stream->handles);
		break;
	case PROBE_SET_GROUP:
		handles_set_group(stream->handles, event->handle, event->group);
		break;
	case PROBE_RESET_LIST:
		probe_lists_reset(stream->lists, event->handle);
		break;
	case PROBE_CREATE_LIST:
	case PROBE_CREATE_IMMEDIATE_LIST:
		handles_derive(stream->handles, event->handle, event->source);
		probe_lists_create(stream->lists, event->handle,
				   event->header.kind == PROBE_CREATE_IMMEDIATE_LIST);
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

static void write_sizes(char *text, const __u64 *sizes, unsigned int dimensions)
{
	for (unsigned int i = 0; i < MIN(dimensions, LAUNCH_DIMENSIONS_MAX); i++)
		text += sprintf(text, "%s%llu", i ? "x" : "", sizes[i]);
}

/* The others always have three dimensions, and count groups. */
static struct sizes_text sizes_of(struct launch launch, const struct handles *handles)
{
	const uint32_t *set_group = handles ? handles_group(handles, launch.kernel) : NULL;
	struct sizes_text text = { "", "" };

	if (launch.action >= PROBE_APPEND && !launch.has_group && set_group) {
		launch.has_group = true;
		for (int i = 0; i < LAUNCH_DIMENSIONS_MAX; i++)
			launch.group[i] = set_group[i];
	}
	if (launch.action > PROBE_OPENCL_TASK) {
		if (!launch.has_group)
			return text;
		for (int i = 0; i < LAUNCH_DIMENSIONS_MAX; i++)
			launch.global[i] *= launch.group[i];
		while (launch.dimensions > 1 && launch.global[launch.dimensions - 1] == 1)
			launch.dimensions--;
	}
	write_sizes(text.global, launch.global, launch.dimensions);
	write_sizes(text.group, launch.group, launch.has_group ? launch.dimensions : 0);
	return text;
}

static struct launch_text text_of(const char *name, const struct sizes_text *sizes)
{
	return (struct launch_text){ name, *sizes->global ? sizes->global : NULL,
				     *sizes->group ? sizes->group : NULL };
}

static uint32_t location_of(struct catalog *catalog, const char *runtime, const char *device,
			    struct launch_text text)
{
	struct gpu_operation_row row = { .device = device,
					 .global_items = text.global_items,
					 .group_items = text.group_items,
					 .timing = TIMING_NONE };

	return catalog_gpu_location(catalog, runtime, text.name, &row);
}

static void put_launch(const struct launch_note *note)
{
	const struct recording *recording = note->recording;

	store_put_record(recording->store, note->process,
			 &(struct record){ .time_ns = note->time_ns,
					   .thread = note->thread,
					   .stack = catalog_callee(recording->catalog, note->stack,
								   note->location),
					   .metric = METRIC_GPU_CALL,
					   .count = note->count });
}

static void on_named(void *context, const char *name)
{
	g_autofree struct launch_note *note = context;

	note->location = location_of(note->recording->catalog, note->runtime, NULL,
				     text_of(name, &note->sizes));
	put_launch(note);
}

static void on_stack_resolved(void *unused G_GNUC_UNUSED, const void *data,
			      struct resolved_stack caller)
{
	struct launch_note note = *(const struct launch_note *)data;

	note.stack = caller.id;
	if (note.symbol)
		kernel_symbol_await(note.symbol, on_named, g_memdup2(&note, sizeof(note)));
	else
		put_launch(&note);
}

static void resolve(const struct hit *hit, struct launch_note note)
{
	const struct stack_event *event = hit->event;

	note.recording = hit->recording;
	note.time_ns = event->time_ns;
	note.process = event->process->id;
	note.thread = event->thread;
	note.runtime = hit->runtime;
	event->process->has_launches = true;
	stacks_resolve(hit->recording->stacks, event->process, event->stack, on_stack_resolved,
		       NULL, &note, sizeof(note));
}

static void count_launches(void *context, const struct launch_text *text, uint32_t count)
{
	const struct hit *hit = context;

	resolve(hit,
		(struct launch_note){ .count = count,
				      .location = location_of(hit->recording->catalog, hit->runtime,
							      hit->device, *text) });
}

/* Each stands for launches that cannot be told. */
static void count_unknown(struct hit *hit, const char *kind, uint64_t handle, const char *meaning)
{
	g_autofree char *name = g_strdup_printf("%s@0x%" PRIx64, kind, handle);

	recording_note_of(hit->recording, hit->event->process, "%s@<handle> counts %s.", kind,
			  meaning);
	count_launches(hit, &(struct launch_text){ .name = name }, 1);
}

static void execute_lists(struct probe_stream *watched, struct hit *hit,
			  const struct launch *launch)
{
	for (unsigned int i = 0; i < MIN(launch->list_count, LAUNCH_LISTS_MAX); i++) {
		uint64_t list = launch->lists[i];

		hit->device = watched ? handles_name(watched->handles, list) : NULL;
		if (!watched || !probe_lists_execute(watched->lists, list, count_launches, hit))
			count_unknown(hit, "commands", list,
				      "the executions of a command list that may hold more kernels "
				      "than the probes saw appended");
	}
}

/* watched is the stream, if what it knows of handles can be believed. */
static void add_kernel(struct probe_stream *stream, struct probe_stream *watched, struct hit *hit,
		       const struct launch *launch)
{
	const struct handles *handles = watched ? watched->handles : NULL;
	const char *name = handles ? handles_name(handles, launch->kernel) : NULL;
	struct launch_note note = { .count = 1, .sizes = sizes_of(*launch, handles) };

	if (stream && !name && PROBE_IS_CUDA_LAUNCH(launch->action) &&
	    launch->level < CUDA_IN_DRIVER)
		note.symbol = kernel_symbol_find(stream->kernel_symbols, hit->event->process->space,
						 launch);
	if (note.symbol) {
		resolve(hit, note);
		return;
	}

	g_autofree char *unnamed = name ? NULL : g_strdup_printf("kernel@0x%llx", launch->kernel);
	struct launch_text text = text_of(name ?: unnamed, &note.sizes);

	hit->device = handles ? handles_name(handles, launch->queue) : NULL;
	if (!watched || launch->action < PROBE_APPEND ||
	    probe_lists_append(watched->lists, launch->queue, &text))
		count_launches(hit, &text, 1);
}

void probe_stream_add_launch(struct probe_stream *stream, struct recording *recording,
			     const struct stack_event *event)
{
	const struct launch *launch = event->detail;
	bool is_watched =
		stream && has_seen_all(stream, event->time_ns, launch->handle_events_lost);
	struct hit hit = { recording, event, probed_runtime_at(launch->runtime)->name, NULL };

	if (launch->action == PROBE_EXECUTE)
		execute_lists(is_watched ? stream : NULL, &hit, launch);
	else if (launch->action == PROBE_CUDA_GRAPH)
		count_unknown(&hit, "graph", launch->kernel,
			      "a CUDA graph's launches. Its kernels are unseen, and one that is "
			      "captured counts as a single launch");
	else
		add_kernel(stream, is_watched ? stream : NULL, &hit, launch);
}
