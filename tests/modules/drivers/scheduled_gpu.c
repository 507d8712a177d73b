// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * scheduled_gpu.c - a driver for the real DRM scheduler. If amdgpu or xe was loaded first, a job
 * can also fire that driver's events, at the points where the driver does.
 */
#include <drm/gpu_scheduler.h>

#include "real_events.h"
#include "stand_in.h"

/* As in amdgpu, so "run" comes long before a job starts. */
#define JOBS_IN_FLIGHT 2
#define DRIVER_STRUCTURE_WORDS 128
#define XE_QUEUE_OF_KERNEL 0x1
#define XE_QUEUE_OF_BINDS 0x4

/* From xe's BTF. */
static unsigned int xe_sched_job_q, xe_sched_job_fence, xe_exec_queue_flags;
module_param(xe_sched_job_q, uint, 0);
module_param(xe_sched_job_fence, uint, 0);
module_param(xe_exec_queue_flags, uint, 0);

enum {
	AMDGPU_SUBMIT,
	AMDGPU_RUN,
	XE_SUBMIT,
	XE_ERROR,
};

static struct real_event events[] = {
	[AMDGPU_SUBMIT] = { "amdgpu_cs_ioctl" },
	[AMDGPU_RUN] = { "amdgpu_sched_run_job" },
	[XE_SUBMIT] = { "xe_sched_job_exec" },
	[XE_ERROR] = { "xe_sched_job_set_error" },
	{},
};

/* amdgpu's events read the ring's name from behind the scheduler. */
static struct {
	struct drm_gpu_scheduler scheduler;
	char rest_of_amdgpu_ring[PAGE_SIZE];
} schedulers[ALL_RINGS];

struct hardware_job {
	struct dma_fence fence;
	struct batch batch;
};

struct job {
	struct drm_sched_job base;
	void *rest_of_drivers_job[DRIVER_STRUCTURE_WORDS];
	void *xe_queue[DRIVER_STRUCTURE_WORDS];
	struct hardware_job *hardware;
	bool has_run;
};

static atomic_t jobs;

static const struct dma_fence_ops fence_operations = {
	.get_driver_name = stand_in_name,
	.get_timeline_name = stand_in_name,
};

static struct dma_fence *run_job(struct drm_sched_job *base)
{
	struct job *job = container_of(base, struct job, base);
	struct dma_fence *fence = &job->hardware->fence;
	u32 flags = job->hardware->batch.job.flags;

	if (flags & JOB_OF_AMDGPU)
		fire(&events[AMDGPU_RUN], job, 0);
	/* As amdgpu does. Older schedulers pass on no error from the hardware's fence. */
	if (flags & JOB_FAILS)
		dma_fence_set_error(&base->s_fence->finished, -ECANCELED);
	if (flags & JOB_LONG_RUNNING) {
		dma_fence_set_error(fence, -EOPNOTSUPP);
		fire(&events[XE_ERROR], job, 0);
	}
	job->has_run = true;
	atomic_inc(&jobs);
	dma_fence_get(fence);
	hand_to_ring(&job->hardware->batch);
	return flags & JOB_LONG_RUNNING ? NULL : dma_fence_get(fence);
}

static void driver_complete(struct batch *batch)
{
	struct dma_fence *fence = &container_of(batch, struct hardware_job, batch)->fence;

	dma_fence_signal(fence);
	dma_fence_put(fence);
	atomic_dec(&jobs);
}

static void free_job(struct drm_sched_job *base)
{
	struct job *job = container_of(base, struct job, base);

	drm_sched_job_cleanup(base);
	if (!job->has_run)
		kref_put(&job->hardware->batch.client->references, free_client);
	dma_fence_put(&job->hardware->fence);
	kfree(job);
	atomic_dec(&jobs);
}

#ifndef HAS_JOB_ARM
/* Such schedulers call it without a check. */
static struct dma_fence *no_dependency(struct drm_sched_job *job, struct drm_sched_entity *entity)
{
	return NULL;
}
#endif

static const struct drm_sched_backend_ops scheduler_operations = {
#ifndef HAS_JOB_ARM
	.dependency = no_dependency,
#endif
	.run_job = run_job,
	.free_job = free_job,
};

static int driver_open(struct client *client)
{
	struct drm_sched_entity *entities = kcalloc(STAND_IN_RINGS, sizeof(*entities), GFP_KERNEL);
	int i;

	if (!entities)
		return -ENOMEM;
	for (i = 0; i < STAND_IN_RINGS; i++) {
		struct drm_gpu_scheduler *scheduler =
			&schedulers[client->gpu->number * STAND_IN_RINGS + i].scheduler;

		WARN_ON(drm_sched_entity_init(&entities[i], DRM_SCHED_PRIORITY_NORMAL, &scheduler,
					      1, NULL));
	}
	client->of_driver = entities;
	return 0;
}

static void driver_close(struct client *client)
{
	struct drm_sched_entity *entities = client->of_driver;
	int i;

	for (i = 0; i < STAND_IN_RINGS; i++)
		drm_sched_entity_destroy(&entities[i]);
	kfree(entities);
}

static int init_job(struct drm_sched_job *job, struct drm_sched_entity *entity)
{
#if defined(HAS_CLIENT_ID)
	int code = drm_sched_job_init(job, entity, 1, NULL, 0);
#elif defined(HAS_CREDITS)
	int code = drm_sched_job_init(job, entity, 1, NULL);
#else
	int code = drm_sched_job_init(job, entity, NULL);
#endif
#ifdef HAS_JOB_ARM
	if (!code)
		drm_sched_job_arm(job);
#endif
	return code;
}

static void fire_xe_submit(struct job *job, u32 flags)
{
	point_anywhere(job->xe_queue, DRIVER_STRUCTURE_WORDS);
	PLANT(job->xe_queue, xe_exec_queue_flags, unsigned long,
	      (flags & JOB_DRIVERS_OWN ? XE_QUEUE_OF_KERNEL : 0) |
		      (flags & JOB_BINDS_MEMORY ? XE_QUEUE_OF_BINDS : 0));
	PLANT(job, xe_sched_job_q, void *, job->xe_queue);
	PLANT(job, xe_sched_job_fence, void *, &job->hardware->fence);
	fire(&events[XE_SUBMIT], job, 0);
}

static bool can_fire(u32 flags)
{
	if (flags & JOB_OF_AMDGPU && !events[AMDGPU_SUBMIT].tracepoint)
		return false;
	return !(flags & (JOB_OF_XE | JOB_LONG_RUNNING)) ||
	       (events[XE_SUBMIT].tracepoint && xe_sched_job_q);
}

static int driver_submit(struct client *client, const struct stand_in_job *asked)
{
	struct drm_sched_entity *entity =
		(struct drm_sched_entity *)client->of_driver + asked->ring;
	struct hardware_job *hardware;
	struct job *job;

	if (!can_fire(asked->flags))
		return -ENODEV;
	job = kzalloc(sizeof(*job), GFP_KERNEL);
	hardware = kzalloc(sizeof(*hardware), GFP_KERNEL);
	if (!job || !hardware || init_job(&job->base, entity)) {
		kfree(job);
		kfree(hardware);
		return -ENOMEM;
	}
	atomic_inc(&jobs);
	job->hardware = hardware;
	batch_init(&hardware->batch, &hardware->fence, &fence_operations, client, asked);
	if (asked->flags & JOB_OF_AMDGPU && !(asked->flags & JOB_DRIVERS_OWN))
		fire(&events[AMDGPU_SUBMIT], job, 0);
	if (asked->flags & JOB_OF_XE)
		fire_xe_submit(job, asked->flags);
#ifdef HAS_JOB_ARM
	drm_sched_entity_push_job(&job->base);
#else
	drm_sched_entity_push_job(&job->base, entity);
#endif
	return 0;
}

static int init_scheduler(struct drm_gpu_scheduler *scheduler, const struct ring *ring)
{
#if defined(HAS_INIT_ARGS)
	return drm_sched_init(scheduler,
			      &(struct drm_sched_init_args){ .ops = &scheduler_operations,
#ifdef HAS_CREDITS
							     .num_rqs = DRM_SCHED_PRIORITY_COUNT,
#endif
							     .credit_limit = JOBS_IN_FLIGHT,
							     .timeout = MAX_SCHEDULE_TIMEOUT,
							     .name = ring->name,
							     .dev = ring->gpu->node.parent });
#elif defined(HAS_CREDITS)
	return drm_sched_init(scheduler, &scheduler_operations, NULL, DRM_SCHED_PRIORITY_COUNT,
			      JOBS_IN_FLIGHT, 0, MAX_SCHEDULE_TIMEOUT, NULL, NULL, ring->name,
			      ring->gpu->node.parent);
#elif defined(HAS_JOB_ARM)
	return drm_sched_init(scheduler, &scheduler_operations, JOBS_IN_FLIGHT, 0,
			      MAX_SCHEDULE_TIMEOUT, NULL, NULL, ring->name, ring->gpu->node.parent);
#else
	return drm_sched_init(scheduler, &scheduler_operations, JOBS_IN_FLIGHT, 0,
			      MAX_SCHEDULE_TIMEOUT, ring->name);
#endif
}

static int __init load(void)
{
	int i, code = real_events_find(events);

	if (code)
		return code;
	gpus_make();
	for (i = 0; i < ALL_RINGS; i++)
		WARN_ON(init_scheduler(&schedulers[i].scheduler, ring_at(i)));
	gpus_publish();
	return 0;
}

static void __exit unload(void)
{
	int i;

	gpus_withdraw(&jobs);
	for (i = 0; i < ALL_RINGS; i++)
		drm_sched_fini(&schedulers[i].scheduler);
	rcu_barrier();
	real_events_release();
}

module_init(load);
module_exit(unload);
MODULE_DESCRIPTION("A stand-in for a GPU under the DRM scheduler");
