/* worker_test.c - the worker process: what it may do, and what its end costs. */
#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "binary/unwind_rows.h"
#include "binary_files.h"

#include <cmocka.h>

static struct worker *worker;
static struct binary_file library;
static uint64_t function_offset;

/* The worker must die of this signal, as it does without ASan. */
const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
	return "handle_sigbus=0:handle_segv=0";
}

static int ask_for_name(const struct binary_file *file, struct error *err)
{
	struct symbols symbols;
	int result = worker_read_symbols(worker, file, &function_offset, 1, &symbols, err);

	if (!result) {
		assert_string_equal(symbols.symbols[0].name, "unexported");
		symbols_release(&symbols);
	}
	return result;
}

static int start_worker(void **state)
{
	library = open_binary(binary_path("libplain.so"));
	function_offset = range_of_symbol(library.path, "unexported").start;
	worker = worker_new(0);
	return ask_for_name(&library, NULL) ?: make_binary_folder(state);
}

static int end_worker(void **state)
{
	worker_free(worker);
	close(library.fd);
	return remove_binary_folder(state);
}

#define WITH_WORKER(test) cmocka_unit_test_setup_teardown(test, start_worker, end_worker)

static void assert_in_proc(const char *name, const char *pattern)
{
	g_autofree char *text = output_of("cat /proc/%d/%s", worker_pid(worker), name);

	if (!g_regex_match_simple(pattern, text, G_REGEX_MULTILINE, 0))
		fail_msg("%s lacks %s:\n%s", name, pattern, text);
}

static void it_has_no_privileges(void **state G_GNUC_UNUSED)
{
	assert_in_proc("status", "^Uid:(\\t[1-9]\\d*){4}$");
	assert_in_proc("status", "^CapPrm:\\t0+$");
	assert_in_proc("status", "^CapEff:\\t0+$");
	assert_in_proc("status", "^NoNewPrivs:\\t1$");
	assert_in_proc("limits", "^Max file size +0 +0 ");
	assert_in_proc("limits", "^Max processes +0 +0 ");
	assert_in_proc("limits", "^Max core file size +0 +0 ");
	assert_in_proc("oom_score_adj", "^1000$");
	if (getuid() == 0) {
		assert_in_proc("status", "^Gid:(\\t[1-9]\\d*){4}$");
		assert_in_proc("status", "^Groups:\\s*$");
	}
}

static void it_reads_a_file_that_it_could_not_open(void **state)
{
	struct binary_file file = open_binary(install_binary("libplain.so", *state, "lib.so"));

	g_free(output_of("chmod 0 '%s'", file.path));
	assert_int_equal(ask_for_name(&file, NULL), 0);
	close(file.fd);
}

static void debug_files_are_opened_as_the_owner(void **state)
{
	if (getuid() != 0) {
		print_message("skipped: only root can act as another user\n");
		skip();
	}

	const struct identity owner = { .uid = 12345, .gid = 12345 };
	const char *path = install_binary("libplain.stripped", *state, "lib.so");
	const char *debug_path = install_binary("libplain.debug", *state, "libplain.debug");

	for (int is_theirs = 0; is_theirs < 2; is_theirs++) {
		struct binary_file file = open_binary(path);

		file.owner = &owner;
		g_free(output_of("chmod 600 '%s' && chown %d '%s'", debug_path,
				 is_theirs ? owner.uid : 0, debug_path));

		struct symbols found = symbols_at(&file, &function_offset, 1);

		assert_int_equal(!strcmp(found.symbols[0].name, "unexported"), is_theirs);
		symbols_release(&found);
		close(file.fd);
	}
}

static void a_table_arrives_as_it_was_built(void **state G_GNUC_UNUSED)
{
	struct binary_file file = open_binary(libc_path());
	struct elf_file *elf = open_elf(libc_path());
	struct unwind_table built, sent;

	assert_int_equal(unwind_rows_build(elf, &built, NULL), 0);
	assert_int_equal(worker_read_table(worker, &file, &sent, NULL), 0);
	assert_string_equal(sent.damage, "");
	assert_int_equal(sent.first_bucket, built.first_bucket);
	assert_int_equal(sent.bucket_count, built.bucket_count);
	assert_int_equal(sent.word_count, built.word_count);
	assert_memory_equal(sent.words, built.words, built.word_count * sizeof(*built.words));
	g_free(sent.words);
	g_free(built.words);
	elf_file_free(elf);
	close(file.fd);
}

static void a_file_that_is_not_elf_costs_no_process(void **state)
{
	struct binary_file file = open_binary(install_binary("libplain.so", *state, "lib.so"));
	pid_t pid = worker_pid(worker);
	struct error err;

	patch_file(file.path, 0, "#!", 2);
	assert_int_equal(ask_for_name(&file, &err), -ENOEXEC);
	assert_non_null(strstr(err.text, "not an ELF file"));
	assert_int_equal(ask_for_name(&library, NULL), 0);
	assert_int_equal(worker_pid(worker), pid);
	close(file.fd);
}

static void a_crash_fails_one_call(void **state)
{
	struct binary_file file = open_binary(install_binary("libplain.so", *state, "lib.so"));
	struct error err;

	assert_int_equal(ask_for_name(&file, NULL), 0);
	assert_int_equal(truncate(file.path, 0), 0);
	assert_int_equal(ask_for_name(&file, &err), -EPIPE);
	assert_non_null(strstr(err.text, "overwritten"));
	assert_int_equal(ask_for_name(&library, NULL), 0);
	close(file.fd);
}

static void signal_worker(int signal, int awaited)
{
	siginfo_t info;

	assert_int_equal(kill(worker_pid(worker), signal), 0);
	assert_int_equal(waitid(P_PID, worker_pid(worker), &info, awaited | WNOWAIT), 0);
}

static void a_death_between_calls_fails_none(void **state G_GNUC_UNUSED)
{
	signal_worker(SIGSEGV, WEXITED);
	assert_int_equal(ask_for_name(&library, NULL), 0);
}

static void a_time_out_fails_one_call_and_ends_the_process(void **state G_GNUC_UNUSED)
{
	pid_t pid = worker_pid(worker);

	signal_worker(SIGSTOP, WSTOPPED);
	worker_set_time_limit(worker, 20 * NS_PER_MS);
	assert_int_equal(ask_for_name(&library, NULL), -ETIMEDOUT);
	assert_int_equal(waitpid(pid, NULL, WNOHANG), -1);
	worker_set_time_limit(worker, 0);
	assert_int_equal(ask_for_name(&library, NULL), 0);
}

static void *cancel_soon(G_GNUC_UNUSED void *unused)
{
	g_usleep(50000);
	worker_cancel(worker);
	return NULL;
}

static void cancelling_ends_this_call_and_all_later_ones(void **state G_GNUC_UNUSED)
{
	signal_worker(SIGSTOP, WSTOPPED);

	GThread *thread = g_thread_new(NULL, cancel_soon, NULL);

	assert_int_equal(ask_for_name(&library, NULL), -ECANCELED);
	g_thread_join(thread);
	assert_int_equal(ask_for_name(&library, NULL), -ECANCELED);
	assert_int_equal(worker_pid(worker), 0);
}

static void a_file_is_kept_under_its_id_until_forgotten(void **state)
{
	struct binary_file file = open_binary(install_binary("libplain.so", *state, "lib.so"));

	patch_file(file.path, 0, "#!", 2);
	file.id = library.id;
	assert_int_equal(ask_for_name(&file, NULL), 0);
	worker_forget(worker, file.id);
	assert_int_equal(ask_for_name(&file, NULL), -ENOEXEC);
	close(file.fd);
}

int main(int argc, G_GNUC_UNUSED char **argv)
{
	const struct CMUnitTest tests[] = {
		WITH_WORKER(it_has_no_privileges),
		WITH_WORKER(it_reads_a_file_that_it_could_not_open),
		WITH_WORKER(debug_files_are_opened_as_the_owner),
		WITH_WORKER(a_table_arrives_as_it_was_built),
		WITH_WORKER(a_file_that_is_not_elf_costs_no_process),
		WITH_WORKER(a_crash_fails_one_call),
		WITH_WORKER(a_death_between_calls_fails_none),
		WITH_WORKER(a_time_out_fails_one_call_and_ends_the_process),
		WITH_WORKER(cancelling_ends_this_call_and_all_later_ones),
		WITH_WORKER(a_file_is_kept_under_its_id_until_forgotten),
	};

	return argc > 1 ? worker_main() : cmocka_run_group_tests(tests, NULL, NULL);
}
