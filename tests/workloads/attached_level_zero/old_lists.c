/*
 * old_lists.c - go on using lists and a kernel that were made before the attach, which comes while
 * it waits for a line. It first prints the handles of that kernel and of the list that it filled.
 *
 * Afterwards `old` runs 3 times on the immediate list, and twice more with a known size; `late` is
 * added twice to the filled list, which then runs 4 times; and `anew` is all that list holds for 7.
 */
#include "level_zero/session.h"

static void execute(ze_command_queue_handle_t queue, ze_command_list_handle_t list, int times)
{
	CHECK(zeCommandListClose(list));
	while (times--) {
		CHECK(zeCommandQueueExecuteCommandLists(queue, 1, &list, NULL));
		CHECK(zeCommandQueueSynchronize(queue, FOREVER));
	}
}

int main(void)
{
	const struct session session = open_session(0);
	ze_command_list_handle_t immediate =
		new_immediate_list(&session, ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS);
	ze_command_list_handle_t filled = new_list(&session);
	ze_command_queue_handle_t queue = new_queue(&session);
	ze_kernel_handle_t old = new_kernel(&session, "old", US, 32, 1);
	ze_device_properties_t properties = { .stype = ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES };

	LAUNCH(filled, old, 1, 1, NULL);
	printf("%p %p\n", (void *)old, (void *)filled);
	fflush(stdout);
	EXPECT(getchar() == '\n');

	for (int i = 0; i < 5; i++) {
		if (i == 3)
			CHECK(zeKernelSetGroupSize(old, 16, 2, 1));
		LAUNCH(immediate, old, 2, 3, NULL);
	}

	ze_kernel_handle_t late = new_kernel(&session, "late", US, 64, 1);

	LAUNCH(filled, late, 4, 1, NULL);
	LAUNCH(filled, late, 4, 1, NULL);
	execute(queue, filled, 4);
	CHECK(zeCommandListReset(filled));
	LAUNCH(filled, new_kernel(&session, "anew", US, 8, 1), 1, 1, NULL);
	execute(queue, filled, 7);

	CHECK(zeDeviceGetProperties(session.device, &properties));
	immediate = new_immediate_list(&session, ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS);
	LAUNCH(immediate, new_kernel(&session, "placed", US, 1, 1), 1, 1, NULL);
	puts(properties.name);
	return 0;
}
