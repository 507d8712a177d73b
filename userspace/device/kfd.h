/* kfd.h - what AMD's compute driver publishes in sysfs on the processes that opened /dev/kfd. */
#pragma once

#include <sys/types.h>

#include "device/gpu.h"

#define KFD_SYSFS "/sys/class/kfd/kfd"

/* Of one process on one GPU, with all its partitions. */
struct kfd_use {
	int gpu; /* may be NO_GPU */
	int64_t memory_bytes;
	bool has_compute_queues;
};

struct kfd_process {
	int64_t pasid; /* NOT_MEASURED in kernels that have none for a process */
	GArray *uses;  /* struct kfd_use, for the GPUs on which it has anything */
};

struct kfd;

/* root is KFD_SYSFS. gpus must outlive the result. */
struct kfd *kfd_new(const char *root, const GArray *gpus);
void kfd_free(struct kfd *kfd);

/* pid is one of the initial PID namespace. False if KFD does not know it. */
bool kfd_read_process(struct kfd *kfd, pid_t pid, struct kfd_process *process);
void kfd_process_release(struct kfd_process *process);

/* The pid of the process that has this address space, or 0. */
pid_t kfd_find_pasid(const struct kfd *kfd, int64_t pasid);

/* The properties of the topology's node with this id, for g_free(); or NULL. */
char *kfd_node_properties(const char *root, int64_t gpu_id);
/* May be NOT_MEASURED, as it is if properties is NULL. */
int64_t kfd_property(const char *properties, const char *key);

/* Which GPU a node of the topology is, given the text of its properties. May be NO_GPU. */
int kfd_locate(const GArray *gpus, const char *properties);
