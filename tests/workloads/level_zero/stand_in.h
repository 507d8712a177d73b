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
 *   STAND_IN_BITS   of a kernel's timestamp, in place of 32
 */
#pragma once

/* A kernel runs for as many nanoseconds as this argument, a uint64_t, says. */
#define DURATION_ARGUMENT 1
#define DEFAULT_DURATION_NS 625

/* Of copies and fills. */
#define BYTES_PER_NS 10
