// SPDX-License-Identifier: GPL-2.0-or-later
/* device.c - /dev/rankflame: while a recording holds it open, fences are armed and queues watched.
 */
#include <linux/capability.h>
#include <linux/fs.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/mutex.h>

#include "../include/module_interface.h"
#include "fence_arming.h"
#include "queue_timer.h"

static DEFINE_MUTEX(recordings_lock);
static unsigned int recordings;

static int device_open(struct inode *inode, struct file *file)
{
	int code = 0;

	if (!perfmon_capable())
		return -EPERM;
	file->private_data = queue_timer_new();
	if (!file->private_data)
		return -ENOMEM;
	mutex_lock(&recordings_lock);
	if (!recordings)
		code = fence_arming_start();
	if (!code)
		recordings++;
	mutex_unlock(&recordings_lock);
	if (code)
		queue_timer_free(file->private_data);
	return code;
}

static int device_release(struct inode *inode, struct file *file)
{
	queue_timer_free(file->private_data);
	mutex_lock(&recordings_lock);
	if (!--recordings)
		fence_arming_stop();
	mutex_unlock(&recordings_lock);
	return 0;
}

static ssize_t device_read(struct file *file, char __user *buffer, size_t size, loff_t *position)
{
	char line[MODULE_STATUS_SIZE];
	int length = scnprintf(line, sizeof(line), MODULE_STATUS_FORMAT, MODULE_INTERFACE,
			       fence_arming_driver_count());

	return simple_read_from_buffer(buffer, size, position, line, length);
}

static long device_control(struct file *file, unsigned int command, unsigned long argument)
{
	return queue_timer_control(file->private_data, command, argument);
}

static const struct file_operations operations = {
	.owner = THIS_MODULE,
	.open = device_open,
	.release = device_release,
	.read = device_read,
	.unlocked_ioctl = device_control,
};

/* CAP_PERFMON decides who may open it, not the mode: a recording need not be root's. */
static struct miscdevice device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = MODULE_DEVICE_NAME,
	.fops = &operations,
	.mode = 0444,
};

static int __init rankflame_init(void)
{
	return misc_register(&device);
}

static void __exit rankflame_exit(void)
{
	misc_deregister(&device);
	fence_arming_wait_for_probes();
}

module_init(rankflame_init);
module_exit(rankflame_exit);
MODULE_DESCRIPTION("True completion times of i915 requests, and samples of AMD queues");
MODULE_LICENSE("GPL");
