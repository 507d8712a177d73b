#include "agent/hsa_work.h"

#include <stdlib.h>
#include <sys/param.h>

#include "agent/index.h"
#include "base/clock.h"

/* A copy that seems to have begun this long before its call has the times of an earlier one. */
#define STALE_NS NS_PER_MS
#define TRIAL_VALUE 0x5eed

struct hsa_work {
	TAILQ_ENTRY(hsa_work) links;
	struct hsa_line *line; /* NULL once it is settled */
	enum hsa_work_kind kind;
	struct hsa_route route;
	uint64_t index, signal;
	uint64_t earlier_end_ticks;
	bool is_signal_lent, awaits_ticket;
	struct ticket ticket;	 /* its call_ns is 0 if there is none */
	struct rocr_times times; /* 0 if there are none */
};

struct watch {
	uint64_t signal;
	struct hsa_work *work;
};

static LIST_HEAD(, hsa_line) lines;
static struct hsa_line copies;
/* Work whose signal counts several things, and so tells neither its times nor when it finished. */
static struct hsa_line sharing;
static struct index watches;
/* Settled work that had been lent a signal, which it keeps for the next. */
static TAILQ_HEAD(, hsa_work) spares = TAILQ_HEAD_INITIALIZER(spares);

static volatile struct rocr_signal *signal_at(uint64_t handle)
{
	return (struct rocr_signal *)handle;
}

static int64_t signal_value(uint64_t handle)
{
	return __atomic_load_n(&signal_at(handle)->value, __ATOMIC_ACQUIRE);
}

static bool is_stamped(const struct hsa_work *work)
{
	uint64_t end = __atomic_load_n(&signal_at(work->signal)->end_ticks, __ATOMIC_ACQUIRE);

	return end > work->earlier_end_ticks && end >= signal_at(work->signal)->start_ticks;
}

/* The program may have raised its signal again, in one of the ways that the agent does not see. */
static bool has_finished(const struct hsa_work *work)
{
	return signal_value(work->signal) < 1 || (!work->is_signal_lent && work->line != &sharing &&
						  work->kind != HSA_WORK_COPY && is_stamped(work));
}

static void read_times(struct hsa_work *work)
{
	struct rocr_times times;
	int status = -1;

	if (work->kind == HSA_WORK_COPY)
		status = hsa_next.amd_profiling_get_async_copy_time(work->signal, &times);
	else if (work->kind == HSA_WORK_KERNEL && is_stamped(work))
		status = hsa_next.amd_profiling_get_dispatch_time(work->route.device->agent,
								  work->signal, &times);
	if (status == ROCR_SUCCESS)
		work->times = times;
}

static void report(const struct hsa_work *work)
{
	uint64_t call_ns = hsa_clock_at(work->ticket.call_ns);
	struct device_times times = { .start = hsa_clock_ns(work->times.start),
				      .end = hsa_clock_ns(work->times.end) };

	if (work->kind == HSA_WORK_COPY && times.start + STALE_NS < call_ns)
		return;
	/* The two clocks agree only to some microseconds. */
	times.queued = MIN(call_ns, times.start);
	agent_report_execution(&work->ticket, &times);
}

static void retire_if_done(struct hsa_work *work)
{
	if (work->line || work->awaits_ticket)
		return;
	if (work->ticket.call_ns && work->times.end)
		report(work);
	if (work->is_signal_lent)
		TAILQ_INSERT_HEAD(&spares, work, links);
	else
		free(work);
}

static void let_go(struct hsa_work *work)
{
	TAILQ_REMOVE(&work->line->running, work, links);
	work->line = NULL;
	if (!work->is_signal_lent)
		index_remove(&watches, index_find(&watches, work->signal));
	retire_if_done(work);
}

static bool settle_if_finished(struct hsa_work *work)
{
	if (!has_finished(work))
		return false;
	if (work->line != &sharing)
		read_times(work);
	work->line->passed = MAX(work->line->passed, work->index + 1);
	let_go(work);
	return true;
}

void hsa_line_open(struct hsa_line *line)
{
	line->passed = 0;
	TAILQ_INIT(&line->running);
	LIST_INSERT_HEAD(&lines, line, links);
}

void hsa_line_close(struct hsa_line *line)
{
	for (struct hsa_work *work = TAILQ_FIRST(&line->running), *next; work; work = next) {
		next = TAILQ_NEXT(work, links);
		if (!settle_if_finished(work))
			let_go(work);
	}
	LIST_REMOVE(line, links);
}

void hsa_line_collect(struct hsa_line *line, bool is_thorough)
{
	for (struct hsa_work *work = TAILQ_FIRST(&line->running), *next; work; work = next) {
		next = TAILQ_NEXT(work, links);
		if (!settle_if_finished(work) && !is_thorough)
			return;
	}
}

void hsa_lines_collect(bool is_thorough)
{
	for (struct hsa_line *line = LIST_FIRST(&lines); line; line = LIST_NEXT(line, links))
		hsa_line_collect(line, is_thorough);
}

/* A kernel may run on while later ones come and go. */
uint64_t hsa_line_position(const struct hsa_line *line)
{
	const struct hsa_work *work = TAILQ_FIRST(&line->running);

	while (work && work->index < line->passed)
		work = TAILQ_NEXT(work, links);
	return work ? work->index : UINT64_MAX;
}

static struct hsa_work *lend_signal(void)
{
	struct hsa_work *work = TAILQ_FIRST(&spares);
	uint64_t signal;

	if (work) {
		TAILQ_REMOVE(&spares, work, links);
		signal = work->signal;
		signal_at(signal)->value = 1;
	} else if (!(work = malloc(sizeof(*work))) ||
		   hsa_next.amd_signal_create(1, 0, NULL, ROCR_SIGNAL_GPU_ONLY, &signal)) {
		free(work);
		return NULL;
	}
	*work = (struct hsa_work){ .signal = signal, .is_signal_lent = true };
	return work;
}

static struct hsa_work *watcher_of(uint64_t signal)
{
	const struct watch *watch = index_find(&watches, signal);

	return watch ? watch->work : NULL;
}

static struct hsa_work *watch_signal(uint64_t signal)
{
	struct hsa_work *earlier = watcher_of(signal);

	if (earlier && !settle_if_finished(earlier)) {
		TAILQ_REMOVE(&earlier->line->running, earlier, links);
		earlier->line = &sharing;
		TAILQ_INSERT_TAIL(&sharing.running, earlier, links);
		return NULL;
	}
	if (signal_at(signal)->kind != ROCR_SIGNAL_KIND_USER || signal_value(signal) < 1)
		return NULL;

	struct hsa_work *work = malloc(sizeof(*work));
	struct watch *watch = work ? index_add(&watches, signal, sizeof(*watch)) : NULL;

	if (!watch) {
		free(work);
		return NULL;
	}
	*work = (struct hsa_work){ .signal = signal };
	watch->work = work;
	return work;
}

struct hsa_work *hsa_work_follow(enum hsa_work_kind kind, struct hsa_route route,
				 struct hsa_line *line, uint64_t index, uint64_t *signal)
{
	line = line ?: &copies;
	hsa_line_collect(line, false);

	struct hsa_work *work = *signal ? watch_signal(*signal) : lend_signal();

	if (!work)
		return NULL;
	*signal = work->signal;
	work->kind = kind;
	work->route = route;
	work->index = index;
	work->earlier_end_ticks = signal_at(*signal)->end_ticks;
	work->awaits_ticket = kind != HSA_WORK_BARRIER;
	work->line = signal_value(*signal) == 1 ? line : &sharing;
	TAILQ_INSERT_TAIL(&work->line->running, work, links);
	return work;
}

void hsa_work_give_ticket(struct hsa_work *work, const struct ticket *ticket)
{
	if (ticket)
		work->ticket = *ticket;
	work->awaits_ticket = false;
	retire_if_done(work);
}

void hsa_work_cancel(struct hsa_work *work)
{
	if (work->line)
		let_go(work);
	hsa_work_give_ticket(work, NULL);
}

const struct hsa_route *hsa_work_check_signal(uint64_t signal)
{
	struct hsa_work *work = watcher_of(signal);

	if (!work)
		return NULL;
	if (!has_finished(work))
		return &work->route;

	struct hsa_line *line = work->line;

	settle_if_finished(work);
	hsa_line_collect(line, false);
	return NULL;
}

void hsa_work_drop_signal(uint64_t signal)
{
	if (hsa_work_check_signal(signal))
		let_go(watcher_of(signal));
}

bool hsa_work_start(void)
{
	uint64_t signal;

	if (hsa_next.amd_signal_create(TRIAL_VALUE, 0, NULL, ROCR_SIGNAL_GPU_ONLY, &signal))
		return false;

	bool is_as_expected = signal_at(signal)->kind == ROCR_SIGNAL_KIND_USER &&
			      signal_value(signal) == TRIAL_VALUE;

	hsa_next.signal_destroy(signal);
	hsa_work_forget();
	hsa_line_open(&copies);
	hsa_line_open(&sharing);
	return is_as_expected;
}

void hsa_work_destroy_spare_signals(void)
{
	for (struct hsa_work *work = TAILQ_FIRST(&spares), *next; work; work = next) {
		next = TAILQ_NEXT(work, links);
		hsa_next.signal_destroy(work->signal);
		free(work);
	}
	TAILQ_INIT(&spares);
}

void hsa_work_forget(void)
{
	LIST_INIT(&lines);
	TAILQ_INIT(&copies.running);
	TAILQ_INIT(&sharing.running);
	TAILQ_INIT(&spares);
	watches = (struct index){ 0 };
}
