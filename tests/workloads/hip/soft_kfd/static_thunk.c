/*
 * static_thunk.c - for ROCm 6.3, whose thunk is linked into the runtime, out of LD_PRELOAD's reach.
 *
 * Each of the runtime's own hsaKmt functions is made to start with an x86-64 jump to ours. That
 * needs the runtime's .symtab.
 */
#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <libdrm/amdgpu.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "soft_kfd.h"

HSAKMT_STATUS hsaKmtAllocMemoryAlign(HSAuint32 node, HSAuint64 size, HSAuint64 alignment,
				     HsaMemFlags flags, void **out)
{
	return hsaKmtAllocMemory(node, size, flags, out);
}

HSAKMT_STATUS hsaKmtCreateQueueExt(HSAuint32 node, HSA_QUEUE_TYPE type, HSAuint32 percentage,
				   HSA_QUEUE_PRIORITY priority, HSAuint32 engine, void *ring,
				   HSAuint64 bytes, HsaEvent *event, HsaQueueResource *resource)
{
	return hsaKmtCreateQueue(node, type, percentage, priority, ring, bytes, event, resource);
}

HSAKMT_STATUS hsaKmtWaitOnMultipleEvents_Ext(HsaEvent *list[], HSAuint32 count, bool all,
					     HSAuint32 ms, uint64_t *age)
{
	return hsaKmtWaitOnMultipleEvents(list, count, all, ms);
}

HSAKMT_STATUS hsaKmtWaitOnEvent_Ext(HsaEvent *event, HSAuint32 ms, uint64_t *age)
{
	return hsaKmtWaitOnEvent(event, ms);
}

HSAKMT_STATUS hsaKmtAvailableMemory(HSAuint32 node, HSAuint64 *bytes)
{
	*bytes = UINT64_C(8) << 30;
	return OK;
}

HSAKMT_STATUS hsaKmtGetRuntimeCapabilities(HSAuint32 *mask)
{
	*mask = 0;
	return OK;
}

HSAKMT_STATUS hsaKmtGetAMDGPUDeviceHandle(HSAuint32 node, void **handle)
{
	*handle = NULL;
	return OK;
}

/* From libdrm_amdgpu. The runtime reads only the counter's frequency, in kHz. */
int amdgpu_query_gpu_info(amdgpu_device_handle dev, struct amdgpu_gpu_info *info)
{
	*info = (struct amdgpu_gpu_info){ .gpu_counter_freq = NS_PER_S / 1000 / NS_PER_TICK };
	return 0;
}

static void redirect(int memory, const char *name, uintptr_t address)
{
	void *ours = strncmp(name, "hsaKmt", strlen("hsaKmt")) ? NULL : dlsym(RTLD_DEFAULT, name);
	unsigned char jump[14] = { 0xff, 0x25 }; /* jmp *0(%rip), then the address */

	memcpy(jump + 6, &ours, sizeof(ours));
	if (ours && pwrite(memory, jump, sizeof(jump), (off_t)address) < 0)
		abort();
}

static int (*real_init)(void);

static void redirect_thunk(void)
{
	Dl_info runtime;

	real_init = dlsym(dlopen("libhsa-runtime64.so.1", RTLD_LAZY | RTLD_NOLOAD), "hsa_init");
	if (!dladdr(real_init, &runtime))
		abort();

	int file = open(runtime.dli_fname, O_RDONLY), memory = open("/proc/self/mem", O_WRONLY);
	size_t size = lseek(file, 0, SEEK_END);
	char *image = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);

	if (memory < 0 || image == MAP_FAILED)
		abort();

	const Elf64_Ehdr *elf = (const void *)image;
	const Elf64_Shdr *sections = (const void *)(image + elf->e_shoff);

	for (const Elf64_Shdr *table = sections; table < sections + elf->e_shnum; table++) {
		if (table->sh_type != SHT_SYMTAB)
			continue;

		const Elf64_Sym *symbols = (const void *)(image + table->sh_offset);
		const char *names = image + sections[table->sh_link].sh_offset;

		for (size_t i = 0; i < table->sh_size / sizeof(*symbols); i++)
			redirect(memory, names + symbols[i].st_name,
				 (uintptr_t)runtime.dli_fbase + symbols[i].st_value);
	}
	munmap(image, size);
	close(file);
	close(memory);
}

/* Not in a constructor, since the runtime may be loaded late. */
int hsa_init(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, redirect_thunk);
	return real_init();
}
