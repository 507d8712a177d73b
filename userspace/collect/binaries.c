#include "collect/binaries.h"

#include <errno.h>
#include <string.h>
#include <sys/eventfd.h>

#include "agent_channel.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/descriptors.h"

#define LINES_NICENESS 5
#define LARGE_FILE_BYTES (8 << 20)
/* For the workers, the debug files on their way to them, and /proc. */
#define SPARE_DESCRIPTORS 24

static guint hash_file(const void *key)
{
	const struct file_id *id = &((const struct binary *)key)->id;

	return id->inode * 31 + id->device;
}

/*
 * Files of two btrfs subvolumes or overlay layers can share an id. And one file can have two paths,
 * of which one user must not learn the other's.
 */
static gboolean is_same_file(const void *left, const void *right)
{
	const struct binary *a = left, *b = right;

	return !memcmp(&a->id, &b->id, sizeof(a->id)) && !strcmp(a->path, b->path);
}

static struct binary *binary_new(struct binaries *binaries, char *path)
{
	struct binary *binary = g_new0(struct binary, 1);

	binary->owner = binaries;
	binary->path = path;
	binary->file = (struct binary_file){ .fd = -1, .path = path, .root_fd = -1 };
	binary->table_state = TABLE_SETTLED;
	binary->unnamed = g_array_new(false, false, sizeof(uint64_t));
	binary->unplaced = g_array_new(false, false, sizeof(uint64_t));
	return binary;
}

static void binary_free(struct binary *binary)
{
	id_map_release(&binary->locations);
	g_array_unref(binary->unnamed);
	g_array_unref(binary->unplaced);
	g_free(binary->postponed);
	g_free(binary->path);
	g_free(binary->build_id);
	g_free(binary->problem);
	g_free(binary);
}

struct binaries *binaries_new(struct store_writer *store, struct catalog *catalog,
			      struct unwind_pool *pool, const struct identity *user)
{
	struct binaries *binaries = g_new0(struct binaries, 1);

	binaries->store = store;
	binaries->catalog = catalog;
	binaries->pool = pool;
	binaries->user = user;
	binaries->by_id = g_hash_table_new(hash_file, is_same_file);
	binaries->replaced = g_hash_table_new(NULL, NULL);
	binaries->anonymous = binary_ref(binary_new(binaries, g_strdup("[anonymous]")));
	binaries->anonymous->no_table = STACK_ANONYMOUS_CODE;
	binaries->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	for (int i = 0; i < LANE_COUNT; i++)
		binaries->lanes[i] =
			lane_new(i == LANE_LINES ? LINES_NICENESS : 0, binaries->wake_fd);
	return binaries;
}

void binaries_free(struct binaries *binaries)
{
	if (!binaries)
		return;
	for (int i = 0; i < LANE_COUNT; i++)
		g_clear_pointer(&binaries->lanes[i], lane_free);
	g_queue_clear_full(&binaries->unnamed, (GDestroyNotify)binary_unref);
	g_queue_clear_full(&binaries->unplaced, (GDestroyNotify)binary_unref);
	binary_unref(binaries->anonymous);
	g_list_free_full(g_hash_table_get_values(binaries->by_id), (GDestroyNotify)binary_free);
	g_hash_table_unref(binaries->by_id);
	g_hash_table_unref(binaries->replaced);
	close_fd(&binaries->wake_fd);
	g_free(binaries);
}

void binaries_collect(struct binaries *binaries)
{
	eventfd_t count;

	eventfd_read(binaries->wake_fd, &count);
	for (int i = 0; i < LANE_COUNT; i++)
		lane_finish_tasks(binaries->lanes[i]);
}

static bool keep_location(uint32_t id, void *rows)
{
	row_cache_keep(rows, TABLE_LOCATIONS, id);
	return true;
}

static gboolean keep_or_free(void *key G_GNUC_UNUSED, void *value, void *rows)
{
	struct binary *binary = value;

	if (!binary->references) {
		binary_free(binary);
		return true;
	}
	row_cache_keep(rows, TABLE_MODULES, binary->module);
	id_map_filter(&binary->locations, keep_location, rows);
	return false;
}

void binaries_sweep(struct binaries *binaries, struct row_cache *rows)
{
	g_hash_table_foreach_remove(binaries->by_id, keep_or_free, rows);
	keep_or_free(NULL, binaries->anonymous, rows);
	g_hash_table_foreach_remove(binaries->replaced, keep_or_free, rows);
}

uint64_t binaries_worker_cpu_ns(const struct binaries *binaries)
{
	uint64_t sum_ns = 0;

	for (int i = 0; i < LANE_COUNT; i++)
		sum_ns += process_cpu_ns(lane_worker_pid(binaries->lanes[i]));
	return sum_ns;
}

void binary_describe(struct binary *binary, const char *problem)
{
	if (!binary->problem)
		binary->problem = g_strdup(problem);
	if (binary->module)
		store_put_module(binary->owner->store,
				 &(struct module_row){ binary->module, "native", binary->path,
						       binary->build_id, binary->problem });
}

bool binary_was_overwritten(const struct binary *binary)
{
	return !file_stamp_equal(file_stamp_read(binary->file.fd), binary->stamp);
}

static struct binary *find_binary(struct binaries *binaries, const struct mapping_event *event)
{
	g_autofree char *path = mapped_file_path(event);

	return g_hash_table_lookup(binaries->by_id,
				   &(struct binary){ .id = event->file, .path = path });
}

static struct binary *add_binary(struct binaries *binaries, const struct mapping_event *event)
{
	struct binary *outdated = find_binary(binaries, event);
	struct binary *binary = binary_new(binaries, mapped_file_path(event));

	binary->id = event->file;
	binary->is_heap_agent = g_str_has_suffix(binary->path, "/" HEAP_AGENT_FILE_NAME);
	g_hash_table_add(binaries->by_id, binary);
	if (outdated && !outdated->references)
		binary_free(outdated);
	else if (outdated)
		g_hash_table_add(binaries->replaced, outdated);
	return binary;
}

static void mark_unreadable(struct binary *binary, int code)
{
	g_autofree char *problem = NULL;

	if (code == -ENOENT || code == -ESTALE)
		problem = g_strdup("it was deleted or replaced before it could be read");
	else if (code == -EMFILE)
		problem = g_strdup("too many files were open (raise ulimit -Hn)");
	else
		problem = g_strdup_printf("it cannot be opened on behalf of the job's user (%s)",
					  strerror(-code));
	binary->table_state = TABLE_SETTLED;
	binary->no_table = STACK_UNREADABLE_FILE;
	binary->stamp.size = -1;
	binary_describe(binary, problem);
}

static const struct identity *user_of(const struct binaries *binaries,
				      const struct mapping_event *event)
{
	return event->owner ? event->owner : binaries->user;
}

/* Descriptors are given out from the lowest, so one's number tells how many are left. */
static int open_file(const struct binaries *binaries, const struct mapping_event *event)
{
	int fd = mapped_file_open(event, user_of(binaries, event));

	if (fd < descriptors_limit() - SPARE_DESCRIPTORS)
		return fd;
	close(fd);
	return -EMFILE;
}

static void take_file(struct binary *binary, int fd, const struct mapping_event *event)
{
	binary->stamp = file_stamp_read(fd);
	binary->file.id = ++binary->owner->last_file_id;
	binary->file.fd = fd;
	binary->file.root_fd = mapped_file_open_root(event->pid);
	binary->file.owner = user_of(binary->owner, event);
	binary->table_state = TABLE_NOT_ASKED;
	binary->no_table = STACK_NO_UNWIND_DATA;
}

static struct binary *add_postponed(struct binaries *binaries, const struct mapping_event *event)
{
	struct binary *binary = add_binary(binaries, event);

	binary->postponed = g_memdup2(event, sizeof(*event));
	binary->postponed->path = binary->path;
	binary->table_state = TABLE_NOT_ASKED;
	return binary;
}

struct binary *binaries_open(struct binaries *binaries, const struct mapping_event *event)
{
	if (mapped_code_origin(event) == CODE_IN_NO_FILE)
		return binary_ref(binaries->anonymous);

	struct binary *binary = find_binary(binaries, event);

	if (binary &&
	    (binary->postponed || (binary->file.fd >= 0 && !binary_was_overwritten(binary))))
		return binary_ref(binary);

	cleanup(close_fd) int fd = open_file(binaries, event);

	if (!binary && (fd == -EMFILE || fd >= descriptors_limit() / 2))
		return binary_ref(add_postponed(binaries, event));
	if (fd < 0) {
		if (!binary || binary->stamp.size >= 0)
			mark_unreadable(binary = add_binary(binaries, event), fd);
		return binary_ref(binary);
	}
	if (!binary || binary->references || !file_stamp_equal(file_stamp_read(fd), binary->stamp))
		binary = add_binary(binaries, event);
	take_file(binary, take_fd(&fd), event);
	return binary_ref(binary);
}

void binary_need_file(struct binary *binary)
{
	g_autofree struct mapping_event *event = g_steal_pointer(&binary->postponed);

	if (!event)
		return;

	int fd = open_file(binary->owner, event);

	if (fd >= 0) {
		take_file(binary, fd, event);
	} else {
		mark_unreadable(binary, fd);
		binary->owner->tables_settled++;
	}
}

struct binary *binary_ref(struct binary *binary)
{
	binary->references++;
	return binary;
}

struct forget_task {
	struct task task;
	uint32_t file_id;
};

static void run_forget(struct task *task, struct worker *worker)
{
	worker_forget(worker, ((struct forget_task *)task)->file_id);
}

static void finish_forget(struct task *task)
{
	g_free(task);
}

static void forget(struct lane *lane, uint32_t file_id)
{
	struct forget_task task = { { .run = run_forget, .finish = finish_forget }, file_id };

	if (lane)
		lane_submit(lane, g_memdup2(&task, sizeof(task)));
}

static void close_binary(struct binary *binary)
{
	if (binary->table_state != TABLE_NOT_ASKED || binary->module)
		for (int i = 0; i < LANE_COUNT; i++)
			forget(binary->owner->lanes[i], binary->file.id);
	unwind_pool_remove(binary->owner->pool, binary->table.position, binary->table_words);
	binary->table = (struct unwind_table_ref){ 0 };
	close_fd(&binary->file.fd);
	close_fd(&binary->file.root_fd);
}

void binary_unref(struct binary *binary)
{
	GHashTable *by_id = binary->owner->by_id;

	if (--binary->references)
		return;
	if (binary->file.fd >= 0)
		close_binary(binary);
	if (g_hash_table_lookup(by_id, binary) == binary) {
		if (binary->module)
			return;
		g_hash_table_remove(by_id, binary);
	}
	g_hash_table_remove(binary->owner->replaced, binary);
	binary_free(binary);
}

struct table_task {
	struct task task;
	struct binary *binary;
	struct unwind_table table;
	int result;
	struct error err;
};

static void run_table(struct task *task, struct worker *worker)
{
	struct table_task *load = (struct table_task *)task;

	load->result = worker_read_table(worker, &load->binary->file, &load->table, &load->err);
	if (binary_was_overwritten(load->binary))
		load->result = fail(&load->err, -ESTALE, OVERWRITTEN);
}

static void finish_table(struct task *task)
{
	struct table_task *load = (struct table_task *)task;
	const struct unwind_table *table = &load->table;
	struct binary *binary = load->binary;

	if (load->result) {
		binary->no_table = STACK_UNREADABLE_FILE;
		binary_describe(binary, load->err.text);
	} else if (table->word_count) {
		uint32_t position =
			unwind_pool_add(binary->owner->pool, table->words, table->word_count);

		binary->table_words = table->word_count;
		if (position)
			binary->table = (struct unwind_table_ref){ position, table->first_bucket,
								   table->bucket_count };
		else
			binary->no_table = STACK_NO_ROOM_FOR_TABLE;
	}
	if (!load->result && table->damage[0])
		binary_describe(binary, table->damage);
	binary->table_state = TABLE_SETTLED;
	binary->owner->tables_settled++;
	binary_unref(binary);
	g_free(table->words);
	g_free(load);
}

struct lane *binary_lane(const struct binary *binary)
{
	return binary->owner
		->lanes[binary->stamp.size > LARGE_FILE_BYTES ? LANE_LARGE_TABLES : LANE_QUICK];
}

void binary_load_table(struct binary *binary)
{
	binary_need_file(binary);
	if (binary->table_state != TABLE_NOT_ASKED)
		return;

	struct table_task *load = g_new0(struct table_task, 1);

	load->task = (struct task){ .run = run_table, .finish = finish_table, .is_urgent = true };
	load->binary = binary_ref(binary);
	binary->table_state = TABLE_LOADING;
	lane_submit(binary_lane(binary), &load->task);
}
