/* ze_kernels.c - kernels and their launches. */
#include "agent/index.h"
#include "agent/sycl_range.h"
#include "agent/ze.h"

struct kernel {
	uint64_t handle;
	struct l0_triple group; /* zeros until the program has set it */
	char name[];
};

static struct index kernels;

static struct kernel *kernel_of(l0_handle handle)
{
	return index_find(&kernels, (uintptr_t)handle);
}

static void forget_kernel(l0_handle handle)
{
	struct kernel *kernel = kernel_of(handle);

	if (kernel)
		index_remove(&kernels, kernel);
}

static void note_kernel(struct l0_call *call)
{
	const struct l0_kernel_description *description =
		L0_ARGUMENT(call, const void *, L0_KERNEL_CREATE_DESCRIPTION);

	if (call->result)
		return;

	l0_handle handle = L0_MADE(call, L0_KERNEL_CREATE_OUT);
	size_t length = strnlen(description->name, AGENT_TEXT_MAX);

	forget_kernel(handle);

	struct kernel *kernel =
		index_add(&kernels, (uintptr_t)handle, sizeof(*kernel) + length + 1);

	if (kernel)
		memcpy(kernel->name, description->name, length);
	agent_warm_up(&call->caller);
}

static void destroy_kernel(struct l0_call *call)
{
	forget_kernel(L0_HANDLE(call, L0_OBJECT));
}

static void note_group_size(struct l0_call *call)
{
	struct kernel *kernel = call->result ? NULL : kernel_of(L0_HANDLE(call, L0_OBJECT));

	for (int i = 0; kernel && i < 3; i++)
		kernel->group.along[i] = L0_ARGUMENT(call, uint32_t, L0_GROUP_SIZE_X + i);
}

static void note_argument(struct l0_call *call)
{
	if (!call->result && L0_ARGUMENT(call, uint32_t, L0_ARGUMENT_INDEX) == 0)
		sycl_note_first_argument(L0_HANDLE(call, L0_OBJECT),
					 L0_ARGUMENT(call, const void *, L0_ARGUMENT_VALUE),
					 L0_ARGUMENT(call, size_t, L0_ARGUMENT_SIZE));
}

/* Every launch has three dimensions. Those at the end that are 1 are left out. */
static struct agent_shape shape_of(const struct l0_triple *groups, const struct l0_triple *group)
{
	struct agent_shape shape = { 0 };

	if (!group || !group->along[0])
		return shape;
	for (uint32_t i = 0; i < 3; i++) {
		shape.group[i] = group->along[i];
		shape.global[i] = groups ? shape.group[i] * groups->along[i] : 0;
		if (!i || (groups ? shape.global[i] : shape.group[i]) != 1)
			shape.group_dimensions = i + 1;
	}
	shape.global_dimensions = groups ? shape.group_dimensions : 0;
	return shape;
}

/* groups is NULL if it is not known, and group is if it is the kernel's. */
static void end_launch(struct l0_call *call, enum l0_place signal, const struct l0_triple *groups,
		       const struct l0_triple *group)
{
	l0_handle handle = L0_HANDLE(call, L0_LAUNCH_KERNEL);
	const struct kernel *kernel = kernel_of(handle);
	const struct l0_triple *own_group = kernel ? &kernel->group : NULL;
	struct operation launch = { .name = kernel ? kernel->name : L0_UNKNOWN,
				    .shape = shape_of(groups, group ? group : own_group) };

	sycl_find_range(handle, launch.name, &launch.shape, SYCL_ONES_LEFT_OUT);
	l0_append_end(call, signal, launch);
}

static void begin_launch(struct l0_call *call)
{
	l0_append_begin(call, L0_LAUNCH_SIGNAL);
}

static void end_direct_launch(struct l0_call *call)
{
	end_launch(call, L0_LAUNCH_SIGNAL, L0_ARGUMENT(call, const void *, L0_LAUNCH_GROUPS), NULL);
}

/* The device reads the number of groups when it gets there. */
static void end_indirect_launch(struct l0_call *call)
{
	end_launch(call, L0_LAUNCH_SIGNAL, NULL, NULL);
}

static void begin_launch_with_parameters(struct l0_call *call)
{
	l0_append_begin(call, L0_LAUNCH_SIGNAL + 1);
}

static void end_launch_with_parameters(struct l0_call *call)
{
	end_launch(call, L0_LAUNCH_SIGNAL + 1, L0_ARGUMENT(call, const void *, L0_LAUNCH_GROUPS),
		   NULL);
}

static void begin_launch_with_arguments(struct l0_call *call)
{
	l0_append_begin(call, L0_LAUNCH_WITH_ARGUMENTS_SIGNAL);
}

static void end_launch_with_arguments(struct l0_call *call)
{
	l0_handle handle = L0_HANDLE(call, L0_LAUNCH_KERNEL);
	const struct kernel *kernel = kernel_of(handle);
	const struct l0_triple *groups = call->arguments[L0_LAUNCH_GROUPS];
	const struct l0_triple *group = call->arguments[L0_LAUNCH_GROUP_SIZE];
	void *const *values = L0_ARGUMENT(call, void **, L0_LAUNCH_ARGUMENTS);

	/* No size comes with it, but a wrapper's has a word for each dimension. */
	if (!call->result && values && kernel && sycl_is_rounded(kernel->name))
		sycl_note_first_argument(handle, values[0],
					 shape_of(groups, group).global_dimensions *
						 sizeof(uint64_t));
	end_launch(call, L0_LAUNCH_WITH_ARGUMENTS_SIGNAL, groups, group);
}

L0_TRACE(KernelCreate, NULL, note_kernel);
L0_TRACE(KernelDestroy, destroy_kernel, NULL);
L0_TRACE(KernelSetGroupSize, NULL, note_group_size);
L0_TRACE(KernelSetArgumentValue, NULL, note_argument);
L0_TRACE(CommandListAppendLaunchKernel, begin_launch, end_direct_launch);
L0_TRACE(CommandListAppendLaunchCooperativeKernel, begin_launch, end_direct_launch);
L0_TRACE(CommandListAppendLaunchKernelIndirect, begin_launch, end_indirect_launch);
L0_TRACE(CommandListAppendLaunchKernelWithParameters, begin_launch_with_parameters,
	 end_launch_with_parameters);
L0_TRACE(CommandListAppendLaunchKernelWithArguments, begin_launch_with_arguments,
	 end_launch_with_arguments);
