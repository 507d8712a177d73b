/* Random changes against a model that knows every page, read back through a real store. */
#include "memory/image.h"

#include <glib/gstdio.h>

#include "analyze/load.h"
#include "fuzz_rounds.h"
#include "known_store.h"

#define PAGE 4096
#define PAGES 64
#define STACKS 5
#define BLOCKS 8
#define RESERVED (-1)

struct model {
	int owners[PAGES]; /* a stack, RESERVED or 0 */
	struct {
		uint64_t stack, bytes;
	} blocks[BLOCKS];
	uint64_t peak, at_peak[STACKS + 1];
};

static uint64_t held_by(const struct model *model, uint64_t stack)
{
	uint64_t bytes = 0;

	for (int page = 0; page < PAGES; page++)
		bytes += model->owners[page] == (int)stack ? PAGE : 0;
	for (int i = 0; i < BLOCKS; i++)
		bytes += model->blocks[i].stack == stack ? model->blocks[i].bytes : 0;
	return bytes;
}

static void change_page(int *owner, const struct memory_change *change)
{
	if (change->action == MEMORY_MAP || (change->action == MEMORY_OPEN && *owner == RESERVED))
		*owner = (int)change->stack;
	else if (change->action == MEMORY_RESERVE || (change->action == MEMORY_CLOSE && *owner))
		*owner = RESERVED;
	else if (change->action == MEMORY_UNMAP)
		*owner = 0;
}

static void change_model(struct model *model, const struct memory_change *change)
{
	uint64_t total = 0;

	if (change->action == MEMORY_ALLOCATE || change->action == MEMORY_FREE) {
		model->blocks[change->address].stack = change->stack;
		model->blocks[change->address].bytes =
			change->action == MEMORY_FREE ? 0 : change->size;
	} else {
		for (uint64_t at = change->address; at < change->address + change->size; at += PAGE)
			change_page(&model->owners[at / PAGE], change);
	}
	for (uint64_t stack = 1; stack <= STACKS; stack++)
		total += held_by(model, stack);
	for (uint64_t stack = 1; total > model->peak && stack <= STACKS; stack++)
		model->at_peak[stack] = held_by(model, stack);
	model->peak = MAX(model->peak, total);
}

static struct memory_change random_change(GRand *random, uint64_t time_ns)
{
	static const enum memory_action actions[] = {
		MEMORY_MAP,   MEMORY_MAP,     MEMORY_UNMAP,    MEMORY_RESERVE, MEMORY_OPEN,
		MEMORY_CLOSE, MEMORY_DISCARD, MEMORY_ALLOCATE, MEMORY_FREE,    MEMORY_LIFT,
	};
	int first = g_rand_int_range(random, 0, PAGES);
	struct memory_change change = {
		.time_ns = time_ns,
		.address = (uint64_t)first * PAGE,
		.size = (uint64_t)g_rand_int_range(random, 1, MIN(PAGES - first, 20) + 1) * PAGE,
		.action = actions[g_rand_int_range(random, 0, G_N_ELEMENTS(actions))],
		.kind = MEMORY_HEAP,
		.thread = 1,
		.stack = g_rand_int_range(random, 1, STACKS + 1),
	};

	if (change.action == MEMORY_ALLOCATE || change.action == MEMORY_FREE)
		change.address = first % BLOCKS;
	return change;
}

static struct store_writer *open_store(const char *directory)
{
	struct run_row run = { .id = "1", .host = "node", .state = "finished", .end_ns = 1000000 };
	struct store_writer *store;

	assert_int_equal(store_writer_open(directory, &run, &store, NULL), 0);
	store_put_process(store,
			  &(struct process_row){ .id = 1, .rank = STORE_NONE, .end_ns = 900000 });
	store_put_thread(store, &(struct thread_row){ .id = 1, .process = 1 });
	store_put_module(store, &(struct module_row){ .id = 1, .kind = "native", .path = "app" });
	for (int id = 1; id <= STACKS; id++) {
		store_put_function(
			store, &(struct function_row){ id, 1, (char[]){ (char)('0' + id), 0 }, 0 });
		store_put_location(store, &(struct location_row){ id, 1, id, id });
		store_put_stack(store, &(struct stack_row){ .id = id, .location = id });
	}
	return store;
}

static void assert_store_agrees(const char *log, const struct model *model)
{
	g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(owned_profile) profile = NULL;
	uint64_t at_peak[STACKS + 1] = { 0 }, live[STACKS + 1] = { 0 };

	assert_int_equal(profile_load((const char *[]){ log, NULL }, &(struct selection){ 0 },
				      warnings, &profile, NULL),
			 0);
	for_each_use (use, profile_rank_at(profile, 0)) {
		at_peak[*use->site.function->name - '0'] += use->peak_bytes;
		live[*use->site.function->name - '0'] += use->live_bytes;
	}
	for (int stack = 1; stack <= STACKS; stack++) {
		assert_int_equal(at_peak[stack], model->at_peak[stack]);
		assert_int_equal(live[stack], held_by(model, stack));
	}
}

static void play(const char *directory, uint32_t seed)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(seed);
	struct store_writer *store = open_store(directory);
	struct ledger *ledger = ledger_new(store);
	struct memory_image *image = memory_image_new(ledger, 1, false);
	struct model model = { 0 };
	g_autofree char *log = NULL;

	for (uint64_t step = 1; step <= 300; step++) {
		struct memory_change change = random_change(random, step * 1000);

		memory_image_change(image, &change);
		change_model(&model, &change);
		if (change.action == MEMORY_LIFT) {
			change.action = MEMORY_PUT_BACK;
			memory_image_change(image, &change);
		}
		if (g_rand_int_range(random, 0, 40) == 0)
			ledger_flush(ledger);
	}
	memory_image_end(image, 400000, true);
	ledger_free(ledger);
	assert_int_equal(store_writer_close(store, &log, NULL), 0);
	assert_store_agrees(log, &model);
	g_unlink(log);
}

static void the_store_gives_the_exact_peak_however_seldom_it_is_flushed(G_GNUC_UNUSED void **state)
{
	g_autofree char *directory = g_dir_make_tmp("rankflame-XXXXXX", NULL);
	g_autofree char *data = g_build_filename(directory, "data", NULL);

	for (long seed = 0; seed < fuzz_rounds(40); seed++)
		play(directory, seed);
	g_rmdir(data);
	g_rmdir(directory);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_store_gives_the_exact_peak_however_seldom_it_is_flushed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
