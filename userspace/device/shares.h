/* shares.h - turn what processes hold, pass after pass, into each one's share of each GPU. */
#pragma once

#include "device/fdinfo.h"
#include "device/kfd.h"

/* One descriptor of a process, as it is now. */
struct holding {
	enum {
		HOLDS_DRM,
		HOLDS_KFD,
		HOLDS_NVIDIA
	} kind;
	int gpu;	 /* may be NO_GPU */
	bool is_asleep;	 /* so that it was not read */
	bool has_client; /* its fdinfo, or NVML, says something */
	bool is_old;	 /* it may have done work before the recording began */
	struct drm_client client;
	uint64_t time_ns;
};

/* Ways in which a process may have run kernels. */
enum gpu_work {
	WORK_ON_ENGINES = 1 << 0,
	WORK_ON_KFD_QUEUES = 1 << 1,
	WORK_THROUGH_KFD = 1 << 2, /* whose records of the process were not found */
	WORK_THROUGH_NVIDIA = 1 << 3,
};

/* Since the recording began. The numbers may be NOT_MEASURED. */
struct gpu_share {
	int64_t busy_ns, peak_memory_bytes;
	unsigned int work;
	bool was_busy; /* between the last two looks at it */
};

struct sharer {
	uint32_t process;
	pid_t pid;
};

typedef void share_handler(void *context, struct sharer sharer, int gpu,
			   const struct gpu_share *share);

struct shares;

/* The handler is called for each share that has changed. */
struct shares *shares_new(size_t gpu_count, share_handler *handler, void *context);
void shares_free(struct shares *shares);

/* In each pass, a client counts for the first process that is seen to hold it. */
void shares_begin_pass(struct shares *shares);

/* holdings is an array of struct holding. kfd is NULL if KFD has no record of the process. */
void shares_update(struct shares *shares, struct sharer sharer, const GArray *holdings,
		   const struct kfd_process *kfd);

void shares_forget(struct shares *shares, uint32_t process);
