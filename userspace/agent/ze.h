/*
 * ze.h - what the files of the Level Zero tracer share.
 *
 * The loader's tracing layer calls a prologue before each call of the program's, and an epilogue
 * after it. Both run under the tracer's lock, which comes before the agent's, and so does all that
 * is declared here. Calls that they make themselves are not traced, and none of those waits.
 */
#pragma once

#include <sys/queue.h>

#include "agent/agent.h"
#include "agent/ze_abi.h"

#define L0_RUNTIME "Level Zero"
#define L0_UNKNOWN "[unknown]"

#define L0_DECLARE(name, ...) l0_result (*name)(__VA_ARGS__);
extern struct l0_api {
	L0_FUNCTIONS(L0_DECLARE)
	l0_result (*DevicePciGetPropertiesExt)(l0_handle, struct l0_pci_properties *); /* or NULL */
} l0;

/* One call of the program's. What its prologue leaves here, its epilogue finds. */
struct l0_call {
	const char *name;
	void **arguments;
	struct caller caller;
	uint64_t began_ns;
	uint64_t serial;  /* runs that were submitted before it began have one up to this */
	l0_result result; /* in the epilogue */

	struct l0_signal *signal; /* that an appended command will signal, if it has timestamps */
	struct l0_run *runs;	  /* that it is submitting */
	bool has_lent_timer;
	l0_handle counter; /* that the timer stands in for, and that the epilogue must signal */
	const struct l0_pool_description *own_pool;
	struct l0_pool_description pool;
};

#define L0_ARGUMENT(call, type, place) (*(type *)(call)->arguments[place])
#define L0_HANDLE(call, place) L0_ARGUMENT(call, l0_handle, place)
#define L0_MADE(call, place) (*L0_ARGUMENT(call, l0_handle *, place))

typedef void l0_hook(struct l0_call *call);
typedef void l0_callback(void **arguments, l0_result result, void *data, void **call_data);

struct l0_traced {
	const char *name; /* of the function, less "ze" */
	l0_callback *prologue, *epilogue;
	struct l0_traced *next;
};

void l0_add_traced(struct l0_traced *traced);
void l0_run_prologue(l0_hook *hook, const char *name, void **arguments, void **call_data);
void l0_run_epilogue(l0_hook *hook, l0_result result, void **call_data, struct caller caller);

/* Has two hooks, of which either may be NULL, called around a function if the loader has it. */
#define L0_TRACE(function, before, after)                                                          \
	static void before_##function(void **arguments, l0_result result __attribute__((unused)),  \
				      void *data __attribute__((unused)), void **call_data)        \
	{                                                                                          \
		l0_run_prologue(before, "ze" #function, arguments, call_data);                     \
	}                                                                                          \
	static void after_##function(void **arguments __attribute__((unused)), l0_result result,   \
				     void *data __attribute__((unused)), void **call_data)         \
	{                                                                                          \
		l0_run_epilogue(after, result, call_data, CALLER());                               \
	}                                                                                          \
	__attribute__((constructor)) static void trace_##function(void)                            \
	{                                                                                          \
		static struct l0_traced traced = { #function, before_##function, after_##function, \
						   NULL };                                         \
		l0_add_traced(&traced);                                                            \
	}                                                                                          \
	struct l0_traced

/* Says text in the summary, once for each place that this is written. */
#define L0_NOTE(text)                                        \
	do {                                                 \
		static bool is_said;                         \
		if (!is_said)                                \
			agent_report_note(L0_RUNTIME, text); \
		is_said = true;                              \
	} while (0)

/* Leaves Level Zero alone from here on. */
void l0_refuse_version(const char *owner, uint32_t version);

/* ze_devices.c. A device lasts for ever. */

struct l0_device {
	uint64_t handle;
	char label[272], address[40];
	double tick_ns; /* 0 if its clock cannot be read */
	uint64_t tick_mask;
	uint64_t asked_ns, anchor_ns, anchor_ticks; /* one moment on both clocks; 0 if unknown */
};

struct l0_device *l0_device_of(l0_handle handle);

/* What its counter shows at a moment near now, or 0 if that is not known. */
uint64_t l0_device_ticks(struct l0_device *device, uint64_t time_ns);

/* All 0 if the counter may have wrapped a whole turn within the command. */
struct device_times l0_device_times(const struct l0_device *device, uint64_t queued_ticks,
				    const struct l0_timestamps *stamps, uint64_t elapsed_ns);

/* ze_events.c and ze_timers.c */

/* An event that has timestamps: the program's, or a timer, which is the agent's own. */
struct l0_signal {
	uint64_t handle;
	enum {
		L0_CLEAR, /* nothing was submitted to signal it since it was reset */
		L0_READ,  /* all that was has ended, and the last one left `stamps` */
		L0_UNSURE,
	} state;
	bool is_counter; /* and so follows the last command that it was given to */
	struct l0_timestamps stamps;
	struct l0_run *run;		/* that is waiting for it */
	const struct l0_device *device; /* that was last told to signal it */

	/* The last command that was appended to signal it, if that list's edition is still this. */
	struct l0_command *command;
	uint64_t edition;

	/* A timer's. */
	struct l0_batch *batch;
	struct l0_signal *next_spare;
};

/* NULL unless the program made it from a pool that has timestamps. */
struct l0_signal *l0_signal_of(l0_handle event);
void l0_signal_add(l0_handle event, bool is_counter);

/* A clear one, or NULL. It lasts until it is given back or its context is destroyed. */
struct l0_signal *l0_timer_take(l0_handle context_handle);
void l0_timer_clear(struct l0_signal *timer);
void l0_timer_give_back(struct l0_signal *timer);
/* Memory to which the device can copy another event's timestamps; or NULL. */
struct l0_timestamps *l0_timer_room(const struct l0_signal *timer);
void l0_timers_destroy(l0_handle context_handle);
/* Those of each context that has none lent. */
void l0_timers_destroy_unused(void);

/* ze_counters.c */

/* A counter-based event that has no timestamps. */
struct l0_counter {
	uint64_t handle;
	const struct l0_device *device; /* that was last told to signal it, or NULL */
};

struct l0_counter *l0_counter_of(l0_handle event);
void l0_counter_add(l0_handle event);
void l0_counter_remove(l0_handle event);

/* ze_queues.c */

/* A queue, or an immediate list, which is its own. */
struct l0_queue {
	uint64_t handle;
	l0_handle context;
	struct l0_device *device;
	uint32_t number, ordinal;
	bool is_immediate, is_synchronous;
	bool is_capturing;	   /* into a graph */
	TAILQ_HEAD(, l0_run) runs; /* oldest first */
	STAILQ_HEAD(, l0_errand) errands;
	size_t errand_count;
	LIST_ENTRY(l0_queue) links;
};

struct l0_queue *l0_queue_of(l0_handle handle);
struct l0_queue *l0_queue_first(void);
void l0_queue_remove(struct l0_queue *queue);
/* All that was submitted to it up to serial has ended. */
void l0_queue_settle(struct l0_queue *queue, uint64_t serial);
/* These report the runs that have ended. time_ns is about now. */
void l0_queue_poll(struct l0_queue *queue, uint64_t time_ns);
void l0_queues_collect(bool is_thorough);

/*
 * Commands of the agent's own, which run between what was submitted to the queue and what will be.
 * Opening gives the list to append them to, or NULL.
 */
l0_handle l0_errand_open(struct l0_queue *queue);
void l0_errand_submit(struct l0_queue *queue, l0_handle list);

/* ze_runs.c */

/* One execution of a command, from the prologue that submits it until its time is reported. */
struct l0_run {
	struct l0_queue *queue;
	struct l0_signal *signal;	   /* NULL once nothing more can be learnt */
	const struct l0_timestamps *copy;  /* where its times are, if not in that event */
	bool owns_timer;		   /* which signal is then */
	bool is_doubtful;		   /* an earlier command may still signal that event */
	struct l0_timestamps stamps;	   /* the earlier command's, and in the end its own */
	struct l0_run *earlier, *later;	   /* runs of one event, while the earlier is unread */
	const struct operation *operation; /* until it is submitted */
	struct l0_run *next_in_call;
	bool has_stamps;

	uint64_t serial;      /* 0 until it is submitted */
	struct ticket ticket; /* before that, it may hold the origin of the call */
	uint64_t queued_ticks;
	TAILQ_ENTRY(l0_run) links;
};

extern uint64_t l0_last_serial;

/* signal may be NULL. With no memory, so is the result. */
struct l0_run *l0_run_new(struct l0_queue *queue, struct l0_signal *signal);
/* The call has returned: reports it, and takes the run over. */
void l0_run_submit(struct l0_run *run, const struct l0_call *call, struct operation operation);
/* Reports and frees it if it has ended. If it is_over, it is freed in any case. */
bool l0_run_collect(struct l0_run *run, bool is_over);
/* Appends to list a command that copies the run's times, so that its event can be used again. */
void l0_run_save(struct l0_run *run, l0_handle list);
/* Something that is not timed is about to be submitted to signal it. */
void l0_signal_lose(struct l0_signal *signal, const struct l0_queue *queue);
/* Returns a timer that list will signal once it has copied the event's timestamps; or NULL. */
struct l0_signal *l0_append_copy(l0_handle context, l0_handle list, const struct l0_signal *signal);

/* ze_lists.c */

/* The prologue and the epilogue of a call that appends work. operation needs no place. */
void l0_append_begin(struct l0_call *call, enum l0_place signal);
void l0_append_end(struct l0_call *call, enum l0_place signal, struct operation operation);
/* The prologue of a call that appends anything else that may signal an event. */
void l0_append_untimed(struct l0_call *call, enum l0_place place);
/* Of a list of either kind, or NULL. */
l0_handle l0_context_of_list(l0_handle handle);
void l0_lists_remove(l0_handle context);

/* ze_waits.c */

/* For the epilogue of a call that has submitted work, and may have waited for it. */
void l0_end_submission(const struct l0_call *call, struct l0_queue *queue);
void l0_fence_note(l0_handle handle, const struct l0_queue *queue);
