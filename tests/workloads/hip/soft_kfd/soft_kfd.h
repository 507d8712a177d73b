/*
 * soft_kfd.h - a stand-in for libhsakmt, on which AMD's real HSA and HIP runtimes run with no GPU
 * and no driver. It is preloaded, and reports one CPU and one gfx90a. A thread named "soft-gpu"
 * serves each queue, in order. No GPU code runs, and copies move no data.
 *
 * The ground truth: a kernel takes 1 ns for each work-item of its grid, and a copy on a DMA engine
 * 1 ns for every 8 bytes, both rounded down to 10 ns. Other packets take no time.
 *
 * SOFT_KFD_GPUS=N              up to 8 GPUs, at 0000:03:00.0, 0000:04:00.0 and so on.
 * SOFT_KFD_NO_DMA=1            no DMA engines, so that the runtimes copy with kernels.
 * SOFT_KFD_COOPERATIVE=1       GPUs have a queue for cooperative launches.
 * SOFT_KFD_EARLY_READ_INDEX=1  read_dispatch_id advances when a packet starts, not when it ends.
 *                              Hardware may do either.
 * SOFT_KFD_LOG=FILE            a line for each finished AQL packet: queue, index, packet type,
 *                              kernel_object, work-items, start and end (CLOCK_BOOTTIME ns), and 1
 *                              if it had a completion signal.
 */
#pragma once

#include <hsakmt.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#define OK HSAKMT_STATUS_SUCCESS
#define LOAD(place) __atomic_load_n(place, __ATOMIC_ACQUIRE)
#define STORE(place, value) __atomic_store_n(place, value, __ATOMIC_RELEASE)
#define INTERNAL __attribute__((visibility("hidden")))

#define NS_PER_S UINT64_C(1000000000)
#define NS_PER_TICK 10
#define CPU_NODE 0 /* the GPUs follow */
#define GPUS_MAX 8

struct queue {
	int64_t doorbell;
	void *ring;
	uint64_t ring_bytes;
	uint64_t *read_index;
	uint64_t dma_read_index, dma_write_index; /* an AQL queue's belong to the runtime */
	unsigned number;
	bool is_stopping;
	pthread_t thread;
};

/* CLOCK_BOOTTIME, rounded down to a whole tick so that durations convert exactly. */
INTERNAL uint64_t now_ns(void);
/* The device has its own rate and origin, so whoever forgets to convert is visibly wrong. */
INTERNAL uint64_t to_ticks(uint64_t ns);
INTERNAL struct timespec to_timespec(uint64_t ns);
INTERNAL void sleep_until(uint64_t ns);
/* Longer the longer a queue has been idle, so that it costs little CPU time. */
INTERNAL void idle(uint64_t since_ns);

INTERNAL uint32_t gpu_count(void);
INTERNAL void raise_event(uint32_t id);

/* Each returns when the queue is stopping. */
INTERNAL void serve_aql(struct queue *queue);
INTERNAL void serve_dma(struct queue *queue);
