// SPDX-License-Identifier: GPL-2.0-or-later
/* renamed_gpu.c - jobs that are traced as the DRM scheduler traces them from Linux 6.17 on. */
#include <drm/gpu_scheduler.h>

#include "stand_in.h"

#define CREATE_TRACE_POINTS
#include "renamed_events.h"

/* Not the bridges' addresses, so that a test can tell where a name came from. */
static const char *const addresses[GPUS] = { "0000:c1:00.0", "0000:c2:00.0" };

struct job {
	struct dma_fence finished;
	struct batch batch;
};

static atomic_t jobs;

static const struct dma_fence_ops fence_operations = {
	.get_driver_name = stand_in_name,
	.get_timeline_name = stand_in_name,
};

static int driver_open(struct client *client)
{
	return 0;
}

static void driver_close(struct client *client)
{
}

static int driver_submit(struct client *client, const struct stand_in_job *asked)
{
	const char *address = addresses[client->gpu->number];
	struct job *job = kzalloc(sizeof(*job), GFP_KERNEL);

	if (!job)
		return -ENOMEM;
	atomic_inc(&jobs);
	batch_init(&job->batch, &job->finished, &fence_operations, client, asked);
	/* The call makes this module a user of gpu_sched, as a driver is. */
	WARN_ON(to_drm_sched_fence(&job->finished));
	trace_drm_sched_job_queue(job->batch.ring->name, address, &job->finished);
	trace_drm_sched_job_run(job->batch.ring->name, address, &job->finished);
	hand_to_ring(&job->batch);
	return 0;
}

static void driver_complete(struct batch *batch)
{
	struct job *job = container_of(batch, struct job, batch);

	dma_fence_signal(&job->finished);
	dma_fence_put(&job->finished);
	atomic_dec(&jobs);
}

static int __init load(void)
{
	gpus_make();
	gpus_publish();
	return 0;
}

static void __exit unload(void)
{
	gpus_withdraw(&jobs);
}

module_init(load);
module_exit(unload);
MODULE_DESCRIPTION("A stand-in for a GPU under the DRM scheduler of Linux 6.17");
