#include "output/pprof.h"

#include <inttypes.h>
#include <zlib.h>

#include "output/headline.h"
#include "pprof.pb-c.h"

#define GZIP_WINDOW_BITS (16 + MAX_WBITS)
#define LABELS_MAX 7

static const struct {
	const char *name, *unit;
} types[] = {
	[MEASURE_CPU] = { "cpu", "nanoseconds" },	[MEASURE_GPU] = { "gpu", "nanoseconds" },
	[MEASURE_LAUNCHES] = { "launches", "count" },	[MEASURE_PEAK] = { "peak", "bytes" },
	[MEASURE_ALLOCATED] = { "allocated", "bytes" }, [MEASURE_LIVE] = { "live", "bytes" },
	[MEASURE_RESIDENT] = { "resident", "bytes" },	[MEASURE_DEVICE] = { "device", "bytes" },
};

/* Each set's entries end in a message, which is filled in when its id is still 0. */
struct mapping_entry {
	const char *module;
	Pprof__Mapping message;
};

struct function_entry {
	const char *name, *file;
	Pprof__Function message;
};

struct location_entry {
	const struct frame *frame;
	const char *file;
	int64_t line;
	Pprof__Location message;
	Pprof__Line only_line, *lines;
};

struct labels_entry {
	const void *subject;
	size_t count;
	Pprof__Label labels[LABELS_MAX], *pointers[LABELS_MAX];
};

struct sample_entry {
	const struct labels_entry *labels;
	const struct path *path;
	const char *file;
	int64_t line;
	Pprof__Sample message;
	int64_t values[G_N_ELEMENTS(types)];
};

struct builder {
	enum grouping grouping;
	bool is_for_push;
	size_t type_count;
	enum measure measures[G_N_ELEMENTS(types)];
	GHashTable *string_indexes;
	GPtrArray *strings, *owned;
	struct keyed *mappings, *functions, *locations, *labels, *samples;
};

static int64_t string_index(struct builder *builder, const char *text)
{
	void *index;

	if (g_hash_table_lookup_extended(builder->string_indexes, text ?: "", NULL, &index))
		return GPOINTER_TO_UINT(index);

	char *copy = g_strdup(text ?: "");

	g_hash_table_insert(builder->string_indexes, copy, GUINT_TO_POINTER(builder->strings->len));
	g_ptr_array_add(builder->strings, copy);
	return builder->strings->len - 1;
}

static uint64_t mapping_id(struct builder *builder, const char *module)
{
	struct mapping_entry *entry =
		module ? keyed_get(builder->mappings, &(struct mapping_entry){ .module = module })
		       : NULL;
	Pprof__Mapping *mapping = entry ? &entry->message : NULL;

	if (mapping && !mapping->id) {
		pprof__mapping__init(mapping);
		mapping->id = builder->mappings->entries->len;
		mapping->filename = string_index(builder, module);
		/* Or pprof would look for the file, and name the frames anew. */
		mapping->has_functions = mapping->has_filenames = true;
		mapping->has_line_numbers = mapping->has_inline_frames = true;
	}
	return mapping ? mapping->id : 0;
}

static uint64_t function_id(struct builder *builder, const char *name, const char *file)
{
	struct function_entry *entry = keyed_get(
		builder->functions, &(struct function_entry){ .name = name, .file = file });

	if (!entry->message.id) {
		pprof__function__init(&entry->message);
		entry->message.id = builder->functions->entries->len;
		entry->message.name = string_index(builder, name);
		entry->message.filename = string_index(builder, file);
	}
	return entry->message.id;
}

static uint64_t location_id(struct builder *builder, const struct frame *frame, const char *file,
			    int64_t line)
{
	struct location_entry *entry =
		keyed_get(builder->locations,
			  &(struct location_entry){ .frame = frame, .file = file, .line = line });

	if (!entry->message.id) {
		pprof__location__init(&entry->message);
		pprof__line__init(entry->lines = &entry->only_line);
		entry->only_line.function_id = function_id(builder, frame->name, file);
		entry->only_line.line = line;
		entry->message.id = builder->locations->entries->len;
		entry->message.mapping_id = mapping_id(builder, frame->module);
		entry->message.n_line = 1;
		entry->message.line = &entry->lines;
	}
	return entry->message.id;
}

static void add_label(struct builder *builder, struct labels_entry *entry, const char *key,
		      const char *text)
{
	Pprof__Label *label = &entry->labels[entry->count];

	if (!text)
		return;
	pprof__label__init(entry->pointers[entry->count++] = label);
	label->key = string_index(builder, key);
	label->str = string_index(builder, text);
}

/* As text, since readers drop a number that is 0. */
static void add_number(struct builder *builder, struct labels_entry *entry, const char *key,
		       int64_t number)
{
	g_autofree char *text = number < 0 ? NULL : g_strdup_printf("%" PRId64, number);

	add_label(builder, entry, key, text);
}

static const struct labels_entry *labels_of(struct builder *builder, const struct thread *thread)
{
	const struct member *process = thread->process;
	const struct rank *rank = process->rank;
	const void *subject = builder->grouping == GROUP_THREADS     ? (const void *)thread
			      : builder->grouping == GROUP_PROCESSES ? (const void *)process
			      : builder->is_for_push && rank->number == NO_RANK
				      ? (const void *)rank->job
				      : rank;
	struct labels_entry *entry = keyed_get(builder->labels, &subject);

	if (entry->count)
		return entry;
	add_label(builder, entry, "job", rank->job->id);
	add_number(builder, entry, "rank", rank->number);
	add_label(builder, entry, "user", user_name(rank->job));
	if (builder->is_for_push)
		return entry;
	add_label(builder, entry, "world", rank->world);
	add_label(builder, entry, "host", process->node->host);
	add_number(builder, entry, "pid",
		   builder->grouping >= GROUP_PROCESSES || rank->number == NO_RANK ? process->pid
										   : -1);
	add_number(builder, entry, "tid", builder->grouping == GROUP_THREADS ? thread->tid : -1);
	return entry;
}

static void add_value(struct builder *builder, struct sample_entry key, size_t type, uint64_t width)
{
	struct sample_entry *entry = keyed_get(builder->samples, &key);
	Pprof__Sample *sample = &entry->message;

	entry->values[type] += (int64_t)MIN(width, (uint64_t)(INT64_MAX - entry->values[type]));
	if (sample->value)
		return;
	pprof__sample__init(sample);
	sample->n_value = builder->type_count;
	sample->value = entry->values;
	sample->n_label = key.labels->count;
	sample->label = (Pprof__Label **)key.labels->pointers;
	sample->location_id = g_new(uint64_t, key.path->depth);
	g_ptr_array_add(builder->owned, sample->location_id);
	for (const struct path *path = key.path; path; path = path->parent)
		sample->location_id[sample->n_location_id++] =
			location_id(builder, path->frame, path == key.path ? key.file : NULL,
				    path == key.path ? key.line : 0);
}

static void add_rank(struct builder *builder, const struct rank *rank, size_t type)
{
	enum measure measure = builder->measures[type];
	uint64_t width;

	if (measure >= MEASURE_PEAK) {
		for_each_use (use, rank)
			if ((width = width_of_use(use, measure)))
				add_value(builder,
					  (struct sample_entry){
						  .labels = labels_of(builder, use->thread),
						  .path = use->path },
					  type, width);
		return;
	}
	for_each_total (total, rank)
		if ((width = width_of_total(total, measure)))
			add_value(
				builder,
				(struct sample_entry){ .labels = labels_of(builder, total->thread),
						       .path = total->path,
						       .file = total->leaf->file,
						       .line = total->leaf->line },
				type, width);
}

/* What was not measured has no column, rather than one of zeros. */
static void choose_types(struct builder *builder, const struct profile *profile,
			 enum measure wanted)
{
	for (enum measure measure = 0; measure < G_N_ELEMENTS(types); measure++) {
		bool was_measured = measure == MEASURE_CPU	  ? true
				    : measure == MEASURE_GPU	  ? profile->has_gpu_time
				    : measure == MEASURE_LAUNCHES ? profile->has_launches
				    : measure == MEASURE_DEVICE	  ? profile->has_buffers
								  : profile->has_memory;

		if (measure == wanted || (was_measured && !builder->is_for_push))
			builder->measures[builder->type_count++] = measure;
	}
}

/* Makes each of a set's pointers point at its entry's message. */
static void *messages_of(struct keyed *set, size_t offset, size_t *count)
{
	*count = set->entries->len;
	for (guint i = 0; i < set->entries->len; i++)
		set->entries->pdata[i] = (char *)set->entries->pdata[i] + offset;
	return set->entries->pdata;
}

static GBytes *gzip(const uint8_t *data, size_t size)
{
	z_stream stream = { .next_in = (uint8_t *)data };
	GByteArray *packed = g_byte_array_new();
	uint8_t piece[65536];

	if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW_BITS,
			 MAX_MEM_LEVEL, Z_DEFAULT_STRATEGY))
		g_error("zlib has no memory");
	for (int state = Z_OK; state == Z_OK;) {
		size_t left = size - stream.total_in;

		stream.avail_in = MIN(left, INT32_MAX);
		stream.next_out = piece;
		stream.avail_out = sizeof(piece);
		state = deflate(&stream, stream.avail_in == left ? Z_FINISH : Z_NO_FLUSH);
		g_byte_array_append(packed, piece, sizeof(piece) - stream.avail_out);
	}
	deflateEnd(&stream);
	return g_byte_array_free_to_bytes(packed);
}

static GBytes *pack(struct builder *builder, const struct profile *profile, enum measure wanted)
{
	Pprof__Profile message = PPROF__PROFILE__INIT;
	Pprof__ValueType values[G_N_ELEMENTS(types)], *pointers[G_N_ELEMENTS(types)];
	g_autofree char *quality = headline_quality(profile, NULL);
	int64_t comment = string_index(builder, quality);

	for (size_t i = 0; i < builder->type_count; i++) {
		pprof__value_type__init(pointers[i] = &values[i]);
		values[i].type = string_index(builder, types[builder->measures[i]].name);
		values[i].unit = string_index(builder, types[builder->measures[i]].unit);
	}
	message.n_sample_type = builder->type_count;
	message.sample_type = pointers;
	message.default_sample_type = string_index(builder, types[wanted].name);
	message.period_type = &values[0];
	message.period = (int64_t)MIN(profile->cpu_ns / MAX(profile->samples, 1), INT64_MAX);
	message.time_nanos = profile->start_ns;
	message.duration_nanos = (int64_t)MIN(profile->duration_ns, INT64_MAX);
	message.n_comment = 1;
	message.comment = &comment;
	message.sample = messages_of(builder->samples, offsetof(struct sample_entry, message),
				     &message.n_sample);
	message.mapping = messages_of(builder->mappings, offsetof(struct mapping_entry, message),
				      &message.n_mapping);
	message.location = messages_of(builder->locations, offsetof(struct location_entry, message),
				       &message.n_location);
	message.function = messages_of(builder->functions, offsetof(struct function_entry, message),
				       &message.n_function);
	message.n_string_table = builder->strings->len;
	message.string_table = (char **)builder->strings->pdata;

	g_autofree uint8_t *data = g_malloc(pprof__profile__get_packed_size(&message));

	return gzip(data, pprof__profile__pack(&message, data));
}

static GBytes *encode(const struct tree_view *view, bool is_for_push)
{
	const struct profile *profile = view->profile;
	g_autoptr(GHashTable) string_indexes = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(GPtrArray) strings = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GPtrArray) owned = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(keyed_set) mappings = keyed_new(struct mapping_entry, message);
	g_autoptr(keyed_set) functions = keyed_new(struct function_entry, message);
	g_autoptr(keyed_set) locations = keyed_new(struct location_entry, message);
	g_autoptr(keyed_set) labels = keyed_new(struct labels_entry, count);
	g_autoptr(keyed_set) samples = keyed_new(struct sample_entry, message);
	struct builder builder = { view->grouping, is_for_push, 0,	{ 0 },
				   string_indexes, strings,	owned,	mappings,
				   functions,	   locations,	labels, samples };

	string_index(&builder, "");
	/* The first mapping is taken for the program. */
	mapping_id(&builder,
		   profile->ranks->len ? profile_rank_at(profile, 0)->application->name : NULL);
	choose_types(&builder, profile, view->measure);
	for (guint i = 0; i < profile->ranks->len; i++)
		for (size_t type = 0; type < builder.type_count; type++)
			add_rank(&builder, profile_rank_at(profile, i), type);
	return pack(&builder, profile, view->measure);
}

void pprof_write(const void *subject, FILE *out)
{
	g_autoptr(GBytes) content = encode(subject, false);

	fwrite(g_bytes_get_data(content, NULL), 1, g_bytes_get_size(content), out);
}

GBytes *pprof_for_push(const struct profile *profile)
{
	return encode(&(struct tree_view){ .profile = profile, .measure = MEASURE_CPU }, true);
}
