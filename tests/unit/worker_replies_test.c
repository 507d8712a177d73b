/* worker_replies_test.c - the collector's side, against a stand-in that says what it is told to. */
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <unistd.h>

#include "binary/protocol.h"
#include "binary/replies.h"
#include "binary/table_builder.h"
#include "fuzz_rounds.h"
#include "traced_child.h"

#include <cmocka.h>

#define GOOD_SYMBOLS "(b'', b'ab12', [(uint64 0, false, b'one'), (64, true, b'')])"
#define GOOD_LINES "[(uint32 0, uint32 0, uint32 7, b'', b'a.c'), (0, 1, 3, b'inner', b'a.h')]"
#define OFFSET_COUNT 2

static struct worker *worker;

/* The stand-in answers its one request with the bytes of the file that came with it. */
static int recite_script(void)
{
	const struct channel channel = { .socket = WORKER_SOCKET_FD, .cancel_fd = -1 };
	struct message request = { 0 };
	char script[4096];

	if (message_receive(&channel, &request))
		_exit(EXIT_FAILURE);

	ssize_t size = pread(request.fds[0], script, sizeof(script), 0);

	send(channel.socket, script, size, 0);
	shutdown(channel.socket, SHUT_WR);
	while (recv(channel.socket, script, sizeof(script), 0) > 0)
		;
	_exit(EXIT_SUCCESS);
}

static GByteArray *append_message(GByteArray *script, uint32_t kind, const char *text)
{
	g_autoptr(GVariant) body = g_variant_ref_sink(g_variant_new_parsed(text));
	uint32_t header[] = { kind, g_variant_get_size(body) };

	g_byte_array_append(script, (guint8 *)header, sizeof(header));
	return g_byte_array_append(script, g_variant_get_data(body), header[1]);
}

static GByteArray *message(uint32_t kind, const char *text)
{
	return append_message(g_byte_array_new(), kind, text);
}

static struct {
	struct unwind_table table;
	struct symbols symbols;
	GArray *frames;
	struct error err;
} answer;

static int forget_answer(void **state G_GNUC_UNUSED)
{
	g_clear_pointer(&worker, worker_free);
	g_clear_pointer(&answer.table.words, g_free);
	symbols_release(&answer.symbols);
	g_clear_pointer(&answer.frames, g_array_unref);
	return 0;
}

/* Consumes script. */
static int ask(enum message_kind kind, GByteArray *script)
{
	struct binary_file file = { 1, memfd_create("script", MFD_CLOEXEC), "libfoo.so", -1, NULL };
	const uint64_t offsets[OFFSET_COUNT] = { 0 };
	int result;

	forget_answer(NULL);
	worker = worker_new(0);
	assert_int_equal(write(file.fd, script->data, script->len), script->len);
	g_byte_array_unref(script);
	if (kind == ASK_TABLE)
		result = worker_read_table(worker, &file, &answer.table, &answer.err);
	else if (kind == ASK_SYMBOLS)
		result = worker_read_symbols(worker, &file, offsets, OFFSET_COUNT, &answer.symbols,
					     &answer.err);
	else
		result = worker_read_lines(worker, &file, offsets, OFFSET_COUNT, &answer.frames,
					   &answer.err);
	close(file.fd);
	return result;
}

static void assert_refused(enum message_kind kind, GByteArray *script)
{
	assert_int_equal(ask(kind, script), -EBADMSG);
	assert_int_equal(worker_pid(worker), 0);
}

static void sound_replies_are_taken(void **state G_GNUC_UNUSED)
{
	assert_int_equal(ask(ASK_SYMBOLS, message(REPLY_SYMBOLS, GOOD_SYMBOLS)), 0);
	assert_string_equal(answer.symbols.symbols[0].name, "one");
	assert_string_equal(answer.symbols.symbols[1].name, "libfoo.so+0x40");
	assert_int_equal(ask(ASK_LINES, message(REPLY_LINES, GOOD_LINES)), 0);
	assert_int_equal(answer.frames->len, 2);
}

static void bad_framing_is_refused(void **state G_GNUC_UNUSED)
{
	GByteArray *vast = message(REPLY_SYMBOLS, GOOD_SYMBOLS);
	GByteArray *cut = message(REPLY_SYMBOLS, GOOD_SYMBOLS);
	GByteArray *abnormal = message(REPLY_LINES, GOOD_LINES);

	((uint32_t *)vast->data)[1] = MESSAGE_SIZE_MAX + 1;
	assert_refused(ASK_SYMBOLS, vast);
	assert_int_equal(ask(ASK_SYMBOLS, g_byte_array_set_size(cut, cut->len - 1)), -EPIPE);
	abnormal->data[abnormal->len - 1] = 0xff;
	assert_refused(ASK_LINES, abnormal);
	assert_refused(ASK_SYMBOLS, message(MESSAGE_KINDS, GOOD_SYMBOLS));
	assert_refused(ASK_SYMBOLS, message(REPLY_LINES, GOOD_LINES));
	assert_refused(ASK_TABLE, message(REPLY_SYMBOLS, GOOD_SYMBOLS));
}

static void symbols_that_do_not_fit_the_question_are_refused(void **state G_GNUC_UNUSED)
{
	g_autofree char *long_id = g_strnfill(1000, 'a');
	g_autofree char *with_long_id =
		g_strdup_printf("(b'', b'%s', [(uint64 0, false, b''), (0, false, b'')])", long_id);
	const char *bodies[] = { "(b'', b'', [(uint64 0, false, b'one')])",
				 "(b'', b'../x', [(uint64 0, false, b''), (0, false, b'')])",
				 with_long_id };

	for (size_t i = 0; i < G_N_ELEMENTS(bodies); i++)
		assert_refused(ASK_SYMBOLS, message(REPLY_SYMBOLS, bodies[i]));
}

static void frames_out_of_order_are_refused(void **state G_GNUC_UNUSED)
{
	const char *bodies[] = {
		"@a(uuuayay) [(2, 0, 1, b'', b'a.c')]",
		"@a(uuuayay) [(0, 1, 1, b'inner', b'a.c')]",
		"@a(uuuayay) [(1, 0, 1, b'', b'a.c'), (0, 0, 1, b'', b'a.c')]",
		"@a(uuuayay) [(0, 0, 1, b'', b'a.c'), (0, 2, 1, b'inner', b'a.c')]",
		"@a(uuuayay) [(0, 0, 1, b'', b'a.c'), (0, 1, 1, b'', b'a.c')]",
	};

	for (size_t i = 0; i < G_N_ELEMENTS(bodies); i++)
		assert_refused(ASK_LINES, message(REPLY_LINES, bodies[i]));
}

static void endless_searches_are_refused(void **state G_GNUC_UNUSED)
{
	GByteArray *script = g_byte_array_new();

	for (int i = 0; i < 10; i++)
		append_message(script, WANT_DEBUG_FILES, "(b'', b'')");
	assert_refused(ASK_SYMBOLS, append_message(script, REPLY_SYMBOLS, GOOD_SYMBOLS));
}

static void texts_are_made_safe_and_an_error_stays_one(void **state G_GNUC_UNUSED)
{
	const char *body = "(b'a\\nb', b'', [(uint64 0, false, b'\\033[2J'), (0, false, b'')])";

	assert_int_equal(ask(ASK_SYMBOLS, message(REPLY_SYMBOLS, body)), 0);
	assert_string_equal(answer.symbols.symbols[0].name, "\\x1b[2J");
	assert_string_equal(answer.symbols.damage, "a?b");
	assert_int_equal(ask(ASK_TABLE, message(REPLY_ERROR, "(0, b'a\\nb')")), -EIO);
	assert_string_equal(answer.err.text, "a\\x0ab");
}

static struct unwind_table small_table(void)
{
	struct table_builder *builder = table_builder_new();
	struct unwind_table table;

	for (int i = 0; i < 20; i++)
		table_builder_add(builder, 5000 + 300 * i,
				  &(struct unwind_rule){ i % 3, .kind = UNWIND_OFFSET });
	table_builder_add(builder, 20000, &(struct unwind_rule){ .kind = UNWIND_NO_DATA });
	assert_int_equal(table_builder_finish(builder, &table, NULL), 0);
	return table;
}

/* rule_in_table() aborts at a read outside the table. */
static void no_table_that_is_taken_leads_outside_itself(void **state G_GNUC_UNUSED)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	long taken = 0, rounds = fuzz_rounds(2000);

	for (long round = 0; round < rounds; round++) {
		struct unwind_table sent = small_table(), table;
		size_t size = sent.word_count * sizeof(*sent.words);

		((uint8_t *)sent.words)[g_rand_int(random) % size] ^= 1 << g_rand_int(random) % 8;
		if (round % 4 == 0)
			sent.bucket_count = g_rand_int_range(random, 0, 2 * sent.word_count);

		GVariant *words = g_variant_new_from_data(G_VARIANT_TYPE("at"), sent.words, size,
							  true, g_free, sent.words);
		g_autoptr(GVariant) body = g_variant_ref_sink(g_variant_new(
			"(^ayuu@at)", "", sent.first_bucket, sent.bucket_count, words));

		if (!reply_read_table(body, &table))
			continue;
		taken++;
		for (uint32_t offset = 0; offset < 32000; offset += 97)
			rule_in_table(&table, offset);
		g_free(table.words);
	}
	assert_in_range(taken, 1, rounds - 1);
	assert_refused(ASK_TABLE, message(REPLY_TABLE, "@(ayuuat) (b'', 0, 2, [0])"));
}

int main(int argc, G_GNUC_UNUSED char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(sound_replies_are_taken),
		cmocka_unit_test(bad_framing_is_refused),
		cmocka_unit_test(symbols_that_do_not_fit_the_question_are_refused),
		cmocka_unit_test(frames_out_of_order_are_refused),
		cmocka_unit_test(endless_searches_are_refused),
		cmocka_unit_test(texts_are_made_safe_and_an_error_stays_one),
		cmocka_unit_test(no_table_that_is_taken_leads_outside_itself),
	};

	return argc > 1 ? recite_script() : cmocka_run_group_tests(tests, NULL, forget_answer);
}
