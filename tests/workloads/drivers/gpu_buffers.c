/*
 * gpu_buffers DRIVER - on a stand-in, keep 48 MiB, hold 16 more for a while, and before that make
 * and destroy 32 MiB three times. DRIVER is amdgpu, i915, xe or kfd.
 */
#include <err.h>
#include <fcntl.h>
#include <linux/kfd_ioctl.h>
#include <stdbool.h>
#include <string.h>
#include <sys/ioctl.h>

#include "../../modules/buffers/buffer_calls.h"
#include "spin.h"

#define MIB (1ULL << 20)

static int device;
static bool is_kfd;
static enum buffer_driver driver;
static __u64 handles[BUFFER_SLOTS];

ALWAYS_INLINE int allocate_in_kfd(__u32 slot, __u64 bytes, __u32 flags)
{
	struct kfd_ioctl_alloc_memory_of_gpu_args request = { .size = bytes,
							      .gpu_id = 40001,
							      .flags = flags };
	int code = ioctl(device, AMDKFD_IOC_ALLOC_MEMORY_OF_GPU, &request);

	handles[slot] = request.handle;
	return code;
}

ALWAYS_INLINE void change(__u32 slot, __u64 bytes)
{
	int code = !is_kfd ? ioctl(device, BUFFER_CHANGE,
				   &(struct buffer_request){ slot, driver, bytes })
		   : bytes ? allocate_in_kfd(slot, bytes, KFD_IOC_ALLOC_MEM_FLAGS_VRAM)
			   : ioctl(device, AMDKFD_IOC_FREE_MEMORY_OF_GPU, &handles[slot]);

	if (code)
		err(1, "cannot change a buffer");
}

FRAME void pass_through(void)
{
	for (int i = 0; i < 3; i++) {
		change(0, 32 * MIB);
		change(0, 0);
	}
}

FRAME void keep(void)
{
	change(1, 48 * MIB);
}

FRAME void hold_briefly(void)
{
	change(2, 16 * MIB);
	change(2, 0);
}

FRAME void take_nothing_new(void)
{
	if (is_kfd) {
		allocate_in_kfd(3, 100 * MIB, KFD_IOC_ALLOC_MEM_FLAGS_USERPTR);
		allocate_in_kfd(3, MIB * MIB, KFD_IOC_ALLOC_MEM_FLAGS_VRAM);
	} else if (driver == BUFFER_OF_AMDGPU) {
		ioctl(device, BUFFER_CHANGE,
		      &(struct buffer_request){ 3, BUFFER_OF_AMDGPU_IN_USER_MEMORY, 100 * MIB });
		ioctl(device, BUFFER_CHANGE_FOR_KFD,
		      &(struct buffer_request){ 4, driver, 100 * MIB });
	}
}

int main(int argc, char **argv)
{
	const char *name = argc > 1 ? argv[1] : "";

	is_kfd = !strcmp(name, "kfd");
	driver = !strcmp(name, "xe")	 ? BUFFER_OF_XE
		 : !strcmp(name, "i915") ? BUFFER_OF_I915
					 : BUFFER_OF_AMDGPU;
	if ((device = open(is_kfd ? "/dev/kfd" : "/dev/buffer_gpu", O_RDWR)) < 0)
		err(1, "cannot open the device");
	pass_through();
	keep();
	hold_briefly();
	take_nothing_new();
	return 0;
}
