/* gpu_resources.h - what a kernel takes of a compute unit, as a store keeps it. */
#pragma once

#include "agent_channel.h"
#include "store/rows.h"

static inline void gpu_resources_store(const struct agent_resources *resources,
				       struct gpu_operation_row *row)
{
	row->wave_size = resources->wave_size;
	row->vector_registers = resources->vector_registers;
	row->accumulation_registers = resources->accumulation_registers;
	row->scalar_registers = resources->scalar_registers;
	row->lds_bytes = resources->lds_bytes;
	row->scratch_bytes = resources->scratch_bytes;
	row->occupancy_pct = resources->occupancy_pct;
}
