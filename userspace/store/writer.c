#include "store/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/timex.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "store/appender.h"
#include "store/causes.h"
#include "store/paths.h"

/* A burst goes to the thread before its commit, so that only a slow disk can fill the queue. */
#define SEGMENT_MAX_RECORDS 65536
#define SEGMENT_MAX_ROW_BYTES (4 << 20)

struct store_writer {
	struct store_sink *sink; /* if there is one, there is nothing else */

	char *path;
	struct appender *appender;
	struct segment *segment; /* the one being filled */

	GHashTable *dropped_by_process; /* a struct tally, over the whole run */
	struct tally dropped;		/* since the last commit */
	struct gap_row gap;		/* has a reason while commit after commit drops records */
	bool trouble_was_told;
};

static void put_anchor(struct segment *segment)
{
	struct timex ntp = { 0 };
	int ntp_state = adjtimex(&ntp);
	bool is_synchronised = ntp_state >= 0 && ntp_state != TIME_ERROR;
	struct anchor_row row = {
		.monotonic_ns = now_ns(),
		.raw_ns = clock_read_ns(CLOCK_MONOTONIC_RAW),
		.boot_ns = clock_read_ns(CLOCK_BOOTTIME),
		.real_ns = clock_read_ns(CLOCK_REALTIME),
		.ntp_error_ns = is_synchronised ? ntp.maxerror * NS_PER_US : STORE_NONE,
	};

	row_batch_add(segment->rows, TABLE_ANCHORS, &row);
}

static int fail_to_write(struct error *err, int code, const char *path)
{
	if (code == -ETIMEDOUT)
		return fail(err, code,
			    "cannot write %s: the file system has not answered for %d s; %s", path,
			    STORE_STALL_SECONDS, store_cure_for(code));
	return fail(err, code, "cannot write %s: %s; %s", path, strerror(-code),
		    store_cure_for(code));
}

static int start_log(const char *path, const struct run_row *run, struct appender **appender)
{
	g_autofree char *sealed = store_sealed_path(path);

	if (g_file_test(sealed, G_FILE_TEST_EXISTS))
		return -EEXIST;

	cleanup(close_fd) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);

	if (fd < 0)
		return -errno;

	struct segment *first = segment_new();

	row_batch_add(first->rows, TABLE_RUN, run);
	put_anchor(first);

	int status = appender_start(fd, first, appender);

	if (status)
		unlink(path);
	else
		take_fd(&fd);
	return status;
}

int store_writer_open(const char *directory, const struct run_row *run,
		      struct store_writer **writer, struct error *err)
{
	g_autofree char *data = g_build_filename(directory, STORE_DIRECTORY, NULL);
	g_autofree char *name = store_log_name(run->host, run->id);
	g_autofree char *path = g_build_filename(data, name, NULL);
	struct appender *appender = NULL;

	if (g_mkdir_with_parents(data, 0777))
		return fail_to_write(err, -errno, data);

	int status = start_log(path, run, &appender);

	if (status)
		return fail_to_write(err, status, path);
	*writer = g_new(struct store_writer, 1);
	**writer = (struct store_writer){
		.path = g_steal_pointer(&path),
		.appender = appender,
		.segment = segment_new(),
		.dropped_by_process = g_hash_table_new_full(NULL, NULL, NULL, g_free),
		.dropped = EMPTY_TALLY,
	};
	return 0;
}

struct store_writer *store_writer_to(struct store_sink *sink)
{
	return g_memdup2(&(struct store_writer){ .sink = sink }, sizeof(struct store_writer));
}

void store_put_row(struct store_writer *writer, enum table_id table, const void *row)
{
	if (writer->sink) {
		writer->sink->put_row(writer->sink, table, row);
		return;
	}
	row_batch_add(writer->segment->rows, table, row);
	if (row_batch_size(writer->segment->rows) >= SEGMENT_MAX_ROW_BYTES)
		store_writer_commit(writer);
}

#define DEFINE_PUT(name, table)                                                          \
	void store_put_##name(struct store_writer *writer, const struct name##_row *row) \
	{                                                                                \
		store_put_row(writer, table, row);                                       \
	}

DEFINE_PUT(run, TABLE_RUN)
DEFINE_PUT(process, TABLE_PROCESSES)
DEFINE_PUT(thread, TABLE_THREADS)
DEFINE_PUT(module, TABLE_MODULES)
DEFINE_PUT(function, TABLE_FUNCTIONS)
DEFINE_PUT(location, TABLE_LOCATIONS)
DEFINE_PUT(source_file, TABLE_SOURCE_FILES)
DEFINE_PUT(source_line, TABLE_SOURCE_LINES)
DEFINE_PUT(gpu_operation, TABLE_GPU_OPERATIONS)
DEFINE_PUT(stack, TABLE_STACKS)
DEFINE_PUT(loss, TABLE_LOSSES)
DEFINE_PUT(note, TABLE_NOTES)
DEFINE_PUT(node, TABLE_NODE)
DEFINE_PUT(user, TABLE_USERS)
DEFINE_PUT(device, TABLE_DEVICES)
DEFINE_PUT(device_reading, TABLE_DEVICE_READINGS)
DEFINE_PUT(device_use, TABLE_DEVICE_USES)
DEFINE_PUT(device_busy, TABLE_DEVICE_BUSY)
DEFINE_PUT(allotment, TABLE_ALLOTMENTS)
DEFINE_PUT(process_memory, TABLE_PROCESS_MEMORY)
DEFINE_PUT(resident_size, TABLE_RESIDENT_SIZES)

static void drop_record(struct store_writer *writer, uint32_t process, const struct record *record)
{
	void *key = GUINT_TO_POINTER(process);
	struct tally *tally = g_hash_table_lookup(writer->dropped_by_process, key);

	if (!tally) {
		tally = g_new(struct tally, 1);
		*tally = EMPTY_TALLY;
		g_hash_table_insert(writer->dropped_by_process, key, tally);
	}
	tally_add(tally, record);
	tally_add(&writer->dropped, record);
}

void store_put_record(struct store_writer *writer, uint32_t process, const struct record *record)
{
	if (writer->sink) {
		writer->sink->put_record(writer->sink, process, record);
		return;
	}
	tally_add(&writer->segment->at_stake, record);
	if (appender_weight(writer->appender) >= STORE_QUEUE_BYTES) {
		drop_record(writer, process, record);
		return;
	}
	segment_add_record(writer->segment, process, record);
	if (writer->segment->record_count >= SEGMENT_MAX_RECORDS)
		store_writer_commit(writer);
}

static void put_loss(struct row_batch *rows, uint32_t process, enum loss loss, uint64_t count)
{
	struct loss_row row = { process, loss_cause(loss)->cause.name, count };

	if (count)
		row_batch_add(rows, TABLE_LOSSES, &row);
}

static void put_losses(void *process, void *dropped, void *rows)
{
	const struct tally *tally = dropped;

	put_loss(rows, GPOINTER_TO_UINT(process), LOSS_SAMPLE_NOT_WRITTEN, tally->samples);
	put_loss(rows, GPOINTER_TO_UINT(process), LOSS_GPU_NOT_WRITTEN, tally->gpu_events);
	put_loss(rows, GPOINTER_TO_UINT(process), LOSS_MEMORY_NOT_WRITTEN, tally->memory_events);
}

static bool is_dropping(const struct store_writer *writer)
{
	return writer->dropped.samples || writer->dropped.gpu_events ||
	       writer->dropped.memory_events;
}

/* A gap's key is its start, so putting it again makes it longer. */
static void account_for_dropped(struct store_writer *writer)
{
	struct gap_row *gap = &writer->gap;

	if (!is_dropping(writer)) {
		gap->reason = NULL;
		return;
	}
	if (!gap->reason || (int64_t)writer->dropped.first_ns < gap->start_ns)
		*gap = (struct gap_row){
			.start_ns = writer->dropped.first_ns,
			.reason = "the profile could not be written as fast as it grew",
		};
	gap->end_ns = MAX(gap->end_ns, (int64_t)writer->dropped.last_ns);
	row_batch_add(writer->segment->rows, TABLE_GAPS, gap);
	g_hash_table_foreach(writer->dropped_by_process, put_losses, writer->segment->rows);
	writer->dropped = EMPTY_TALLY;
}

void store_writer_commit(struct store_writer *writer)
{
	if (writer->sink) {
		writer->sink->commit(writer->sink);
		return;
	}
	account_for_dropped(writer);
	put_anchor(writer->segment);
	appender_add(writer->appender, writer->segment);
	writer->segment = segment_new();
}

void store_writer_sync_every(struct store_writer *writer, unsigned int seconds)
{
	appender_sync_every(writer->appender, seconds);
}

bool store_writer_has_new_trouble(struct store_writer *writer, struct error *err)
{
	int code = appender_trouble(writer->appender);
	bool was_told = writer->trouble_was_told;

	writer->trouble_was_told = code || is_dropping(writer) || writer->gap.reason;
	if (was_told || !writer->trouble_was_told)
		return false;
	if (code)
		fail_to_write(err, code, writer->path);
	else
		fail(err, -ENOBUFS, "cannot write %s as fast as it grows; %s", writer->path,
		     store_cure_for(-ENOBUFS));
	return true;
}

int store_writer_close(struct store_writer *writer, char **log_path, struct error *err)
{
	store_writer_commit(writer);

	int code = appender_finish(writer->appender);

	*log_path = writer->path;
	segment_free(writer->segment);
	g_hash_table_unref(writer->dropped_by_process);
	g_free(writer);
	return code ? fail_to_write(err, code, *log_path) : 0;
}
