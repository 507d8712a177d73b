#include "binary/table_builder.h"

#include <errno.h>
#include <string.h>

#define BUCKET_SIZE (1U << UNWIND_BUCKET_BITS)
#define RULES_MAX (UINT16_MAX + 1)
/* A hash table with room to spare for every rule, and no allocation for each. */
#define SLOT_BITS 17

enum {
	RULE_NO_DATA,
	RULE_UNSUPPORTED
};

struct table_builder {
	GArray *buckets, *rules, *rows;
	uint32_t *slots; /* one more than a rule's index, or 0 */
	uint32_t first_bucket;
	uint16_t current_rule;
};

static uint32_t hash_rule(const struct unwind_rule *rule)
{
	uint64_t words[UNWIND_RULE_WORDS], hash = 0;

	memcpy(words, rule, sizeof(words));
	for (int i = 0; i < UNWIND_RULE_WORDS; i++)
		hash = (hash ^ hash >> 32 ^ words[i]) * UINT64_C(0x9e3779b97f4a7c15);
	return hash >> (64 - SLOT_BITS);
}

static uint16_t index_of_rule(struct table_builder *builder, const struct unwind_rule *rule)
{
	const struct unwind_rule *rules = (struct unwind_rule *)builder->rules->data;
	uint32_t slot = hash_rule(rule);

	for (; builder->slots[slot]; slot = (slot + 1) % (1U << SLOT_BITS))
		if (!memcmp(&rules[builder->slots[slot] - 1], rule, sizeof(*rule)))
			return builder->slots[slot] - 1;
	if (builder->rules->len == RULES_MAX)
		return RULE_UNSUPPORTED;
	g_array_append_vals(builder->rules, rule, 1);
	builder->slots[slot] = builder->rules->len;
	return builder->rules->len - 1;
}

struct table_builder *table_builder_new(void)
{
	struct table_builder *builder = g_new0(struct table_builder, 1);

	builder->buckets = g_array_new(false, false, sizeof(struct unwind_bucket));
	builder->rules = g_array_new(false, false, sizeof(struct unwind_rule));
	builder->rows = g_array_new(false, false, sizeof(struct unwind_row));
	builder->slots = g_new0(uint32_t, 1U << SLOT_BITS);
	index_of_rule(builder, &(struct unwind_rule){ .kind = UNWIND_NO_DATA });
	index_of_rule(builder, &(struct unwind_rule){ .kind = UNWIND_UNSUPPORTED });
	return builder;
}

static struct unwind_bucket *last_bucket(const struct table_builder *builder)
{
	return &g_array_index(builder->buckets, struct unwind_bucket, builder->buckets->len - 1);
}

static struct unwind_row *last_row(const struct table_builder *builder)
{
	return &g_array_index(builder->rows, struct unwind_row, builder->rows->len - 1);
}

/* Buckets that one rule covers whole share a row, when they follow one another. */
static void add_bucket(struct table_builder *builder, bool is_whole)
{
	struct unwind_bucket bucket = { builder->rows->len, 1 };
	struct unwind_row row = { 0, builder->current_rule };

	if (is_whole && last_bucket(builder)->row_count == 1)
		bucket.first_row--;
	else
		g_array_append_val(builder->rows, row);
	g_array_append_val(builder->buckets, bucket);
}

void table_builder_add(struct table_builder *builder, uint32_t offset,
		       const struct unwind_rule *rule)
{
	struct unwind_row row = { offset % BUCKET_SIZE, index_of_rule(builder, rule) };
	uint32_t bucket = offset >> UNWIND_BUCKET_BITS;

	if (row.rule == builder->current_rule)
		return;
	if (!builder->buckets->len)
		builder->first_bucket = bucket;
	for (uint32_t next = builder->first_bucket + builder->buckets->len; next <= bucket; next++)
		add_bucket(builder, next < bucket);
	if (last_row(builder)->offset == row.offset) {
		*last_row(builder) = row;
	} else {
		g_array_append_val(builder->rows, row);
		last_bucket(builder)->row_count++;
	}
	builder->current_rule = row.rule;
}

static uint64_t *append_words(uint64_t *words, GArray *array)
{
	size_t size = (size_t)array->len * g_array_get_element_size(array);

	memcpy(words, array->data, size);
	return words + size / sizeof(*words);
}

static int pack(const struct table_builder *builder, struct unwind_table *table, struct error *err)
{
	uint64_t words_before_rows =
		builder->buckets->len + (uint64_t)builder->rules->len * UNWIND_RULE_WORDS;
	uint64_t word_count = words_before_rows + (builder->rows->len + UINT64_C(1)) / 2;

	if (word_count > UNWIND_POOL_WORDS)
		return fail(err, -EFBIG,
			    "too much unwind data (%.0f MiB of rows): split it into libraries",
			    (double)word_count * sizeof(uint64_t) / (1 << 20));
	*table = (struct unwind_table){ 0 };
	if (!builder->buckets->len)
		return 0;
	for (guint i = 0; i < builder->buckets->len; i++)
		g_array_index(builder->buckets, struct unwind_bucket, i).first_row +=
			2 * words_before_rows;
	table->words = g_new0(uint64_t, word_count);
	table->word_count = word_count;
	table->first_bucket = builder->first_bucket;
	table->bucket_count = builder->buckets->len;
	append_words(append_words(append_words(table->words, builder->buckets), builder->rules),
		     builder->rows);
	return 0;
}

int table_builder_finish(struct table_builder *builder, struct unwind_table *table,
			 struct error *err)
{
	int result = pack(builder, table, err);

	g_array_unref(builder->buckets);
	g_array_unref(builder->rules);
	g_array_unref(builder->rows);
	g_free(builder->slots);
	g_free(builder);
	return result;
}

static bool bucket_is_sound(const struct unwind_table *table, struct unwind_bucket bucket)
{
	uint32_t rule_room = (table->word_count - table->bucket_count) / UNWIND_RULE_WORDS;
	uint32_t lowest_offset = 0;
	struct unwind_row row;

	if (!bucket.row_count ||
	    (uint64_t)bucket.first_row + bucket.row_count > 2 * (uint64_t)table->word_count)
		return false;
	for (size_t i = 0; i < bucket.row_count; i++) {
		memcpy(&row, (char *)table->words + (bucket.first_row + i) * sizeof(row),
		       sizeof(row));
		if (row.rule >= rule_room || row.offset < lowest_offset ||
		    row.offset >= (i ? BUCKET_SIZE : 1))
			return false;
		lowest_offset = row.offset + 1;
	}
	return true;
}

bool unwind_table_is_sound(const struct unwind_table *table)
{
	struct unwind_bucket bucket;
	uint64_t row_count = 0;

	if (table->word_count > UNWIND_POOL_WORDS || table->bucket_count > table->word_count)
		return false;
	for (uint32_t i = 0; i < table->bucket_count; i++) {
		memcpy(&bucket, &table->words[i], sizeof(bucket));
		/* Buckets that share long runs of rows would make this check slow. */
		row_count += bucket.row_count;
		if (row_count > 2 * (uint64_t)table->word_count || !bucket_is_sound(table, bucket))
			return false;
	}
	return true;
}
