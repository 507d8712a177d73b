#include "binary/amd_kernel.h"

#include <sys/param.h>

#define MACHINE_MASK 0xff
#define KIB 1024

#define VECTOR_BLOCKS(descriptor) (((descriptor)->resources1 & 0x3f) + 1)
#define SCALAR_BLOCKS(descriptor) (((descriptor)->resources1 >> 6 & 0xf) + 1)
#define FIRST_ACCUMULATOR(descriptor) ((((descriptor)->resources3 & 0x3f) + 1) * 4)
#define USES_TWO_UNITS(descriptor) ((descriptor)->resources1 >> 29 & 1)
#define HAS_WAVES_OF_32(descriptor) ((descriptor)->properties >> 10 & 1)

#define SCALARS_OF_SIMD 800
#define SCALAR_BLOCK 8
#define SCALAR_GRANULE 16
#define SCALARS_OF_RDNA_WAVE 128
/* A group of several waves needs one. */
#define BARRIERS_OF_UNIT 16

enum accumulators {
	NO_ACCUMULATORS,
	OWN_FILE,    /* allocated in step with the vector registers */
	SHARED_FILE, /* they follow the vector registers */
};

/* Vector registers are counted for waves of 64. RDNA has twice as many for waves of 32. */
struct design {
	bool is_rdna;
	enum accumulators accumulators;
	uint32_t waves_of_simd, vectors_of_simd, vector_granule;
	uint32_t lds_of_unit, lds_granule;
};

static const struct design vega = { false, NO_ACCUMULATORS, 10, 256, 4, 64 * KIB, 512 };
static const struct design cdna1 = { false, OWN_FILE, 10, 256, 4, 64 * KIB, 512 };
static const struct design cdna2 = { false, SHARED_FILE, 8, 512, 8, 64 * KIB, 512 };
static const struct design cdna4 = { false, SHARED_FILE, 8, 512, 8, 160 * KIB, 1280 };
static const struct design rdna1 = { true, NO_ACCUMULATORS, 20, 512, 4, 64 * KIB, 512 };
static const struct design rdna2 = { true, NO_ACCUMULATORS, 16, 512, 8, 64 * KIB, 512 };
static const struct design large_rdna = { true, NO_ACCUMULATORS, 16, 768, 12, 64 * KIB, 512 };

static const struct amd_target {
	const char *name;
	uint32_t machine;
	const struct design *design;
} targets[] = {
	{ "gfx900", 0x2c, &vega },	  { "gfx902", 0x2d, &vega },
	{ "gfx904", 0x2e, &vega },	  { "gfx906", 0x2f, &vega },
	{ "gfx909", 0x31, &vega },	  { "gfx90c", 0x32, &vega },
	{ "gfx908", 0x30, &cdna1 },	  { "gfx90a", 0x3f, &cdna2 },
	{ "gfx940", 0x40, &cdna2 },	  { "gfx941", 0x4b, &cdna2 },
	{ "gfx942", 0x4c, &cdna2 },	  { "gfx950", 0x4f, &cdna4 },
	{ "gfx1010", 0x33, &rdna1 },	  { "gfx1011", 0x34, &rdna1 },
	{ "gfx1012", 0x35, &rdna1 },	  { "gfx1013", 0x42, &rdna1 },
	{ "gfx1030", 0x36, &rdna2 },	  { "gfx1031", 0x37, &rdna2 },
	{ "gfx1032", 0x38, &rdna2 },	  { "gfx1033", 0x39, &rdna2 },
	{ "gfx1034", 0x3e, &rdna2 },	  { "gfx1035", 0x3d, &rdna2 },
	{ "gfx1036", 0x45, &rdna2 },	  { "gfx1100", 0x41, &large_rdna },
	{ "gfx1101", 0x46, &large_rdna }, { "gfx1102", 0x47, &rdna2 },
	{ "gfx1103", 0x44, &rdna2 },	  { "gfx1150", 0x43, &rdna2 },
	{ "gfx1151", 0x4a, &large_rdna }, { "gfx1152", 0x55, &rdna2 },
	{ "gfx1200", 0x48, &large_rdna }, { "gfx1201", 0x4e, &large_rdna },
};

#define TARGET_COUNT (sizeof(targets) / sizeof(targets[0]))

const struct amd_target *amd_target_named(const char *name)
{
	for (size_t i = 0; i < TARGET_COUNT; i++)
		if (strcmp(targets[i].name, name) == 0)
			return &targets[i];
	return NULL;
}

const struct amd_target *amd_target_of_flags(uint32_t flags)
{
	for (size_t i = 0; i < TARGET_COUNT; i++)
		if (targets[i].machine == (flags & MACHINE_MASK))
			return &targets[i];
	return NULL;
}

/* RDNA runs a group on one compute unit of two SIMDs, or on a pair of them. */
static uint32_t occupancy_pct(const struct design *design, uint32_t units, uint32_t waves_of_simd,
			      uint32_t wave_size, const struct amd_launch *launch)
{
	uint64_t simds = design->is_rdna ? 2 * units : 4;

	if (!launch->group_items || launch->group_items > simds * waves_of_simd * wave_size)
		return 0;

	uint64_t waves_of_group = howmany(launch->group_items, wave_size);
	uint64_t groups = simds * waves_of_simd / waves_of_group;
	uint64_t lds_bytes = roundup((uint64_t)launch->lds_bytes, design->lds_granule);
	uint64_t slots = simds * design->waves_of_simd;

	if (waves_of_group > 1)
		groups = MIN(groups, units * BARRIERS_OF_UNIT);
	if (lds_bytes)
		groups = MIN(groups, units * design->lds_of_unit / lds_bytes);
	return (100 * groups * waves_of_group + slots / 2) / slots;
}

struct agent_resources amd_kernel_resources(const struct amd_target *target,
					    const struct amd_descriptor *descriptor,
					    const struct amd_launch *launch)
{
	if (!target)
		return (struct agent_resources){ 0 };

	const struct design *design = target->design;
	uint32_t halves = design->is_rdna && HAS_WAVES_OF_32(descriptor) ? 2 : 1;
	uint32_t block = design->accumulators == SHARED_FILE ? 8 : 4 * halves;
	uint32_t granule = design->vector_granule * halves;
	uint32_t vectors = roundup(VECTOR_BLOCKS(descriptor) * block, granule);
	uint32_t waves = MIN(design->waves_of_simd, design->vectors_of_simd * halves / vectors);
	uint32_t units = design->is_rdna && USES_TWO_UNITS(descriptor) ? 2 : 1;
	struct agent_resources resources = { .wave_size = 64 / halves,
					     .vector_registers = vectors,
					     .scalar_registers = SCALARS_OF_RDNA_WAVE,
					     .lds_bytes = launch->lds_bytes,
					     .scratch_bytes = launch->scratch_bytes };

	if (design->accumulators == OWN_FILE)
		resources.accumulation_registers = vectors;
	if (design->accumulators == SHARED_FILE) {
		resources.vector_registers = MIN(vectors, FIRST_ACCUMULATOR(descriptor));
		resources.accumulation_registers = vectors - resources.vector_registers;
	}
	if (!design->is_rdna) {
		resources.scalar_registers =
			roundup(SCALAR_BLOCKS(descriptor) * SCALAR_BLOCK, SCALAR_GRANULE);
		waves = MIN(waves, SCALARS_OF_SIMD / resources.scalar_registers);
	}
	resources.occupancy_pct = occupancy_pct(design, units, waves, resources.wave_size, launch);
	return resources;
}

size_t amd_kernel_name_length(const char *symbol)
{
	size_t length = strlen(symbol), suffix = strlen(AMD_DESCRIPTOR_SUFFIX);

	if (length <= suffix || strcmp(symbol + length - suffix, AMD_DESCRIPTOR_SUFFIX) != 0)
		return 0;
	return length - suffix;
}
