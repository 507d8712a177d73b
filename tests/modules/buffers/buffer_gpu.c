// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * buffer_gpu.c - real objects of DRM's, which fire the real events of amdgpu and i915 where those
 * drivers do. As in them, a worker destroys each. They have no memory behind them.
 */
#include <drm/drm_drv.h>
#include <drm/drm_gem.h>
#include <drm/ttm/ttm_resource.h>
#include <linux/miscdevice.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "buffer_calls.h"
#include "real_events.h"

#define DRIVER_STRUCTURE_WORDS 512
#define AMDGPU_DOMAIN_CPU 1
#define AMDGPU_DOMAIN_VRAM 4

/* From amdgpu's BTF. */
static unsigned int amdgpu_bo_tbo, amdgpu_bo_preferred_domains, ttm_buffer_object_resource;
module_param(amdgpu_bo_tbo, uint, 0);
module_param(amdgpu_bo_preferred_domains, uint, 0);
module_param(ttm_buffer_object_resource, uint, 0);

enum {
	AMDGPU_CREATE,
	I915_CREATE,
	I915_DESTROY,
};

static struct real_event events[] = {
	[AMDGPU_CREATE] = { "amdgpu_bo_create" },
	[I915_CREATE] = { "i915_gem_object_create" },
	[I915_DESTROY] = { "i915_gem_object_destroy" },
	{},
};

struct buffer {
	void *of_driver[DRIVER_STRUCTURE_WORDS];
	struct drm_gem_object *object; /* within that */
	struct ttm_resource resource;
	struct work_struct destruction;
	u32 driver;
};

static struct drm_driver driver = { .driver_features = DRIVER_GEM, .name = KBUILD_MODNAME };
static struct drm_device *device;
static struct buffer *buffers[BUFFER_SLOTS];

static void destroy(struct work_struct *work)
{
	struct buffer *buffer = container_of(work, struct buffer, destruction);

	if (buffer->driver == BUFFER_OF_I915)
		fire(&events[I915_DESTROY], buffer, 0);
	else
		drm_gem_object_release(buffer->object);
}

static void fire_amdgpu_create(struct buffer *buffer, u64 bytes)
{
#ifdef HAS_NUM_PAGES
	buffer->resource.num_pages = bytes / PAGE_SIZE;
#else
	buffer->resource.size = bytes;
#endif
	PLANT(buffer->object, ttm_buffer_object_resource, void *, &buffer->resource);
	PLANT(buffer, amdgpu_bo_preferred_domains, u32,
	      buffer->driver == BUFFER_OF_AMDGPU ? AMDGPU_DOMAIN_VRAM : AMDGPU_DOMAIN_CPU);
	fire(&events[AMDGPU_CREATE], buffer, 0);
}

static int create(const struct buffer_request *request)
{
	bool is_amdgpus = request->driver < BUFFER_OF_I915;
	struct buffer *buffer;

	if ((is_amdgpus && !(events[AMDGPU_CREATE].tracepoint && amdgpu_bo_tbo)) ||
	    (request->driver == BUFFER_OF_I915 && !events[I915_CREATE].tracepoint))
		return -ENODEV;
	buffer = kzalloc(sizeof(*buffer), GFP_KERNEL);
	if (!buffer)
		return -ENOMEM;
	buffers[request->slot] = buffer;
	buffer->driver = request->driver;
	buffer->object = (void *)((char *)buffer + (is_amdgpus ? amdgpu_bo_tbo : 0));
	INIT_WORK(&buffer->destruction, destroy);
	drm_gem_private_object_init(device, buffer->object, request->bytes);
	if (is_amdgpus)
		fire_amdgpu_create(buffer, request->bytes);
	else if (request->driver == BUFFER_OF_I915)
		fire(&events[I915_CREATE], buffer, 0);
	return 0;
}

static void empty_slot(int slot)
{
	if (!buffers[slot])
		return;
	schedule_work(&buffers[slot]->destruction);
	flush_work(&buffers[slot]->destruction);
	kfree(buffers[slot]);
	buffers[slot] = NULL;
}

static long control(struct file *file, unsigned int command, unsigned long argument)
{
	struct buffer_request request;

	if (copy_from_user(&request, (void __user *)argument, sizeof(request)) ||
	    request.slot >= BUFFER_SLOTS)
		return -EINVAL;
	empty_slot((int)request.slot);
	return request.bytes ? create(&request) : 0;
}

static const struct file_operations operations = { .owner = THIS_MODULE,
						   .unlocked_ioctl = control };
static struct miscdevice node = { .minor = MISC_DYNAMIC_MINOR,
				  .name = KBUILD_MODNAME,
				  .fops = &operations };

static int __init load(void)
{
	int code = real_events_find(events) ?: misc_register(&node);

	if (code)
		return code;
	device = drm_dev_alloc(&driver, node.this_device);
	WARN_ON(IS_ERR(device));
	return 0;
}

static void __exit unload(void)
{
	int slot;

	for (slot = 0; slot < BUFFER_SLOTS; slot++)
		empty_slot(slot);
	drm_dev_put(device);
	misc_deregister(&node);
	real_events_release();
}

module_init(load);
module_exit(unload);
MODULE_DESCRIPTION("A stand-in for the buffers of amdgpu, i915 and xe");
MODULE_LICENSE("GPL");
