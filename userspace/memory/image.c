#include "memory/image.h"

#include "memory/extents.h"

struct block {
	uint64_t name;
	struct site *site;
	uint64_t bytes;
};

/* What a thread's mremap() is moving. */
struct lifted {
	uint64_t start, size;
	GArray *mappings, *touches;
};

struct memory_image {
	struct ledger *ledger;
	uint32_t process;
	bool is_old;
	GTree *mappings; /* one without a site is only reserved */
	GTree *touches;
	GHashTable *blocks[POOL_COUNT]; /* NULL until needed */
	GHashTable *lifted;		/* by thread */
	GArray *cut;
};

static GArray *new_list(void)
{
	return g_array_new(false, false, sizeof(struct extent));
}

#define for_each_extent(each, list)                                                                \
	for (struct extent *each = (void *)(list)->data, *end_ = each ? each + (list)->len : NULL; \
	     each != end_; each++)

static void free_lifted(void *data)
{
	struct lifted *lifted = data;

	g_array_unref(lifted->mappings);
	g_array_unref(lifted->touches);
	g_free(lifted);
}

struct memory_image *memory_image_new(struct ledger *ledger, uint32_t process, bool is_old)
{
	struct memory_image *image = g_new(struct memory_image, 1);

	*image = (struct memory_image){
		.ledger = ledger,
		.process = process,
		.is_old = is_old,
		.mappings = extents_new(),
		.touches = extents_new(),
		.lifted = g_hash_table_new_full(NULL, NULL, NULL, free_lifted),
		.cut = new_list(),
	};
	return image;
}

size_t memory_image_size(const struct memory_image *image)
{
	size_t size = g_tree_nnodes(image->mappings) + g_tree_nnodes(image->touches);

	for (int i = 0; i < POOL_COUNT; i++)
		size += image->blocks[i] ? g_hash_table_size(image->blocks[i]) : 0;
	return size;
}

static struct site *take(const struct memory_image *image, const struct memory_change *change,
			 enum memory_kind kind, uint64_t bytes)
{
	struct site_key key = { image->process, change->thread, change->stack, kind };

	return ledger_take(image->ledger, key, bytes, change->time_ns);
}

static void give_back_all(const struct memory_image *image, GArray *list, uint64_t time_ns)
{
	for_each_extent (extent, list)
		if (extent->site)
			ledger_give_back(image->ledger, extent->site, extent_bytes(extent),
					 time_ns);
}

/* The result lasts until the next call. */
static GArray *cut(struct memory_image *image, GTree *extents, uint64_t start, uint64_t size)
{
	extents_cut(extents, start, start + size, g_array_set_size(image->cut, 0));
	return image->cut;
}

static void clear(struct memory_image *image, GTree *extents, const struct memory_change *change)
{
	give_back_all(image, cut(image, extents, change->address, change->size), change->time_ns);
}

static void unmap(struct memory_image *image, const struct memory_change *change)
{
	clear(image, image->mappings, change);
	clear(image, image->touches, change);
}

static void map(struct memory_image *image, const struct memory_change *change, uint64_t start,
		uint64_t end)
{
	if (!change->is_of_allocator && start < end)
		extents_put(image->mappings,
			    (struct extent){ start, end,
					     take(image, change, MEMORY_MAPPED, end - start), 0 });
}

/* Only what is known to be anonymous changes hands. */
static void protect(struct memory_image *image, const struct memory_change *change)
{
	GArray *parts = cut(image, image->mappings, change->address, change->size);

	if (change->action == MEMORY_CLOSE)
		give_back_all(image, parts, change->time_ns);
	for (guint i = parts->len; i-- > 0;) {
		struct extent part = g_array_index(parts, struct extent, i);

		part.site = change->action == MEMORY_CLOSE ? NULL : part.site;
		if (change->action == MEMORY_OPEN && !part.site)
			map(image, change, part.start, part.end);
		else
			extents_put(image->mappings, part);
	}
}

static void put_over(struct memory_image *image, GTree *extents, struct extent extent,
		     uint64_t time_ns)
{
	give_back_all(image, cut(image, extents, extent.start, extent.end - extent.start), time_ns);
	extents_put(extents, extent);
}

static void put_back(struct memory_image *image, uint32_t thread, uint64_t time_ns)
{
	struct lifted *lifted = g_hash_table_lookup(image->lifted, GUINT_TO_POINTER(thread));

	if (!lifted)
		return;
	for_each_extent (extent, lifted->mappings)
		put_over(image, image->mappings, *extent, time_ns);
	for_each_extent (extent, lifted->touches)
		put_over(image, image->touches, *extent, time_ns);
	g_hash_table_remove(image->lifted, GUINT_TO_POINTER(thread));
}

static void lift(struct memory_image *image, const struct memory_change *change)
{
	struct lifted *lifted = g_new(struct lifted, 1);
	uint64_t start = change->address, end = start + change->size;

	put_back(image, change->thread, change->time_ns);
	*lifted = (struct lifted){ start, change->size, new_list(), new_list() };
	extents_cut(image->mappings, start, end, lifted->mappings);
	extents_cut(image->touches, start, end, lifted->touches);
	g_hash_table_insert(image->lifted, GUINT_TO_POINTER(change->thread), lifted);
}

/* As with realloc(), the whole of it is now the caller's. Its pages stay with who touched them. */
static void move(struct memory_image *image, const struct memory_change *change)
{
	struct lifted *lifted =
		g_hash_table_lookup(image->lifted, GUINT_TO_POINTER(change->thread));
	uint64_t start = change->address, end = start + change->size;
	bool was_counted = false;

	unmap(image, change);
	if (!lifted)
		return;
	for_each_extent (extent, lifted->mappings)
		was_counted |= extent->site != NULL;
	give_back_all(image, lifted->mappings, change->time_ns);
	if (was_counted)
		map(image, change, start, end);
	else if (lifted->mappings->len)
		extents_put(image->mappings, (struct extent){ .start = start, .end = end });
	else if (image->is_old)
		map(image, change, start + lifted->size, end);
	for_each_extent (touch, lifted->touches) {
		uint64_t address = touch->start - lifted->start + start;

		if (address < end)
			extents_put(image->touches, (struct extent){ address, address + 1,
								     touch->site, touch->weight });
		else
			ledger_give_back(image->ledger, touch->site, touch->weight,
					 change->time_ns);
	}
	g_hash_table_remove(image->lifted, GUINT_TO_POINTER(change->thread));
}

static void touch(struct memory_image *image, const struct memory_change *change)
{
	uint64_t address = change->address;

	give_back_all(image, cut(image, image->touches, address, 1), change->time_ns);
	if (change->size && address < UINT64_MAX)
		extents_put(image->touches,
			    (struct extent){ address, address + 1,
					     take(image, change, MEMORY_RESIDENT, change->size),
					     change->size });
}

static guint hash_name(const void *block)
{
	return ((const struct block *)block)->name * UINT64_C(0x9e3779b97f4a7c15) >> 32;
}

/* A name that comes again stands for a new block: the end of the old one was not seen. */
static void replace_block(struct memory_image *image, const struct memory_change *change)
{
	GHashTable **blocks = &image->blocks[pool_of(change->kind)];
	struct block new = { change->address, NULL, change->size };

	*blocks = *blocks ?: g_hash_table_new_full(hash_name, g_int64_equal, g_free, NULL);

	const struct block *old = g_hash_table_lookup(*blocks, &new);

	if (old) {
		ledger_give_back(image->ledger, old->site, old->bytes, change->time_ns);
		g_hash_table_remove(*blocks, old);
	}
	if (change->action == MEMORY_ALLOCATE && new.bytes) {
		new.site = take(image, change, change->kind, new.bytes);
		g_hash_table_add(*blocks, g_memdup2(&new, sizeof(new)));
	}
}

void memory_image_change(struct memory_image *image, const struct memory_change *change)
{
	uint64_t start = change->address, end = start + change->size;

	switch (change->action) {
	case MEMORY_MAP:
		unmap(image, change);
		map(image, change, start, end);
		break;
	case MEMORY_RESERVE:
		unmap(image, change);
		extents_put(image->mappings, (struct extent){ .start = start, .end = end });
		break;
	case MEMORY_UNMAP:
		unmap(image, change);
		break;
	case MEMORY_OPEN:
	case MEMORY_CLOSE:
		protect(image, change);
		break;
	case MEMORY_DISCARD:
		clear(image, image->touches, change);
		break;
	case MEMORY_LIFT:
		lift(image, change);
		break;
	case MEMORY_MOVE:
		move(image, change);
		break;
	case MEMORY_PUT_BACK:
		put_back(image, change->thread, change->time_ns);
		break;
	case MEMORY_TOUCH:
		touch(image, change);
		break;
	case MEMORY_ALLOCATE:
	case MEMORY_FREE:
		replace_block(image, change);
		break;
	default:
		break;
	}
}

static void list_all(struct memory_image *image, GArray *list)
{
	GHashTableIter each;
	const struct lifted *lifted;
	const struct block *block;

	extents_cut(image->mappings, 0, UINT64_MAX, list);
	extents_cut(image->touches, 0, UINT64_MAX, list);
	g_hash_table_iter_init(&each, image->lifted);
	while (g_hash_table_iter_next(&each, NULL, (void **)&lifted)) {
		g_array_append_vals(list, lifted->mappings->data, lifted->mappings->len);
		g_array_append_vals(list, lifted->touches->data, lifted->touches->len);
	}
	for (int i = 0; i < POOL_COUNT; i++) {
		if (!image->blocks[i])
			continue;
		g_hash_table_iter_init(&each, image->blocks[i]);
		while (g_hash_table_iter_next(&each, (void **)&block, NULL))
			g_array_append_vals(
				list,
				&(struct extent){ .site = block->site, .weight = block->bytes }, 1);
		g_hash_table_unref(image->blocks[i]);
	}
}

void memory_image_end(struct memory_image *image, uint64_t time_ns, bool is_exit)
{
	GArray *all = g_array_set_size(image->cut, 0);

	list_all(image, all);
	if (is_exit) {
		ledger_flush(image->ledger);
		for_each_extent (extent, all)
			if (extent->site)
				ledger_write_off(image->ledger, extent->site, extent_bytes(extent));
	} else {
		give_back_all(image, all, time_ns);
	}
	g_tree_unref(image->mappings);
	g_tree_unref(image->touches);
	g_hash_table_unref(image->lifted);
	g_array_unref(all);
	g_free(image);
}
