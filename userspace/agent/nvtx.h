/* nvtx.h - what the agent uses of NVTX 3's interface for tools. Tests check it against NVIDIA's. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
	NVTX_TABLE_OF_CALLBACKS = 1,
	/* What a push or a pop returns without a tool. */
	NVTX_NOT_TRACKED = -2,
};

enum nvtx_module {
	NVTX_CORE = 1,
	NVTX_DOMAINS = 5,
};

enum nvtx_core_slot {
	NVTX_START_EX = 4,
	NVTX_START_A = 5,
	NVTX_START_W = 6,
	NVTX_END = 7,
	NVTX_PUSH_EX = 8,
	NVTX_PUSH_A = 9,
	NVTX_PUSH_W = 10,
	NVTX_POP = 11,
};

enum nvtx_domain_slot {
	NVTX_DOMAIN_START_EX = 2,
	NVTX_DOMAIN_END = 3,
	NVTX_DOMAIN_PUSH_EX = 4,
	NVTX_DOMAIN_POP = 5,
	NVTX_REGISTER_STRING_A = 10,
	NVTX_REGISTER_STRING_W = 11,
	NVTX_CREATE_DOMAIN_A = 12,
	NVTX_CREATE_DOMAIN_W = 13,
};

enum nvtx_message_type {
	NVTX_ASCII = 1,
	NVTX_WIDE = 2,
	NVTX_REGISTERED = 3,
};

struct nvtx_attributes {
	uint16_t version, size;
	uint32_t category, color_type, color, payload_type, reserved;
	uint64_t payload;
	int32_t message_type;
	const void *message;
};

typedef void nvtx_function(void);

struct nvtx_callbacks {
	size_t size;
	int (*get_slots)(enum nvtx_module module, nvtx_function ****slots, unsigned int *count);
};
