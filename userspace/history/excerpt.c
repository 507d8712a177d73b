#include <errno.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/progress.h"
#include "history/excerpt_parts.h"
#include "store/paths.h"

#define EXACT_SPAN_MAX_NS (600 * NS_PER_S)
#define STEPS_IN_SPAN 60
/* Times are clamped to it, so that their sums cannot overflow. */
#define TIME_MAX (INT64_MAX / 2)

int64_t excerpt_resolution_for(int64_t span_ns)
{
	return span_ns <= EXACT_SPAN_MAX_NS ? 0 : span_ns / STEPS_IN_SPAN / NS_PER_S * NS_PER_S;
}

void draft_insert(struct draft *draft, enum table_id table, const void *row)
{
	draft->result = draft->result ?: database_insert(&draft->database, table, row);
}

int64_t draft_step_of(const struct draft *draft, int64_t time_ns)
{
	return time_ns - time_ns % MAX(draft->order->resolution_ns, 1);
}

int64_t origin_real_time(const struct origin *origin, int64_t time_ns)
{
	if (time_ns == STORE_NONE)
		return time_ns;
	return CLAMP(CLAMP(time_ns, -TIME_MAX, TIME_MAX) + origin->epoch_ns, 0, TIME_MAX);
}

static void origin_release(struct origin *origin)
{
	for (enum table_id table = 0; table < TABLE_COUNT; table++) {
		g_clear_pointer(&origin->tables[table], g_array_unref);
		g_free(origin->ids[table]);
	}
	g_free(origin->coarse_stacks);
	g_free(origin->appearances);
	sqlite3_finalize(origin->blocks);
	sqlite3_close(origin->db);
}

static bool read_table(struct origin *origin, enum table_id table)
{
	if (origin->tables[table])
		return true;
	origin->tables[table] = store_read_table(origin->db, table, origin->draft->texts);
	origin->ids[table] =
		g_new0(uint32_t, origin->tables[table] ? origin->tables[table]->len : 0);
	return origin->tables[table];
}

static void place_in_time(struct origin *origin, const struct store_file *file)
{
	const struct excerpt_order *order = origin->draft->order;
	const struct run_row *run = (const void *)origin->tables[TABLE_RUN]->data;
	const struct anchor_row *anchor = (const void *)origin->tables[TABLE_ANCHORS]->data;
	int64_t step_ns = order->is_exact ? 1 : CLAMP(run->resolution_ns, 1, TIME_MAX / 2);

	if (origin->tables[TABLE_ANCHORS]->len)
		origin->epoch_ns = CLAMP(anchor->real_ns, 0, TIME_MAX) -
				   CLAMP(anchor->monotonic_ns, 0, TIME_MAX);
	origin->since_ns = order->since_ns - order->since_ns % step_ns;
	origin->until_ns = (MIN(order->until_ns, TIME_MAX) + step_ns - 1) / step_ns * step_ns;
	if (order->handover_ns && !file->content)
		origin->until_ns = MIN(origin->until_ns, order->handover_ns);
	origin->start_ns = MAX(origin_real_time(origin, run->start_ns), origin->since_ns);
	origin->end_ns = MIN(MAX(origin_real_time(origin, run->end_ns), 0), origin->until_ns);
	origin->is_cut_short = origin_real_time(origin, run->end_ns) > origin->until_ns;
}

static void add_gaps(struct origin *origin)
{
	GArray *gaps = origin->draft->gaps;

	for_each_row (const struct gap_row, row, origin->tables[TABLE_GAPS]) {
		struct gap_row *last =
			gaps->len ? &g_array_index(gaps, struct gap_row, gaps->len - 1) : NULL;
		struct gap_row gap = {
			MAX(origin_real_time(origin, row->start_ns), origin->since_ns),
			row->end_ns == STORE_NONE
				? origin->end_ns
				: MIN(origin_real_time(origin, row->end_ns), origin->until_ns),
			row->reason
		};

		if (gap.end_ns - gap.start_ns < CLOCK_SLACK_NS)
			continue;
		if (last && gap.start_ns <= last->end_ns + CLOCK_SLACK_NS &&
		    gap.end_ns >= last->start_ns)
			*last = (struct gap_row){ MIN(last->start_ns, gap.start_ns),
						  MAX(last->end_ns, gap.end_ns), gap.reason };
		else
			g_array_append_val(gaps, gap);
	}
}

static void add_run(struct origin *origin)
{
	const struct run_row *own = (const void *)origin->tables[TABLE_RUN]->data;
	struct draft *draft = origin->draft;
	struct run_row run = *own;
	bool is_window = own->id && store_is_history(own->id);

	run.start_ns = MIN(origin->start_ns, draft->run.start_ns);
	run.end_ns = MAX(origin->end_ns, draft->run.end_ns);
	run.resolution_ns = MAX(own->resolution_ns, draft->run.resolution_ns);
	/* What a window lacks at its end is a gap, which the next one tells of. */
	if (is_window || origin->is_cut_short) {
		run.state = "finished";
		run.reason = NULL;
	}
	draft->run = run;
	for_each_row (const struct anchor_row, anchor, origin->tables[TABLE_ANCHORS])
		draft->ntp_error_ns = MIN(anchor->ntp_error_ns, draft->ntp_error_ns) < 0
					      ? STORE_NONE
					      : MAX(anchor->ntp_error_ns, draft->ntp_error_ns);
}

static bool concerns_order(const struct note_row *note, const struct excerpt_order *order)
{
	return (order->uid == ANY_USER || note->uid < 0 || note->uid == order->uid) &&
	       (!order->job || !note->job || !*note->job || !strcmp(note->job, order->job));
}

static void add_node_rows(struct origin *origin)
{
	struct draft *draft = origin->draft;

	for_each_row (const struct node_row, node, origin->tables[TABLE_NODE])
		draft_insert(draft, TABLE_NODE, node);
	for_each_row (const struct device_row, device, origin->tables[TABLE_DEVICES])
		origin_device(origin, device->id);
	for_each_row (struct note_row, note, origin->tables[TABLE_NOTES]) {
		note->uid = MAX(note->uid, ANY_USER);
		if (concerns_order(note, draft->order))
			draft_insert(draft, TABLE_NOTES, note);
	}
}

static bool has_subject(const struct origin *origin)
{
	for (guint i = 0; i < origin->tables[TABLE_PROCESSES]->len; i++)
		if (origin->appearances[i].subject)
			return true;
	return false;
}

static int add_store(struct draft *draft, const struct store_file *file, struct error *err)
{
	static const enum table_id first[] = { TABLE_RUN, TABLE_ANCHORS, TABLE_GAPS,
					       TABLE_PROCESSES };
	cleanup(origin_release) struct origin origin = {
		.draft = draft, .uid = file->is_a_users ? file->uid : draft->order->uid
	};
	int code = store_open_file(file, &origin.db, err);

	if (code)
		return code;
	for (size_t i = 0; i < G_N_ELEMENTS(first); i++)
		if (!read_table(&origin, first[i]))
			return store_fail_in_table(err, file->path, first[i]);
	place_in_time(&origin, file);
	add_gaps(&origin);
	if (origin.start_ns >= origin.end_ns)
		return 0;
	origin_choose_processes(&origin);
	if (!has_subject(&origin) && (draft->order->job || draft->order->uid != ANY_USER))
		return 0;
	for (enum table_id table = 0; table < TABLE_COUNT; table++)
		if (table != TABLE_BLOCKS && table != TABLE_TOTALS && table != TABLE_GPU_IDLE &&
		    !read_table(&origin, table))
			return store_fail_in_table(err, file->path, table);
	origin.coarse_stacks = g_new0(uint32_t, origin.tables[TABLE_STACKS]->len);
	add_run(&origin);
	add_node_rows(&origin);
	if (!origin_copy_work(&origin))
		return store_fail_in_table(err, file->path, TABLE_BLOCKS);
	origin_drop_trifles(&origin);
	origin_copy_process_rows(&origin);
	return origin_copy_memory(&origin) ? 0 : store_fail_in_table(err, file->path, TABLE_BLOCKS);
}

static void note_damage(struct draft *draft, const struct store_file *file)
{
	g_autofree char *text = g_strdup_printf(
		"The figures leave out some or all of store %s of %s, which cannot be read.",
		file->run, file->host);

	draft_insert(draft, TABLE_NOTES, &(struct note_row){ text, ANY_USER, NULL });
}

/* A job's excerpt lasts as long as the job. Any other takes in the gaps at its ends. */
static void settle_span(struct draft *draft)
{
	struct run_row *run = &draft->run;
	int64_t first_ns = FOREVER, last_ns = 0;

	for_each_row (const struct gap_row, gap, draft->gaps) {
		run->start_ns = MIN(run->start_ns, gap->start_ns);
		run->end_ns = MAX(run->end_ns, gap->end_ns);
	}
	for (guint i = 0; i < draft->subjects->len; i++) {
		const struct process_row *row =
			&((const struct subject *)draft->subjects->pdata[i])->row;

		first_ns = MIN(first_ns, row->start_ns);
		last_ns = MAX(last_ns, row->end_ns == STORE_NONE ? FOREVER : row->end_ns);
	}
	if (draft->order->job) {
		run->start_ns = MAX(run->start_ns, MIN(first_ns, run->end_ns));
		run->end_ns = MIN(run->end_ns, MAX(last_ns, run->start_ns));
	}
}

static void finish(struct draft *draft)
{
	struct run_row *run = &draft->run;

	draft_finish_processes(draft);
	/* Thinned stores follow one another as their windows did, and keep the gaps before them. */
	if (!draft->order->is_thinning)
		settle_span(draft);
	for_each_row (struct gap_row, gap, draft->gaps) {
		if (!draft->order->is_thinning)
			*gap = (struct gap_row){ MAX(gap->start_ns, run->start_ns),
						 MIN(gap->end_ns, run->end_ns), gap->reason };
		if (gap->start_ns < gap->end_ns)
			draft_insert(draft, TABLE_GAPS, gap);
	}

	g_autofree char *id = store_run_id(run->start_ns, draft->order->suffix);

	run->id = texts_keep(draft->texts, id);
	draft_insert(draft, TABLE_RUN, run);
	draft_insert(draft, TABLE_ANCHORS,
		     &(struct anchor_row){ run->start_ns, STORE_NONE, STORE_NONE, run->start_ns,
					   draft->ntp_error_ns });
	draft->result = draft->result ?: database_add_totals(draft->database.db);
	draft->result = draft->result ?: database_add_gpu_activity(&draft->database);
	draft->result = draft->result ?: database_commit(&draft->database);
}

static void free_subject(void *data)
{
	struct subject *subject = data;

	g_clear_pointer(&subject->held, keyed_free);
	g_free(subject);
}

static void draft_release(struct draft *draft)
{
	database_release(&draft->database);
	sqlite3_close(draft->database.db);
	for (enum table_id table = 0; table < TABLE_COUNT; table++)
		g_clear_pointer(&draft->ids[table], keyed_free);
	g_ptr_array_unref(draft->subjects);
	g_hash_table_unref(draft->subjects_by_pid);
	keyed_free(draft->losses);
	keyed_free(draft->device_uses);
	g_array_unref(draft->gaps);
	g_hash_table_unref(draft->texts);
}

static void begin_database(struct draft *draft)
{
	sqlite3 *db = NULL;
	int64_t page_bytes;

	draft->result = sqlite3_open_v2(":memory:", &db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL)
				?: database_begin(&draft->database, db, 0)
				?: database_query_integer(db, "PRAGMA page_size", &page_bytes);
	draft->database.db = db;
	if (draft->result || !draft->order->max_bytes)
		return;

	g_autofree char *limit = g_strdup_printf("PRAGMA max_page_count = %zu",
						 draft->order->max_bytes / (size_t)page_bytes + 1);

	draft->result = sqlite3_exec(db, limit, NULL, NULL, NULL);
}

static int hand_over(struct draft *draft, const char *host, struct excerpt *excerpt,
		     struct error *err)
{
	sqlite3_int64 size = 0;
	void *data = draft->result ? NULL : sqlite3_serialize(draft->database.db, "main", &size, 0);

	if (draft->result == SQLITE_FULL)
		return fail(err, -EFBIG,
			    "that is over %zu MiB of history: choose a job, or a shorter span",
			    draft->order->max_bytes >> 20);
	if (!data)
		return fail(
			err, -ENOMEM,
			"the history cannot be put together (%s): choose a job, or a shorter span",
			sqlite3_errstr(draft->result ?: SQLITE_NOMEM));

	struct store_file file = { .path = g_strconcat("the history of ", host, NULL),
				   .host = g_strdup(host),
				   .run = g_strdup(draft->run.id),
				   .content = g_bytes_new_with_free_func(data, size, sqlite3_free,
									 data) };

	*excerpt = (struct excerpt){ g_memdup2(&file, sizeof(file)), draft->run.start_ns,
				     draft->run.end_ns };
	return 0;
}

int excerpt_make(const GPtrArray *files, const struct excerpt_order *order, struct excerpt *excerpt,
		 struct error *err)
{
	cleanup(draft_release) struct draft draft = {
		.order = order,
		.texts = texts_new(),
		.subjects = g_ptr_array_new_with_free_func(free_subject),
		.subjects_by_pid = g_hash_table_new(NULL, NULL),
		.losses = keyed_new(struct loss_row, count),
		.device_uses = keyed_new(struct device_use_row, busy_ns),
		.gaps = g_array_new(false, false, sizeof(struct gap_row)),
		.run = { .start_ns = FOREVER, .resolution_ns = order->resolution_ns },
	};
	const struct store_file *file = NULL;

	begin_database(&draft);
	for (guint i = 0; i < files->len && !draft.result; i++) {
		int code = add_store(&draft, file = files->pdata[i], err);

		progress_report("reading the history", i, files->len);
		if ((code == -EBADMSG || (code && file->is_a_users)) && files->len > 1)
			note_damage(&draft, file);
		else if (code)
			return code;
	}
	if (!draft.result && (!draft.run.end_ns || (!draft.subjects->len && !order->is_thinning)))
		return fail(err, -ESRCH, "nothing of that was recorded");
	if (!draft.result)
		finish(&draft);
	return hand_over(&draft, file ? file->host : "", excerpt, err);
}
