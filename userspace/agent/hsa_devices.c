/* hsa_devices.c - the GPUs that the process sees. The list does not change while ROCr is loaded. */
#include <stdio.h>

#include "agent/hsa.h"

#define DEVICES_MAX 128

static struct hsa_device devices[DEVICES_MAX];
static unsigned device_count;

static int add_pool(uint64_t pool, void *data)
{
	struct hsa_device *device = data;

	if (device->pool_count < HSA_POOLS_MAX)
		device->pools[device->pool_count++] = pool;
	return ROCR_SUCCESS;
}

static void find_address(struct hsa_device *device)
{
	uint32_t domain, location;

	if (hsa_next.agent_get_info(device->agent, ROCR_AGENT_PCI_DOMAIN, &domain) ||
	    hsa_next.agent_get_info(device->agent, ROCR_AGENT_PCI_LOCATION, &location))
		return;
	snprintf(device->address, sizeof(device->address), "%04x:%02x:%02x.%x", domain & 0xfffff,
		 location >> 8 & 0xff, location >> 3 & 0x1f, location & 7);
}

static int add_device(uint64_t agent, void *unused __attribute__((unused)))
{
	char name[ROCR_AGENT_NAME_SIZE + 1] = "";
	int type;

	if (device_count == DEVICES_MAX ||
	    hsa_next.agent_get_info(agent, ROCR_AGENT_DEVICE, &type) || type != ROCR_DEVICE_GPU)
		return ROCR_SUCCESS;
	hsa_next.agent_get_info(agent, ROCR_AGENT_NAME, name);

	struct hsa_device *device = &devices[device_count];

	*device = (struct hsa_device){ .agent = agent, .target = amd_target_named(name) };
	snprintf(device->label, sizeof(device->label), "%s #%u", name, device_count % DEVICES_MAX);
	find_address(device);
	hsa_next.amd_agent_iterate_memory_pools(agent, add_pool, device);
	device_count++;
	return ROCR_SUCCESS;
}

bool hsa_devices_list(void)
{
	device_count = 0;
	return hsa_next.iterate_agents(add_device, NULL) == ROCR_SUCCESS;
}

const struct hsa_device *hsa_device_of_agent(uint64_t agent)
{
	for (unsigned i = 0; i < device_count; i++)
		if (devices[i].agent == agent)
			return &devices[i];
	return NULL;
}

const struct hsa_device *hsa_device_of_pool(uint64_t pool)
{
	for (unsigned i = 0; i < device_count; i++)
		for (unsigned j = 0; j < devices[i].pool_count; j++)
			if (devices[i].pools[j] == pool)
				return &devices[i];
	return NULL;
}
