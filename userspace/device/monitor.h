/*
 * monitor.h - the process that asks the GPUs' drivers, and the way to talk to it.
 *
 * A thread that hangs in a driver cannot be killed, and would stop its whole process from changing
 * user or ending. So the asking is done by a process that can be left behind. In it, each GPU and
 * the watch on processes have a thread, so that one hung GPU does not silence the rest.
 */
#pragma once

#include "device/scanner.h"

/* The hidden command that main() hands to monitor_main(). */
#define MONITOR_COMMAND "internal-devices"
#define MONITOR_SOCKET_FD 3
#define MONITOR_ORDERS_MAX 256

/* One packet, cut after its last watch. */
struct monitor_orders {
	enum {
		ORDER_WATCH,
		ORDER_END
	} kind; /* the first packet starts the readings */
	struct watch_order watches[MONITOR_ORDERS_MAX];
};

struct monitor_report {
	enum {
		REPORT_IDENTITY, /* again whenever it changes */
		REPORT_READING,
		REPORT_SHARE,
		REPORT_GPU_DONE, /* each thread's last word */
		REPORT_SCAN_DONE,
	} kind;
	char address[PCI_ADDRESS_BYTES]; /* empty if the GPU is not known */
	uint32_t process;
	pid_t pid;
	uint64_t time_ns;
	union {
		struct gpu_identity identity;
		struct gpu_reading reading;
		struct gpu_share share;
		struct scan_gaps gaps;
	};
};

int monitor_main(void);

struct monitor {
	pid_t pid;
	int socket;
};

/* Returns a negative errno. */
int monitor_start(struct monitor *monitor);
#define MONITOR_START_CURE "check ulimit -u and -n"

/* Never blocks. False if the orders must be sent again later. */
bool monitor_send(const struct monitor *monitor, const struct monitor_orders *orders,
		  size_t watch_count);

/* False if there is none by the deadline, which may be 0, or if the process has ended. */
bool monitor_receive(const struct monitor *monitor, struct monitor_report *report,
		     uint64_t deadline_ns);

/* Kills it, and does not wait if it cannot die. */
void monitor_stop(struct monitor *monitor);
