/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * stand_in.h - two GPUs made of timers, for a module to put a driver's behaviour on.
 *
 * A ring runs its batches in order, each for the time asked. The GPUs borrow the PCI addresses
 * 0000:00:00.0 and 0000:00:01.0 from the machine's bridges.
 */
#pragma once

#include <linux/dma-fence.h>
#include <linux/hrtimer.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/pci.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "stand_in_calls.h"

#define GPUS 2
#define ALL_RINGS (GPUS * STAND_IN_RINGS)

struct ring {
	struct gpu *gpu;
	unsigned int number;
	const char *name;
	struct list_head batches;
	struct hrtimer timer;
	u64 start_ns; /* of the first batch */
};

struct gpu {
	struct miscdevice node;
	char name[32];
	unsigned int number;
	struct ring rings[STAND_IN_RINGS];
};

/* An open file. Its batches may outlive it. */
struct client {
	struct kref references;
	struct gpu *gpu;
	unsigned int unfinished;
	struct stand_in_truth truth;
	u64 first_context; /* it has one for each ring */
	atomic_t seqno;
	void *of_driver;
};

struct batch {
	struct list_head link;
	struct client *client;
	struct ring *ring;
	struct stand_in_job job;
	u64 submit_ns;
};

/* The module defines these. driver_complete() runs in the interrupt. */
static int driver_open(struct client *client);
static void driver_close(struct client *client);
static int driver_submit(struct client *client, const struct stand_in_job *asked);
static void driver_complete(struct batch *batch);

static struct gpu gpus[GPUS];
static DEFINE_SPINLOCK(hardware_lock);
static DEFINE_SPINLOCK(fence_lock);
static DECLARE_WAIT_QUEUE_HEAD(progress);
static bool is_unloading;

static const char *stand_in_name(struct dma_fence *fence)
{
	return KBUILD_MODNAME;
}

static void free_client(struct kref *references)
{
	kfree(container_of(references, struct client, references));
}

static void batch_init(struct batch *batch, struct dma_fence *fence,
		       const struct dma_fence_ops *operations, struct client *client,
		       const struct stand_in_job *job)
{
	dma_fence_init(fence, operations, &fence_lock, client->first_context + job->ring,
		       atomic_inc_return(&client->seqno));
	*batch = (struct batch){ .client = client,
				 .ring = &client->gpu->rings[job->ring],
				 .job = *job,
				 .submit_ns = ktime_get_ns() };
	kref_get(&client->references);
	spin_lock_irq(&hardware_lock);
	client->unfinished++;
	spin_unlock_irq(&hardware_lock);
}

static void start_first_batch(struct ring *ring, u64 time_ns)
{
	struct batch *batch = list_first_entry_or_null(&ring->batches, struct batch, link);

	ring->start_ns = time_ns;
	if (batch && (is_unloading || !(batch->job.flags & JOB_HANGS)))
		hrtimer_start(&ring->timer, time_ns + batch->job.duration_ns, HRTIMER_MODE_ABS);
}

static void hand_to_ring(struct batch *batch)
{
	struct ring *ring = batch->ring;

	spin_lock_irq(&hardware_lock);
	list_add_tail(&batch->link, &ring->batches);
	if (list_is_singular(&ring->batches))
		start_first_batch(ring, ktime_get_ns());
	spin_unlock_irq(&hardware_lock);
}

static enum hrtimer_restart end_batch(struct hrtimer *timer)
{
	struct ring *ring = container_of(timer, struct ring, timer);
	struct client *client;
	struct batch *batch;
	u64 time_ns;

	spin_lock(&hardware_lock);
	time_ns = ktime_get_ns();
	batch = list_first_entry(&ring->batches, struct batch, link);
	client = batch->client;
	list_del(&batch->link);
	if (!(batch->job.flags & (JOB_DRIVERS_OWN | JOB_BINDS_MEMORY | JOB_FAILS))) {
		client->truth.rings[ring->number].jobs++;
		client->truth.rings[ring->number].run_ns += time_ns - ring->start_ns;
		client->truth.rings[ring->number].queued_ns += ring->start_ns - batch->submit_ns;
	}
	driver_complete(batch);
	client->unfinished--;
	start_first_batch(ring, time_ns);
	spin_unlock(&hardware_lock);
	kref_put(&client->references, free_client);
	wake_up_all(&progress);
	return HRTIMER_NORESTART;
}

static int open_gpu(struct inode *inode, struct file *file)
{
	struct client *client = kzalloc(sizeof(*client), GFP_KERNEL);
	int code;

	if (!client)
		return -ENOMEM;
	kref_init(&client->references);
	client->gpu = container_of(file->private_data, struct gpu, node);
	client->first_context = dma_fence_context_alloc(STAND_IN_RINGS);
	file->private_data = client;
	code = driver_open(client);
	if (code)
		kfree(client);
	return code;
}

static int close_gpu(struct inode *inode, struct file *file)
{
	struct client *client = file->private_data;

	driver_close(client);
	kref_put(&client->references, free_client);
	return 0;
}

static long control_gpu(struct file *file, unsigned int command, unsigned long argument)
{
	struct client *client = file->private_data;
	void __user *user = (void __user *)argument;
	struct stand_in_job job;

	switch (command) {
	case STAND_IN_SUBMIT:
		if (copy_from_user(&job, user, sizeof(job)))
			return -EFAULT;
		return job.ring < STAND_IN_RINGS ? driver_submit(client, &job) : -EINVAL;
	case STAND_IN_WAIT:
		if (wait_event_interruptible(progress, !READ_ONCE(client->unfinished)))
			return -ERESTARTSYS;
		return copy_to_user(user, &client->truth, sizeof(client->truth)) ? -EFAULT : 0;
	default:
		return -ENOTTY;
	}
}

static const struct file_operations gpu_operations = {
	.owner = THIS_MODULE,
	.open = open_gpu,
	.release = close_gpu,
	.unlocked_ioctl = control_gpu,
};

static struct ring *ring_at(int index)
{
	return &gpus[index / STAND_IN_RINGS].rings[index % STAND_IN_RINGS];
}

static void gpus_make(void)
{
	static const char *const names[STAND_IN_RINGS] = { "gfx", "comp_1.0.0" };
	int i;

	for (i = 0; i < ALL_RINGS; i++) {
		struct ring *ring = ring_at(i);

		ring->gpu = &gpus[i / STAND_IN_RINGS];
		ring->number = i % STAND_IN_RINGS;
		ring->name = names[ring->number];
		INIT_LIST_HEAD(&ring->batches);
		hrtimer_init(&ring->timer, CLOCK_MONOTONIC, HRTIMER_MODE_ABS);
		ring->timer.function = end_batch;
	}
	for (i = 0; i < GPUS; i++) {
		struct pci_dev *bridge = pci_get_domain_bus_and_slot(0, 0, PCI_DEVFN(i, 0));
		struct gpu *gpu = &gpus[i];

		gpu->number = i;
		snprintf(gpu->name, sizeof(gpu->name), KBUILD_MODNAME "%d", i);
		gpu->node = (struct miscdevice){ .minor = MISC_DYNAMIC_MINOR,
						 .name = gpu->name,
						 .fops = &gpu_operations,
						 .parent = bridge ? &bridge->dev : NULL,
						 .mode = 0666 };
	}
}

static void gpus_publish(void)
{
	int i;

	for (i = 0; i < GPUS; i++)
		WARN_ON(misc_register(&gpus[i].node));
}

/* Lets the batches that hang go on, and waits until *batches is zero. */
static void gpus_withdraw(atomic_t *batches)
{
	int i;

	for (i = 0; i < GPUS; i++) {
		misc_deregister(&gpus[i].node);
		put_device(gpus[i].node.parent);
	}
	spin_lock_irq(&hardware_lock);
	is_unloading = true;
	for (i = 0; i < ALL_RINGS; i++)
		if (!hrtimer_active(&ring_at(i)->timer))
			start_first_batch(ring_at(i), ktime_get_ns());
	spin_unlock_irq(&hardware_lock);
	while (atomic_read(batches))
		schedule_timeout_uninterruptible(1);
	for (i = 0; i < ALL_RINGS; i++)
		hrtimer_cancel(&ring_at(i)->timer);
}

MODULE_LICENSE("GPL");
