#include "known_store.h"

#include <fcntl.h>
#include <glob.h>
#include <math.h>
#include <sqlite3.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "cli/commands.h"
#include "output/layout.h"

/* fail_msg() needs the macro that base/error.h takes the name of. */
#define give_up(format, ...) (print_error(format "\n", __VA_ARGS__), _fail(__FILE__, __LINE__))

static char *first_directory;
static GPtrArray *kept_texts;

int known_enter(void **state)
{
	first_directory = g_get_current_dir();
	kept_texts = g_ptr_array_new_with_free_func(g_free);
	return fixture_set_up(state) ?: chdir(*state);
}

int known_leave(void **state)
{
	int result = chdir(first_directory) ?: fixture_tear_down(state);

	g_free(first_directory);
	g_ptr_array_unref(kept_texts);
	return result;
}

struct known_store *known_open(const char *directory, const char *host, const char *run,
			       double seconds)
{
	struct known_store *store = g_new0(struct known_store, 1);
	struct error err;

	store->run = (struct run_row){
		.id = run,
		.host = host,
		.command = "mpirun app",
		.frequency_hz = KNOWN_RATE_HZ,
		.start_ns = KNOWN_START_NS,
		.end_ns = KNOWN_START_NS + llround(seconds * NS_PER_S),
		.state = "finished",
	};
	store->process_of_thread = g_hash_table_new(NULL, NULL);
	if (store_writer_open(directory, &store->run, &store->writer, &err))
		give_up("%s", err.text);
	return store;
}

struct known_store *known_open_default(double seconds)
{
	return known_open(KNOWN_DIRECTORY, "node1", "1", seconds);
}

struct known_store *known_attach(const char *options, double seconds)
{
	struct known_store *store = known_open_default(seconds);

	store->run.command = options;
	store->run.is_attached = true;
	store_put_user(store->writer, &(struct user_row){ 0, "root" });
	store_put_user(store->writer, &(struct user_row){ KNOWN_ALICE, "alice" });
	store_put_user(store->writer, &(struct user_row){ KNOWN_BOB, "bob" });
	return store;
}

void known_close(struct known_store *store)
{
	g_autofree char *log = NULL;
	struct error err;

	store_put_run(store->writer, &store->run);
	if (store_writer_close(store->writer, &log, &err) || store_seal(log, &err))
		give_up("%s", err.text);
	g_hash_table_unref(store->process_of_thread);
	g_free(store);
}

static uint32_t put_thread(struct known_store *store, int64_t id, int64_t process, const char *name)
{
	store_put_thread(store->writer, &(struct thread_row){ id, process, 100 + id, name });
	g_hash_table_insert(store->process_of_thread, GINT_TO_POINTER(id),
			    GINT_TO_POINTER(process));
	return id;
}

uint32_t known_process(struct known_store *store, struct process_row row)
{
	row.id = ++store->last_id;
	row.pid = 100 + row.id;
	row.command = row.command ?: row.name;
	store_put_process(store->writer, &row);
	return put_thread(store, row.id, row.id, row.name);
}

uint32_t known_rank(struct known_store *store, int64_t rank)
{
	return known_process(store,
			     (struct process_row){ .name = "app", .world = "w", .rank = rank });
}

uint32_t known_thread(struct known_store *store, uint32_t process, const char *name)
{
	return put_thread(store, ++store->last_id, process, name);
}

/* Rows are never shared, so reading has to merge them by name. */
static int64_t put_location(struct known_store *store, const char *kind, const char *module,
			    const char *name)
{
	int64_t id = ++store->last_id;
	bool is_mpi = !g_ascii_strncasecmp(name, "MPI_", strlen("MPI_"));

	store_put_module(store->writer,
			 &(struct module_row){ .id = id, .kind = kind, .path = module });
	store_put_function(store->writer, &(struct function_row){ id, id, name, is_mpi });
	store_put_location(store->writer, &(struct location_row){ id, id, 0x1000, id });
	return id;
}

static void put_line(struct known_store *store, struct source_line_row line, const char *place)
{
	g_auto(GStrv) parts = g_strsplit(place, ":", 2);

	line.file = ++store->last_id;
	line.line = g_ascii_strtoll(parts[1], NULL, 10);
	store_put_source_file(store->writer, &(struct source_file_row){ line.file, parts[0] });
	store_put_source_line(store->writer, &line);
}

static void put_frame(struct known_store *store, struct stack_row *stack, const char *frame)
{
	g_auto(GStrv) parts = g_strsplit(frame, "!", 2);
	const char *module = parts[1] ? parts[0] : "/bin/app";

	stack->location = put_location(store, strcmp(module, "[kernel]") ? "native" : "kernel",
				       module, parts[1] ?: frame);
	stack->parent = stack->id;
	stack->id = stack->location;
	store_put_stack(store->writer, stack);
	stack->cut = NULL;
}

uint32_t known_stack(struct known_store *store, const char *frames)
{
	g_auto(GStrv) list = g_strsplit(frames, "|", -1);
	struct source_line_row line = { 0 };
	struct stack_row stack = { 0 };

	for (char **frame = list; *frame; frame++) {
		g_auto(GStrv) parts = g_strsplit(*frame, "@", 2);

		if (g_str_has_prefix(*frame, "cut=")) {
			stack.cut = *frame + strlen("cut=");
		} else if (**frame == '+') {
			line.depth++;
			line.function = ++store->last_id;
			store_put_function(store->writer,
					   &(struct function_row){ .id = line.function,
								   .name = parts[0] + 1 });
		} else {
			put_frame(store, &stack, parts[0]);
			line = (struct source_line_row){ .location = stack.location };
		}
		if (parts[1])
			put_line(store, line, parts[1]);
	}
	return stack.id;
}

uint32_t known_gpu_stack(struct known_store *store, const char *callers, const char *name,
			 struct gpu_operation_row operation)
{
	struct stack_row stack = { .parent = known_stack(store, callers) };

	stack.id = stack.location = operation.location =
		put_location(store, "gpu", store->runtime ?: "OpenCL", name);
	operation.device = operation.device ?: "gpu0";
	operation.timing = operation.timing ?: TIMING_DEVICE;
	store_put_gpu_operation(store->writer, &operation);
	store_put_stack(store->writer, &stack);
	return stack.id;
}

void known_put(struct known_store *store, struct record record)
{
	void *process =
		g_hash_table_lookup(store->process_of_thread, GINT_TO_POINTER(record.thread));

	record.time_ns += KNOWN_START_NS;
	store_put_record(store->writer, GPOINTER_TO_INT(process), &record);
}

void known_record(struct known_store *store, uint32_t thread, uint32_t stack, enum metric metric,
		  uint32_t count, uint64_t weight)
{
	known_put(store, (struct record){ 0, 0, thread, stack, metric, count, weight });
}

void known_dispatch(struct known_store *store, uint32_t thread, uint32_t stack, uint64_t call_ns,
		    uint64_t start_ns, uint64_t end_ns)
{
	uint64_t queued_ns = start_ns - call_ns, run_ns = end_ns - start_ns;

	known_put(store, (struct record){ call_ns, 0, thread, stack, METRIC_GPU_CALL, 1, 0 });
	known_put(store, (struct record){ call_ns, queued_ns, thread, stack, METRIC_GPU_QUEUED, 1,
					  queued_ns });
	known_put(store, (struct record){ start_ns, run_ns, thread, stack, METRIC_GPU, 1, run_ns });
}

void known_cpu(struct known_store *store, uint32_t thread, const char *frames, double seconds)
{
	known_record(store, thread, known_stack(store, frames), METRIC_CPU,
		     lround(seconds * KNOWN_RATE_HZ), llround(seconds * NS_PER_S));
}

void known_launch(struct known_store *store, uint32_t thread, uint32_t stack, uint64_t queued_ns,
		  uint64_t device_ns)
{
	known_record(store, thread, stack, METRIC_GPU_CALL, 1, 0);
	known_record(store, thread, stack, METRIC_GPU_QUEUED, 1, queued_ns);
	known_record(store, thread, stack, METRIC_GPU, 1, device_ns);
}

void known_alter(const char *path, const char *sql)
{
	sqlite3 *db;

	assert_int_equal(sqlite3_open_v2(path, &db, SQLITE_OPEN_READWRITE, NULL), SQLITE_OK);
	sqlite3_exec(db, "PRAGMA synchronous = OFF", NULL, NULL, NULL);
	if (sqlite3_exec(db, sql, NULL, NULL, NULL))
		give_up("%s: %s", sql, sqlite3_errmsg(db));
	sqlite3_close(db);
}

const char *known_read(const char *path)
{
	char *text = NULL;

	if (!g_file_get_contents(path, &text, NULL, NULL))
		give_up("cannot read %s", path);
	g_ptr_array_add(kept_texts, text);
	return text;
}

const char *known_only_file(const char *directory)
{
	g_autofree char *pattern = g_strconcat(directory, "/data/*", NULL);
	glob_t found;

	assert_int_equal(glob(pattern, 0, NULL, &found), 0);
	assert_int_equal(found.gl_pathc, 1);

	char *path = g_strdup(found.gl_pathv[0]);

	globfree(&found);
	g_ptr_array_add(kept_texts, path);
	return path;
}

/* Returns what fd was before. */
static int redirect(int fd, int to)
{
	int saved = dup(fd);

	fflush(NULL);
	dup2(to, fd);
	close(to);
	return saved;
}

struct outcome known_run(const char *line)
{
	g_auto(GStrv) argv = NULL;
	int argc;

	assert_true(g_shell_parse_argv(line, &argc, &argv, NULL));

	int out = redirect(STDOUT_FILENO, creat("stdout", 0600));
	int err = redirect(STDERR_FILENO, creat("stderr", 0600));
	int status = (!strcmp(argv[0], "export")  ? export_command
		      : !strcmp(argv[0], "merge") ? merge_command
						  : report_command)(argc, argv);

	close(redirect(STDOUT_FILENO, out));
	close(redirect(STDERR_FILENO, err));
	return (struct outcome){ status, known_read("stdout"), known_read("stderr") };
}

int known_compare_texts(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

const char *known_output(const char *line)
{
	struct outcome outcome = known_run(line);

	assert_string_equal(outcome.err, "");
	assert_int_equal(outcome.status, 0);
	return outcome.out;
}

void assert_complaint(const char *line, int status, const char *text)
{
	struct outcome outcome = known_run(line);

	assert_says(outcome.err, text);
	assert_string_equal(strchr(outcome.err, '\n'), "\n");
	assert_string_equal(outcome.out, "");
	assert_int_equal(outcome.status, status);
}

void assert_rows(const char *csv, const char *expected)
{
	assert_string_equal(strchr(csv, '\n') + 1, expected);
}

const char *known_summary(const char *selection)
{
	g_autofree char *line = g_strdup_printf("report %s " KNOWN_DIRECTORY, selection);
	const char *summary = known_output(line);

	assert_fits_terminal(summary);
	return summary;
}

bool says(const char *page, const char *text)
{
	g_autoptr(GString) flowed = g_string_new(NULL);

	while (*page) {
		bool is_break = *page == '\n';

		g_string_append_c(flowed, is_break ? ' ' : *page);
		page += is_break ? strspn(page, "\n ") : 1;
	}
	return strstr(flowed->str, text);
}

void assert_saying(const char *page, const char *text, bool is_expected)
{
	if ((strstr(page, text) || says(page, text)) == is_expected)
		return;
	fputs(page, stderr);
	give_up("the text above %s '%s'", is_expected ? "lacks" : "has", text);
}

void assert_fits_terminal(const char *page)
{
	g_auto(GStrv) lines = g_strsplit(page, "\n", -1);

	for (char **line = lines; *line; line++) {
		g_autofree char *printable = text_printable(*line);

		assert_string_equal(*line, printable);
		if (text_width(*line) > PAGE_WIDTH)
			give_up("too wide: %s", *line);
	}
}
