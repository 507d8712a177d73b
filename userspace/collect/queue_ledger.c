#include "collect/queue_ledger.h"

static uint64_t running_index(const struct queue_ledger *ledger, const struct queue_look *look)
{
	return look->read_index - (ledger->is_early && look->read_index);
}

static void end_run(struct queue_ledger *ledger, struct queue_run *run, bool was_watched)
{
	g_queue_unlink(&ledger->runs, &run->link);
	run->is_timed = was_watched || run->estimate_ns;
	run->start_ns = run->start_ns ?: ledger->last.time_ns;
	ledger->ended(run);
}

static void end_passed_runs(struct queue_ledger *ledger)
{
	uint64_t running = running_index(ledger, &ledger->last);
	struct queue_run *run;

	while ((run = g_queue_peek_head(&ledger->runs)) && run->index < running)
		end_run(ledger, run, run->index >= ledger->first_watched);
}

void queue_ledger_add(struct queue_ledger *ledger, struct queue_run *run)
{
	GList *before = ledger->runs.tail;
	uint64_t index = run->index;

	while (before && ((struct queue_run *)before->data)->index > index)
		before = before->prev;
	run->link.data = run;
	g_queue_insert_after_link(&ledger->runs, before, &run->link);
	if (ledger->last.state == QUEUE_GONE)
		queue_ledger_close(ledger);
	end_passed_runs(ledger);
	/* Their slots have been used again, though no look said so. */
	while ((run = g_queue_peek_head(&ledger->runs)) && run->index < index &&
	       index - run->index > 2 * (uint64_t)ledger->size)
		end_run(ledger, run, false);
}

void queue_ledger_look(struct queue_ledger *ledger, const struct queue_look *look)
{
	const struct queue_look *last = &ledger->last;

	if (last->state == QUEUE_GONE || look->time_ns < last->time_ns ||
	    look->read_index < last->read_index)
		return;

	struct queue_run *run = g_queue_peek_head(&ledger->runs);
	bool has_gap = !look->since_ns || look->time_ns - look->since_ns > QUEUE_GAP_NS;
	bool goes_on = look->state == QUEUE_BUSY && look->read_index == last->read_index;
	uint64_t end_ns = has_gap && !goes_on ? MAX(look->since_ns, last->time_ns) : look->time_ns;

	if (last->state == QUEUE_BUSY && run && run->index == running_index(ledger, last)) {
		run->start_ns = run->start_ns ?: last->time_ns;
		run->estimate_ns += end_ns - last->time_ns;
	}
	if (has_gap && !goes_on)
		ledger->first_watched = running_index(ledger, look);
	ledger->last = *look;
	end_passed_runs(ledger);
	if (look->state == QUEUE_GONE)
		queue_ledger_close(ledger);
}

void queue_ledger_close(struct queue_ledger *ledger)
{
	struct queue_run *run;

	ledger->last.state = QUEUE_GONE;
	while ((run = g_queue_peek_head(&ledger->runs)))
		end_run(ledger, run, false);
}
