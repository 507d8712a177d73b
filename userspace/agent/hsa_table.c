/*
 * An export jumps through its slot. So with every slot holding one of two markers, chosen by a bit
 * of the slot's number, a call of the export tells that bit of its own. This happens inside
 * hsa_init(), before which no other thread may call anything but hsa_init() itself.
 */
#include "agent/hsa_table.h"

#include <dlfcn.h>
#include <string.h>

#define NUMBER_BITS 10
#define SLOTS_MAX (1U << NUMBER_BITS)
/* hsa_init and hsa_shut_down. */
#define CORE_SLOTS_LEFT_ALONE 2

enum function {
#define X(type, name) FUNCTION_##name,
	ROCR_FUNCTIONS(X)
	ROCR_NEWER_FUNCTIONS(X) ROCR_HIDDEN_FUNCTIONS(X)
#undef X
		FUNCTION_COUNT
};

#define NEEDED_COUNT (FUNCTION_amd_queue_set_priority + 1)
#define EXPORTED_COUNT FUNCTION_amd_queue_intercept_create

static const char *const export_names[EXPORTED_COUNT] = {
#define X(type, name) "hsa_" #name,
	ROCR_FUNCTIONS(X) ROCR_NEWER_FUNCTIONS(X)
#undef X
};

/* No function has more arguments. */
typedef void any_function(long, long, long, long, long, long, long, long, long, long);

struct slots {
	void **places[SLOTS_MAX];
	void *saved[SLOTS_MAX];
	unsigned count;
};

struct hsa_functions hsa_next;
static void **places[FUNCTION_COUNT];
static void *own_queue_create;
static volatile int answer;

static void answer_0(void)
{
	answer = 0;
}

static void answer_1(void)
{
	answer = 1;
}

static bool list_slots(struct slots *slots, struct rocr_table *table, unsigned first)
{
	if (!table || table->version.size <= sizeof(*table) || table->version.size % sizeof(void *))
		return false;

	unsigned count = (table->version.size - sizeof(*table)) / sizeof(void *);

	if (count > SLOTS_MAX - slots->count)
		return false;
	for (unsigned i = first; i < count; i++) {
		slots->places[slots->count] = &table->slots[i];
		slots->saved[slots->count++] = table->slots[i];
	}
	return true;
}

static bool ask_for_bit(const struct slots *slots, any_function *const *exports, unsigned bit,
			unsigned *numbers)
{
	for (unsigned i = 0; i < slots->count; i++)
		*slots->places[i] = i >> bit & 1 ? answer_1 : answer_0;
	for (unsigned i = 0; i < EXPORTED_COUNT; i++) {
		if (!exports[i])
			continue;
		answer = -1;
		exports[i](0, 0, 0, 0, 0, 0, 0, 0, 0, 0);
		if (answer < 0)
			return false;
		numbers[i] |= (unsigned)answer << bit;
	}
	return true;
}

static bool find_places(const struct slots *slots, any_function *const *exports)
{
	unsigned numbers[EXPORTED_COUNT] = { 0 };
	bool is_answered = true;

	for (unsigned bit = 0; is_answered && bit < NUMBER_BITS; bit++)
		is_answered = ask_for_bit(slots, exports, bit, numbers);
	for (unsigned i = 0; i < slots->count; i++)
		*slots->places[i] = slots->saved[i];
	for (unsigned i = 0; is_answered && i < EXPORTED_COUNT; i++)
		places[i] = exports[i] ? slots->places[numbers[i]] : NULL;
	return is_answered;
}

static bool find_hidden_places(void)
{
	void **before = places[FUNCTION_amd_register_system_event_handler];

	if (places[FUNCTION_amd_queue_set_priority] != before + 3)
		return false;
	places[FUNCTION_amd_queue_intercept_create] = before + 1;
	places[FUNCTION_amd_queue_intercept_register] = before + 2;
	return before[1] && before[2];
}

const char *hsa_table_read(const struct rocr_tables *tables, void *library)
{
	static struct slots slots;
	any_function *exports[EXPORTED_COUNT];
	void *functions[FUNCTION_COUNT];

	slots.count = 0;
	if (!tables || tables->version.size < sizeof(*tables) ||
	    !list_slots(&slots, tables->core, CORE_SLOTS_LEFT_ALONE) ||
	    !list_slots(&slots, tables->amd, 0))
		return "its tables have no likely size";
	for (unsigned i = 0; i < EXPORTED_COUNT; i++) {
		exports[i] = library ? dlsym(library, export_names[i]) : NULL;
		if (!exports[i] && i < NEEDED_COUNT)
			return "it does not export a function that is needed";
	}
	if (!find_places(&slots, exports))
		return "its functions do not go through its tables";
	if (!find_hidden_places())
		return "its functions for intercepting a queue have moved";
	for (unsigned i = 0; i < FUNCTION_COUNT; i++)
		functions[i] = places[i] ? *places[i] : NULL;
	memcpy(&hsa_next, functions, sizeof(hsa_next));
	return NULL;
}

void hsa_table_install(const struct hsa_functions *hooks)
{
	void *functions[FUNCTION_COUNT];

	memcpy(functions, hooks, sizeof(functions));
	own_queue_create = functions[FUNCTION_queue_create];
	for (unsigned i = 0; i < FUNCTION_COUNT; i++)
		if (functions[i] && places[i] && *places[i])
			*places[i] = functions[i];
}

bool hsa_table_is_overridden(void)
{
	return *places[FUNCTION_queue_create] != own_queue_create;
}
