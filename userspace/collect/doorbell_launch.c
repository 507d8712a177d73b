#include "collect/doorbell_launch.h"

#include <stdio.h>

#include "collect/gpu_resources.h"

#define LAUNCHES_MAX (1U << 18)
#define SIZES_TEXT_BYTES sizeof("4294967295x4294967295x4294967295")

struct doorbell_origin {
	uint32_t thread, stack;
	enum stack_end why_no_stack;
	bool is_resolved;
	GSList *waiting; /* launches, the last first */
};

static unsigned int launch_count;

static void put(const struct doorbell_launch *launch, struct record record)
{
	record.thread = launch->thread;
	record.stack = launch->stack;
	store_put_record(launch->recording->store, launch->process, &record);
}

static void free_if_done(struct doorbell_launch *launch)
{
	if (!launch->stack || !launch->has_ended)
		return;
	if (launch->run.is_timed)
		put(launch, (struct record){ .time_ns = MAX(launch->run.start_ns, launch->time_ns),
					     .span_ns = launch->run.estimate_ns,
					     .metric = METRIC_GPU,
					     .count = 1,
					     .weight = launch->run.estimate_ns });
	launch_count--;
	g_free(launch);
}

/* HIP gives every launch three dimensions. Returns the work-items of a group. */
static uint64_t write_sizes(const struct packet_head *packet, char *global, char *group)
{
	unsigned int dimensions = packet->setup & 3;
	uint64_t items = 1;

	while (dimensions > 1 && packet->grid[dimensions - 1] <= 1 &&
	       packet->group[dimensions - 1] <= 1)
		dimensions--;
	for (unsigned int i = 0; i < dimensions; i++) {
		global += sprintf(global, "%s%u", i ? "x" : "", packet->grid[i]);
		group += sprintf(group, "%s%u", i ? "x" : "", packet->group[i]);
		items *= packet->group[i];
	}
	return items;
}

static uint32_t location_of(const struct doorbell_launch *launch)
{
	const struct packet_head *packet = &launch->packet;
	const struct amd_listed_kernel *kernel =
		code_object_kernel(launch->code, packet->kernel_object);
	g_autofree char *unnamed =
		kernel ? NULL : g_strdup_printf("kernel@0x%llx", packet->kernel_object);
	char global[SIZES_TEXT_BYTES] = "", group[SIZES_TEXT_BYTES] = "";
	struct amd_launch sizes = { write_sizes(packet, global, group), packet->lds_bytes,
				    packet->scratch_bytes };
	struct gpu_operation_row row = { .device = launch->route.address,
					 .address = launch->route.address,
					 .queue = launch->route.queue,
					 .global_items = global,
					 .group_items = group,
					 .timing = launch->route.is_sampled ? TIMING_SAMPLED
									    : TIMING_NONE };

	if (kernel) {
		struct agent_resources takes =
			amd_kernel_resources(kernel->target, &kernel->descriptor, &sizes);

		gpu_resources_store(&takes, &row);
	}
	return catalog_gpu_location(launch->recording->catalog, launch->route.runtime,
				    kernel ? kernel->name : unnamed, &row);
}

static void count(void *data)
{
	struct doorbell_launch *launch = data;
	const struct doorbell_origin *origin = launch->origin;
	struct catalog *catalog = launch->recording->catalog;
	uint32_t caller = origin->stack ?: catalog_root(catalog, origin->why_no_stack, 0);

	launch->thread = origin->thread;
	launch->stack = catalog_callee(catalog, caller, location_of(launch));
	put(launch,
	    (struct record){ .time_ns = launch->time_ns, .metric = METRIC_GPU_CALL, .count = 1 });
	g_clear_pointer(&launch->origin, doorbell_origin_unref);
	g_clear_pointer(&launch->code, code_object_unref);
	free_if_done(launch);
}

void doorbell_launch_settle(struct doorbell_launch *launch)
{
	if (launch->origin->is_resolved)
		code_object_await(launch->code, count, launch);
	else
		launch->origin->waiting = g_slist_prepend(launch->origin->waiting, launch);
}

void doorbell_launch_end(struct queue_run *run)
{
	struct doorbell_launch *launch = (struct doorbell_launch *)run;

	launch->has_ended = true;
	free_if_done(launch);
}

struct doorbell_launch *doorbell_launch_new(const struct doorbell_launch *parts)
{
	if (launch_count < LAUNCHES_MAX) {
		launch_count++;
		return g_memdup2(parts, sizeof(*parts));
	}
	recording_count_loss(parts->recording, parts->process, LOSS_LAUNCH_EVENTS, 1);
	doorbell_origin_unref(parts->origin);
	code_object_unref(parts->code);
	return NULL;
}

void doorbell_launch_restate(const struct doorbell_launch *launch, uint64_t time_ns)
{
	if (launch->stack)
		put(launch, (struct record){ .time_ns = time_ns, .metric = METRIC_GPU_CALL });
}

static void on_stack_resolved(void *context, const void *note G_GNUC_UNUSED,
			      struct resolved_stack stack)
{
	struct doorbell_origin *origin = context;
	g_autoptr(GSList) waiting = g_slist_reverse(g_steal_pointer(&origin->waiting));

	origin->stack = stack.id;
	origin->is_resolved = true;
	for (GSList *link = waiting; link; link = link->next)
		doorbell_launch_settle(link->data);
	doorbell_origin_unref(origin);
}

struct doorbell_origin *doorbell_origin_of(struct recording *recording,
					   const struct stack_event *event)
{
	struct doorbell_origin *origin = g_rc_box_new0(struct doorbell_origin);

	origin->thread = event->thread;
	stacks_resolve(recording->stacks, event->process, event->stack, on_stack_resolved,
		       doorbell_origin_ref(origin), "", 0);
	return origin;
}

struct doorbell_origin *doorbell_origin_without_stack(uint32_t thread, enum stack_end why)
{
	struct doorbell_origin *origin = g_rc_box_new(struct doorbell_origin);

	*origin = (struct doorbell_origin){ .thread = thread,
					    .why_no_stack = why,
					    .is_resolved = true };
	return origin;
}

struct doorbell_origin *doorbell_origin_ref(struct doorbell_origin *origin)
{
	return g_rc_box_acquire(origin);
}

void doorbell_origin_unref(struct doorbell_origin *origin)
{
	g_rc_box_release(origin);
}
