#include "binary/replies.h"

#include <inttypes.h>

#include "base/text.h"
#include "binary/protocol.h"
#include "binary/table_builder.h"

static void copy_damage(char out[WORKER_DAMAGE_SIZE], const char *damage)
{
	g_strlcpy(out, damage, WORKER_DAMAGE_SIZE);
	for (char *at = out; *at; at++)
		if (!g_ascii_isprint(*at))
			*at = '?';
}

bool reply_read_table(GVariant *body, struct unwind_table *table)
{
	g_autoptr(GVariant) words = NULL;
	struct unwind_table read;
	const char *damage;
	gsize count;

	g_variant_get(body, "(^&ayuu@at)", &damage, &read.first_bucket, &read.bucket_count, &words);
	read.words = (uint64_t *)g_variant_get_fixed_array(words, &count, sizeof(uint64_t));
	read.word_count = count;
	if (!unwind_table_is_sound(&read))
		return false;
	read.words = g_memdup2(read.words, count * sizeof(uint64_t));
	copy_damage(read.damage, damage);
	*table = read;
	return true;
}

static char *unnamed_function(const char *path, uint64_t start)
{
	g_autofree char *module = g_path_get_basename(path);
	g_autofree char *name = g_strdup_printf("%s+0x%" PRIx64, module, start);

	return text_printable(name);
}

bool reply_read_symbols(GVariant *body, const char *path, size_t count, struct symbols *symbols)
{
	g_autoptr(GVariantIter) list = NULL;
	const char *damage, *build_id, *name;
	gboolean is_mpi;
	guint64 start;

	g_variant_get(body, "(^&ay^&aya(tbay))", &damage, &build_id, &list);
	if (g_variant_iter_n_children(list) != count || strlen(build_id) > 2 * BUILD_ID_BYTES_MAX ||
	    build_id[strspn(build_id, "0123456789abcdef")])
		return false;
	*symbols = (struct symbols){ .build_id = g_strdup(text_or_null(build_id)),
				     .symbols = g_new(struct symbol, count) };
	copy_damage(symbols->damage, damage);
	while (g_variant_iter_next(list, "(tb^&ay)", &start, &is_mpi, &name))
		symbols->symbols[symbols->count++] = (struct symbol){
			*name ? text_printable(name) : unnamed_function(path, start), is_mpi
		};
	return true;
}

void symbols_release(struct symbols *symbols)
{
	for (size_t i = 0; i < symbols->count; i++)
		g_free(symbols->symbols[i].name);
	g_free(symbols->symbols);
	g_free(symbols->build_id);
	*symbols = (struct symbols){ 0 };
}

static bool comes_next(const GArray *frames, const struct source_frame *frame)
{
	if (!frames->len)
		return !frame->depth;

	const struct source_frame *last =
		&g_array_index(frames, struct source_frame, frames->len - 1);

	if (!frame->depth)
		return frame->offset_index > last->offset_index;
	return frame->offset_index == last->offset_index && frame->depth == last->depth + 1 &&
	       frame->depth < INLINE_DEPTH_MAX;
}

bool reply_read_lines(GVariant *body, size_t count, GArray **frames)
{
	g_autoptr(GArray) read = source_frames_new();
	struct source_frame frame;
	const char *function, *file;
	GVariantIter list;

	g_variant_iter_init(&list, body);
	while (g_variant_iter_next(&list, "(uuu^&ay^&ay)", &frame.offset_index, &frame.depth,
				   &frame.line, &function, &file)) {
		if (frame.offset_index >= count || !comes_next(read, &frame) ||
		    !frame.depth != !*function)
			return false;
		frame.function = *function ? text_printable(function) : NULL;
		frame.file = *file ? text_printable(file) : NULL;
		g_array_append_val(read, frame);
	}
	*frames = g_steal_pointer(&read);
	return true;
}

bool reply_read_sites(GVariant *body, size_t least, size_t most, GArray **offsets)
{
	gsize count;
	const uint64_t *sites = g_variant_get_fixed_array(body, &count, sizeof(*sites));

	if (count < least || count > most)
		return false;
	for (gsize i = 0; i < count; i++)
		if (sites[i] > UINT32_MAX)
			return false;
	*offsets = g_array_append_vals(g_array_new(false, false, sizeof(*sites)), sites, count);
	return true;
}

int reply_read_error(GVariant *body, struct error *err)
{
	const char *text;
	gint32 code;

	g_variant_get(body, "(i^&ay)", &code, &text);

	g_autofree char *safe = text_printable(text);
	bool is_expected = code == -ENODATA || code == -ENOEXEC || code == -EFBIG || code == -EPERM;

	return fail(err, is_expected ? code : -EIO, "%s", safe);
}
