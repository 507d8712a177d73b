/* known_store.h - write stores whose content a test dictates, and read them as a user does. */
#pragma once

#include "store_fixture.h"

#define KNOWN_DIRECTORY "out"
#define KNOWN_START_NS INT64_C(1000000000000)
#define KNOWN_RATE_HZ 200
#define KNOWN_ALICE 1000
#define KNOWN_BOB 1001

/* The test runs in an empty directory of its own. */
#define known_test(test) cmocka_unit_test_setup_teardown(test, known_enter, known_leave)
int known_enter(void **state);
int known_leave(void **state);

struct known_store {
	struct store_writer *writer;
	struct run_row run;
	int64_t last_id;
	const char *runtime; /* of the GPU stacks from now on; NULL for OpenCL */
	GHashTable *process_of_thread;
};

struct known_store *known_open(const char *directory, const char *host, const char *run,
			       double seconds);
/* Of node1 and run "1", in KNOWN_DIRECTORY. */
struct known_store *known_open_default(double seconds);
/* Likewise, of an attached run that knows the users root, alice and bob. */
struct known_store *known_attach(const char *options, double seconds);
void known_close(struct known_store *store);

/* Returns the id of the process, which is also its main thread's. Its PID is 100 more. */
uint32_t known_process(struct known_store *store, struct process_row row);
/* A process of the program "app" in the world "w". */
uint32_t known_rank(struct known_store *store, int64_t rank);
uint32_t known_thread(struct known_store *store, uint32_t process, const char *name);

/*
 * Frames from the root, with | between them. Each is NAME or MODULE!NAME, then perhaps @FILE:LINE;
 * +NAME is inlined into the one before. A first frame of cut=CAUSE truncates the stack.
 */
uint32_t known_stack(struct known_store *store, const char *frames);
uint32_t known_gpu_stack(struct known_store *store, const char *callers, const char *name,
			 struct gpu_operation_row operation);

/* The times of these two count from KNOWN_START_NS. */
void known_put(struct known_store *store, struct record record);
void known_dispatch(struct known_store *store, uint32_t thread, uint32_t stack, uint64_t call_ns,
		    uint64_t start_ns, uint64_t end_ns);

void known_record(struct known_store *store, uint32_t thread, uint32_t stack, enum metric metric,
		  uint32_t count, uint64_t weight);
void known_cpu(struct known_store *store, uint32_t thread, const char *frames, double seconds);
/* One call, with its queue wait and device time. */
void known_launch(struct known_store *store, uint32_t thread, uint32_t stack, uint64_t queued_ns,
		  uint64_t device_ns);

/* Runs SQL on a sealed store. */
void known_alter(const char *path, const char *sql);

/* The texts last until the test ends. */
struct outcome {
	int status;
	const char *out, *err;
};

/* line is what follows "rankflame" in a shell. */
struct outcome known_run(const char *line);
/* Standard output of a command that must succeed and not complain. */
const char *known_output(const char *line);
/* For sorting an array of strings. */
int known_compare_texts(const void *a, const void *b);
/* The command must fail so, with one line that holds text. */
void assert_complaint(const char *line, int status, const char *text);

#define CSV(table) known_output("report --format csv --table " table " out")
/* Compares all that follows the header line. */
void assert_rows(const char *csv, const char *expected);

/* Of KNOWN_DIRECTORY. It must fit a terminal. */
const char *known_summary(const char *selection);

const char *known_read(const char *path);
/* The path of the one file in directory/data. */
const char *known_only_file(const char *directory);

/* A line break and its indentation count as one space. */
bool says(const char *page, const char *text);
#define assert_says(page, text) assert_saying(page, text, true)
#define assert_omits(page, text) assert_saying(page, text, false)
void assert_saying(const char *page, const char *text, bool is_expected);
/* No line is too wide, or holds anything that a terminal would act on. */
void assert_fits_terminal(const char *page);
