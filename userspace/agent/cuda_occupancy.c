/* cuda_occupancy.c - how full a kernel can make a multiprocessor, with all its shared memory. */
#include "agent/cuda_tool.h"

/* From Volta to Blackwell: a warp's registers come in such steps, from one of so many files. */
#define OLDEST_MAJOR 7
#define NEWEST_MAJOR 12
#define REGISTER_STEP 256
#define REGISTER_FILES 4

static uint64_t round_up(uint64_t value, uint64_t step)
{
	return (value + step - 1) / step * step;
}

static uint64_t lesser(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

uint32_t cuda_occupancy(const struct cuda_limits *limits, uint32_t block_threads,
			uint32_t registers, uint32_t shared_bytes)
{
	uint64_t warp_size = limits->warp_size;

	if (limits->capability_major < OLDEST_MAJOR || limits->capability_major > NEWEST_MAJOR ||
	    !warp_size || (uint64_t)limits->threads < warp_size || !block_threads)
		return 0;

	uint64_t most_warps = limits->threads / warp_size;
	uint64_t block_warps = round_up(block_threads, warp_size) / warp_size;
	uint64_t warp_registers = round_up(registers * warp_size, REGISTER_STEP);
	uint64_t block_bytes = round_up((uint64_t)shared_bytes + limits->block_reserved_bytes,
					limits->capability_major == OLDEST_MAJOR ? 256 : 128);
	uint64_t blocks = lesser(limits->blocks, most_warps / block_warps);

	if (warp_registers)
		blocks = lesser(blocks, limits->registers / REGISTER_FILES / warp_registers *
						REGISTER_FILES / block_warps);
	if (block_bytes)
		blocks = lesser(blocks, limits->shared_bytes / block_bytes);
	return (100 * blocks * block_warps + most_warps / 2) / most_warps;
}
