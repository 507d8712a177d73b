// SPDX-License-Identifier: GPL-2.0-or-later
/* amdgpu.c - KFD's two ioctls on memory, under the real module's and handlers' names. */
#include <linux/fs.h>
#include <linux/kfd_ioctl.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/uaccess.h>

#define BYTES_MAX (64ULL << 30)

static int kfd_ioctl_alloc_memory_of_gpu(struct file *file, void *process, void *data)
{
	static u32 last_handle;
	struct kfd_ioctl_alloc_memory_of_gpu_args *arguments = data;

	arguments->handle = (u64)arguments->gpu_id << 32 | ++last_handle;
	return arguments->size > BYTES_MAX ? -ENOMEM : 0;
}

static int kfd_ioctl_free_memory_of_gpu(struct file *file, void *process, void *data)
{
	return ((struct kfd_ioctl_free_memory_of_gpu_args *)data)->handle ? 0 : -EINVAL;
}

static long control(struct file *file, unsigned int command, unsigned long argument)
{
	int (*volatile handler)(struct file *, void *, void *) =
		command == AMDKFD_IOC_ALLOC_MEMORY_OF_GPU ? kfd_ioctl_alloc_memory_of_gpu
							  : kfd_ioctl_free_memory_of_gpu;
	struct kfd_ioctl_alloc_memory_of_gpu_args data;
	size_t size = min_t(size_t, _IOC_SIZE(command), sizeof(data));
	int code;

	if (copy_from_user(&data, (void __user *)argument, size))
		return -EFAULT;
	code = handler(file, NULL, &data);
	return copy_to_user((void __user *)argument, &data, size) ? -EFAULT : code;
}

static const struct file_operations operations = { .owner = THIS_MODULE,
						   .unlocked_ioctl = control };
static struct miscdevice node = { .minor = MISC_DYNAMIC_MINOR, .name = "kfd", .fops = &operations };

module_misc_device(node);
MODULE_DESCRIPTION("A stand-in for KFD's allocations");
MODULE_LICENSE("GPL");
