/* worker_main.c - the worker's side: answer one request after another. */
#include <poll.h>
#include <stdlib.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "binary/amd_listing.h"
#include "binary/confinement.h"
#include "binary/exit_sites.h"
#include "binary/file_cache.h"
#include "binary/kernel_symbols.h"
#include "binary/page_faults.h"
#include "binary/probe_sites.h"
#include "binary/protocol.h"
#include "binary/unwind_rows.h"
#include "binary/worker.h"

#define IDLE_TRIM_MS 2000

static const struct channel channel = { .socket = WORKER_SOCKET_FD, .cancel_fd = -1 };

static size_t ask_for_debug_files(G_GNUC_UNUSED void *context, const struct debug_query *query,
				  int *fds)
{
	GVariant *wish = g_variant_new("(^ay^ay)", query->build_id ?: "", query->link ?: "");
	cleanup(message_release) struct message answer = { 0 };

	if (message_send(&channel, WANT_DEBUG_FILES, wish, NULL, 0) ||
	    message_receive(&channel, &answer))
		_exit(EXIT_FAILURE);

	size_t count = answer.fd_count;

	memcpy(fds, answer.fds, count * sizeof(*fds));
	answer.fd_count = 0;
	return count;
}

static const struct debug_finder finder = { .find = ask_for_debug_files };

static int send_reply(enum message_kind kind, GVariant *body)
{
	return message_send(&channel, kind, body, NULL, 0);
}

static int send_error(int code, const struct error *err)
{
	return send_reply(REPLY_ERROR, g_variant_new("(i^ay)", code, err->text));
}

static struct error damage_of(const struct elf_file *file)
{
	struct error damage = { "" };

	if (file->damage)
		elf_file_describe_damage(file->damage, &damage);
	return damage;
}

static int send_table(struct cached_file *file)
{
	struct unwind_table table;
	struct error err;
	int result = unwind_rows_build(file->elf, &table, &err);

	if (result)
		return send_error(result, &err);
	elf_file_drop_pages(file->elf);
	err = damage_of(file->elf);

	GVariant *words = g_variant_new_from_data(G_VARIANT_TYPE("at"), table.words,
						  table.word_count * sizeof(*table.words), true,
						  g_free, table.words);

	return send_reply(REPLY_TABLE, g_variant_new("(^ayuu@at)", err.text, table.first_bucket,
						     table.bucket_count, words));
}

static int send_symbols(struct cached_file *file, const uint64_t *offsets, size_t count)
{
	GVariantBuilder list = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE("a(tbay)"));

	if (!file->names)
		file->names = function_names_new(file->elf, &finder);
	for (size_t i = 0; i < count; i++) {
		struct function_name found = function_names_find(file->names, offsets[i]);

		g_variant_builder_add(&list, "(tb^ay)", found.start, found.is_mpi,
				      found.name ?: "");
		g_free(found.name);
	}

	struct error damage = damage_of(file->elf);

	return send_reply(REPLY_SYMBOLS, g_variant_new("(^ay^aya(tbay))", damage.text,
						       file->elf->build_id ?: "", &list));
}

static int send_kernel(struct cached_file *file, const uint64_t *offsets, size_t count)
{
	g_autofree char *symbol = NULL;

	if (!file->names)
		file->names = function_names_new(file->elf, &finder);
	if (count == 1)
		symbol = kernel_symbol_of_function(file->names, offsets[0]);
	else if (count == 2)
		symbol = kernel_symbol_of_call(file->names, file->elf, offsets[0], offsets[1]);
	return send_reply(REPLY_KERNEL, g_variant_new_bytestring(symbol ?: ""));
}

static int send_amd_kernels(int fd, const uint64_t *offsets, size_t count)
{
	GVariant *listing = count == 2 ? amd_listing_read(fd, offsets[0], offsets[1]) : NULL;

	return listing ? send_reply(REPLY_AMD_KERNELS, listing)
		       : send_error(-ENOEXEC, &(struct error){ "it is no AMD code object" });
}

static int send_lines(struct cached_file *file, const uint64_t *offsets, size_t count)
{
	uint64_t cpu_before_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);

	if (!file->lines)
		file->lines = source_lines_new(file->elf, &finder);
	if (!file->lines)
		return send_error(-ENODATA, &(struct error){ "no debug data: build it with -g" });

	GVariantBuilder list = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE("a(uuuayay)"));
	g_autoptr(GArray) frames = source_frames_new();

	for (size_t i = 0; i < count; i++)
		source_lines_find(file->lines, offsets[i], i, frames);
	file->lines_cpu_ns += clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu_before_ns;
	file->lines_used_ns = now_ns();
	for (guint i = 0; i < frames->len; i++) {
		const struct source_frame *frame = &g_array_index(frames, struct source_frame, i);

		g_variant_builder_add(&list, "(uuu^ay^ay)", frame->offset_index, frame->depth,
				      frame->line, frame->function ?: "", frame->file ?: "");
	}
	return send_reply(REPLY_LINES, g_variant_builder_end(&list));
}

static GArray *find_sites(enum message_kind kind, struct elf_file *file, const char *const *names)
{
	if (kind == ASK_ENTRIES)
		return probe_sites_at_entries(file, names);
	if (kind == ASK_LOCAL_ENTRIES)
		return probe_sites_at_local_entries(file, names);
	if (kind == ASK_VARIABLES)
		return probe_sites_of_variables(file, names);
	if (kind == ASK_RETURN_SITES)
		return probe_sites_after_calls(file, names);
	return exit_sites(file, names, kind == ASK_RETURNS ? EXIT_BY_RETURN : EXIT_BY_JUMP);
}

/* It is asked of every file of a process, once, so the files stay out of the cache. */
static int send_sites(struct message *request)
{
	g_autofree const char **names = g_variant_get_strv(request->body, NULL);
	cleanup(elf_file_clear) struct elf_file *file = NULL;
	struct error err;
	int result = elf_file_open(request->fds[--request->fd_count], &file, &err);

	if (result)
		return send_error(result, &err);

	g_autoptr(GArray) sites = find_sites(request->kind, file, names);

	if (!sites)
		return send_error(-ENOEXEC, &(struct error){ "one of its functions has an "
							     "instruction that cannot be probed" });
	return send_reply(REPLY_SITES, g_variant_new_fixed_array(G_VARIANT_TYPE_UINT64, sites->data,
								 sites->len, sizeof(uint64_t)));
}

static int answer(struct file_cache *cache, struct message *request)
{
	g_autoptr(GVariant) list = NULL;
	struct cached_file *file;
	struct error err;
	uint32_t id;
	gsize count;

	if (request->kind != ASK_FORGET && request->fd_count != 1)
		return send_error(-EMFILE,
				  &(struct error){ "too many open files: raise ulimit -n" });
	if (request->kind >= ASK_ENTRIES)
		return send_sites(request);
	g_variant_get(request->body, "(u@at)", &id, &list);
	if (request->kind == ASK_FORGET) {
		file_cache_forget(cache, id);
		return 0;
	}

	const uint64_t *offsets = g_variant_get_fixed_array(list, &count, sizeof(*offsets));

	if (request->kind == ASK_AMD_KERNELS)
		return send_amd_kernels(request->fds[0], offsets, count);

	int result = file_cache_get(cache, id, request->fds[--request->fd_count], &file, &err);

	if (result)
		return send_error(result, &err);
	if (request->kind == ASK_TABLE)
		return send_table(file);
	if (request->kind == ASK_SYMBOLS)
		return send_symbols(file, offsets, count);
	if (request->kind == ASK_KERNEL)
		return send_kernel(file, offsets, count);
	return send_lines(file, offsets, count);
}

static bool await_request(struct file_cache *cache, struct message *request)
{
	struct pollfd socket = { channel.socket, POLLIN, 0 };

	message_release(request);
	do
		file_cache_trim(cache);
	while (file_cache_holds_lines(cache) && !poll(&socket, 1, IDLE_TRIM_MS));
	return !message_receive(&channel, request) && request->kind < DEBUG_FILES;
}

int worker_main(void)
{
	cleanup(file_cache_release) struct file_cache cache = { G_QUEUE_INIT };
	cleanup(message_release) struct message request = { 0 };
	struct error refusal;
	int refusal_code = confine_worker(&refusal), result = 0;

	page_faults_catch();
	while (!result && await_request(&cache, &request)) {
		if (refusal_code && request.kind != ASK_FORGET)
			result = send_error(refusal_code, &refusal);
		else
			result = answer(&cache, &request);
	}
	return result ? EXIT_FAILURE : EXIT_SUCCESS;
}
