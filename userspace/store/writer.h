/*
 * writer.h - write one node's part of a run, as a log that a crash leaves readable.
 *
 * Only opening and sealing wait for the disk. Everything else hands over to a thread with a
 * bounded queue, and is for one thread to call. Rows are copied.
 */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "store/schema.h"

struct store_writer;

/* Makes directory/data if need be, and in it <host>.<run>.log, never over an existing one. */
int store_writer_open(const char *directory, const struct run_row *run,
		      struct store_writer **writer, struct error *err);

/* Takes the place of a log, and decides by itself what becomes of rows and records. */
struct store_sink {
	void (*put_row)(struct store_sink *sink, enum table_id table, const void *row);
	void (*put_record)(struct store_sink *sink, uint32_t process, const struct record *record);
	void (*commit)(struct store_sink *sink);
};

/* A writer that only passes on, for g_free(). */
struct store_writer *store_writer_to(struct store_sink *sink);

/* row is that table's struct. */
void store_put_row(struct store_writer *writer, enum table_id table, const void *row);

void store_put_run(struct store_writer *writer, const struct run_row *row);
void store_put_process(struct store_writer *writer, const struct process_row *row);
void store_put_thread(struct store_writer *writer, const struct thread_row *row);
void store_put_module(struct store_writer *writer, const struct module_row *row);
void store_put_function(struct store_writer *writer, const struct function_row *row);
void store_put_location(struct store_writer *writer, const struct location_row *row);
void store_put_source_file(struct store_writer *writer, const struct source_file_row *row);
void store_put_source_line(struct store_writer *writer, const struct source_line_row *row);
void store_put_gpu_operation(struct store_writer *writer, const struct gpu_operation_row *row);
void store_put_stack(struct store_writer *writer, const struct stack_row *row);
void store_put_loss(struct store_writer *writer, const struct loss_row *row);
void store_put_note(struct store_writer *writer, const struct note_row *row);
void store_put_node(struct store_writer *writer, const struct node_row *row);
void store_put_user(struct store_writer *writer, const struct user_row *row);
void store_put_device(struct store_writer *writer, const struct device_row *row);
void store_put_device_reading(struct store_writer *writer, const struct device_reading_row *row);
void store_put_device_use(struct store_writer *writer, const struct device_use_row *row);
void store_put_device_busy(struct store_writer *writer, const struct device_busy_row *row);
void store_put_allotment(struct store_writer *writer, const struct allotment_row *row);
void store_put_process_memory(struct store_writer *writer, const struct process_memory_row *row);
void store_put_resident_size(struct store_writer *writer, const struct resident_size_row *row);

/*
 * Records may come in any order of time. process is the id of the thread's process. A large burst
 * commits by itself, so put the rows that a record refers to first. While STORE_QUEUE_BYTES wait
 * for the disk, records are dropped, counted as losses and marked as a gap; rows never are.
 */
void store_put_record(struct store_writer *writer, uint32_t process, const struct record *record);
#define STORE_QUEUE_BYTES (32 << 20)

/* Queues all that was put since the last commit as one segment, with a clock anchor. */
void store_writer_commit(struct store_writer *writer);

/* Instead of at each commit. A crash of the node can then cost that much, and a kill no more. */
void store_writer_sync_every(struct store_writer *writer, unsigned int seconds);

/* True once for each spell of trouble with the disk; err names the file, cause and cure. */
bool store_writer_has_new_trouble(struct store_writer *writer, struct error *err);

/*
 * Commits, waits for the queue to empty and frees the writer. *log_path, for g_free(), is set even
 * on failure, since what was written can be read. Gives up with -ETIMEDOUT, leaving the thread
 * behind, once the disk has not answered for STORE_STALL_SECONDS.
 */
int store_writer_close(struct store_writer *writer, char **log_path, struct error *err);
#define STORE_STALL_SECONDS 5

/* Turns a log into <host>.<run>.db beside it and removes it. On failure the log stays. */
int store_seal(const char *log_path, struct error *err);
