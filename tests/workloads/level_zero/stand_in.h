/*
 * stand_in.h - what a program must know of the stand-in Level Zero driver.
 *
 * Load it with ZE_ENABLE_ALT_DRIVERS=level_zero-driver.so. It has two devices, and makes a kernel
 * of any name from any module. Work takes real time, known beforehand, but no CPU. It aborts on
 * what would corrupt a real driver, such as an event that is destroyed while a command needs it.
 *
 * Its counter starts 20 ms before it wraps. These variables change the driver:
 *
 *   STAND_IN_CLOCK  nanoseconds: 80 ns a tick, and it says so whichever way it is asked
 *                   old: likewise, but it refuses ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2
 *                   broken: timerResolution is 0
 *                   otherwise 19.2 MHz, which the old way of asking gives as 52 ns
 *   STAND_IN_FUTURE  if it is set, the API has version 2.0
 *   STAND_IN_LEAKS  if it is set, a context may be destroyed before its objects
 *   STAND_IN_BITS   of a kernel's timestamp, in place of 32
 */
#pragma once

#include <level_zero/ze_api.h>

#define GROUP_ITEMS_MAX 1024

/* A kernel runs for as many nanoseconds as this argument, a uint64_t, says. */
#define DURATION_ARGUMENT 1
#define DEFAULT_DURATION_NS 625
/* A SYCL kernel has arguments of its own, and always takes this long. */
#define SYCL_DURATION_NS 5000000

/* Of copies and fills. */
#define BYTES_PER_NS 10

/* Counter-based events, which Debian 12's headers lack. They are never reset, only signalled anew.
 */
#define IN_ORDER_QUEUE ZE_BIT(1)
#define IN_ORDER_LIST ZE_BIT(3)
#define COUNTER_POOL_TYPE 0x20014
#define COUNTER_HOST_VISIBLE ZE_BIT(2)
#define COUNTER_TIMESTAMPS ZE_BIT(4)
#define COUNTER_MAKER "zexCounterBasedEventCreate2"

struct counter_description {
	uint32_t type;
	const void *next;
	uint32_t flags, signal_scope, wait_scope;
};

typedef ze_result_t counter_maker(ze_context_handle_t context, ze_device_handle_t device,
				  const struct counter_description *description,
				  ze_event_handle_t *out);
