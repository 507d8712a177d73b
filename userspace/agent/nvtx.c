/*
 * nvtx.c - NVTX's ranges. Each library that has NVTX compiled in calls the entry point once.
 *
 * Handles of domains and strings point to their texts, which are kept for good.
 */
#include "agent/nvtx.h"

#include <stdio.h>
#include <wchar.h>

#include "agent/agent.h"
#include "agent/index.h"
#include "agent/lock.h"
#include "agent/ranges.h"

#define INTERFACE "NVTX"
#define HANDLES_MAX 65536
#define NAME_SIZE (RANGE_NAME_MAX + 1)
#define UTF8_MAX 4

static struct index handles;

static const char *keep_text(const char *text)
{
	KEEP_ERRNO;
	size_t length = text ? strnlen(text, RANGE_NAME_MAX) : 0;

	HOLD_LOCK_OR_RETURN(NULL);
	return length ? index_keep_text(&handles, text, length, HANDLES_MAX) : NULL;
}

/* To UTF-8, whatever the program's locale. */
static const char *narrow(const wchar_t *wide, char text[NAME_SIZE])
{
	char *next = text;

	for (; wide && *wide && next + UTF8_MAX < text + NAME_SIZE; wide++) {
		uint32_t code = (uint32_t)*wide > 0x10ffff ? '?' : *wide;
		int further = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);

		*next++ = (char)((further ? 0xff80 >> further : 0) | code >> 6 * further);
		while (further--)
			*next++ = (char)(0x80 | (code >> 6 * further & 0x3f));
	}
	*next = '\0';
	return text;
}

static const char *keep_wide_text(const wchar_t *wide)
{
	return keep_text(narrow(wide, (char[NAME_SIZE]){ 0 }));
}

static const char *register_string(const char *domain __attribute__((unused)), const char *text)
{
	return keep_text(text);
}

static const char *register_wide_string(const char *domain __attribute__((unused)),
					const wchar_t *text)
{
	return keep_wide_text(text);
}

static const char *qualify(const char *domain, const char *name, char text[NAME_SIZE])
{
	KEEP_ERRNO;

	return domain && snprintf(text, NAME_SIZE, "%s:%s", domain, name ?: "") > 0 ? text : name;
}

static const char *message_of(const struct nvtx_attributes *attributes, char text[NAME_SIZE])
{
	if (!attributes || attributes->size < sizeof(*attributes))
		return NULL;
	if (attributes->message_type == NVTX_WIDE)
		return narrow(attributes->message, text);
	return attributes->message_type == NVTX_ASCII || attributes->message_type == NVTX_REGISTERED
		       ? attributes->message
		       : NULL;
}

static int push_in(const char *domain, const char *name)
{
	char text[NAME_SIZE];

	ranges_push(INTERFACE, domain, RANGE_INNERMOST, qualify(domain, name, text));
	return NVTX_NOT_TRACKED;
}

static int push_attributes_in(const char *domain, const struct nvtx_attributes *attributes)
{
	char text[NAME_SIZE];

	return push_in(domain, message_of(attributes, text));
}

static int pop_in(const char *domain)
{
	ranges_pop(domain, RANGE_INNERMOST);
	return NVTX_NOT_TRACKED;
}

static int push(const char *name)
{
	return push_in(NULL, name);
}

static int push_wide(const wchar_t *name)
{
	return push_in(NULL, narrow(name, (char[NAME_SIZE]){ 0 }));
}

static int push_attributes(const struct nvtx_attributes *attributes)
{
	return push_attributes_in(NULL, attributes);
}

static int pop(void)
{
	return pop_in(NULL);
}

static uint64_t start(const char *name)
{
	static _Atomic uint64_t last_id;
	uint64_t id = ++last_id;

	ranges_start(INTERFACE, id, name);
	return id;
}

static uint64_t start_wide(const wchar_t *name)
{
	return start(narrow(name, (char[NAME_SIZE]){ 0 }));
}

static uint64_t start_attributes_in(const char *domain, const struct nvtx_attributes *attributes)
{
	char message[NAME_SIZE], text[NAME_SIZE];

	return start(qualify(domain, message_of(attributes, message), text));
}

static uint64_t start_attributes(const struct nvtx_attributes *attributes)
{
	return start_attributes_in(NULL, attributes);
}

static void end(uint64_t id)
{
	ranges_end(INTERFACE, id);
}

static void end_in(const char *domain __attribute__((unused)), uint64_t id)
{
	end(id);
}

static const struct hook {
	enum nvtx_module module;
	unsigned int slot;
	void *function;
} hooks[] = {
	{ NVTX_CORE, NVTX_START_EX, start_attributes },
	{ NVTX_CORE, NVTX_START_A, start },
	{ NVTX_CORE, NVTX_START_W, start_wide },
	{ NVTX_CORE, NVTX_END, end },
	{ NVTX_CORE, NVTX_PUSH_EX, push_attributes },
	{ NVTX_CORE, NVTX_PUSH_A, push },
	{ NVTX_CORE, NVTX_PUSH_W, push_wide },
	{ NVTX_CORE, NVTX_POP, pop },
	{ NVTX_DOMAINS, NVTX_DOMAIN_START_EX, start_attributes_in },
	{ NVTX_DOMAINS, NVTX_DOMAIN_END, end_in },
	{ NVTX_DOMAINS, NVTX_DOMAIN_PUSH_EX, push_attributes_in },
	{ NVTX_DOMAINS, NVTX_DOMAIN_POP, pop_in },
	{ NVTX_DOMAINS, NVTX_REGISTER_STRING_A, register_string },
	{ NVTX_DOMAINS, NVTX_REGISTER_STRING_W, register_wide_string },
	{ NVTX_DOMAINS, NVTX_CREATE_DOMAIN_A, keep_text },
	{ NVTX_DOMAINS, NVTX_CREATE_DOMAIN_W, keep_wide_text },
};

AGENT_EXPORT int InitializeInjectionNvtx2(const void *(*get_table)(uint32_t id));

/* Returns 0 to decline, after which NVTX does nothing, as without a tool. */
int InitializeInjectionNvtx2(const void *(*get_table)(uint32_t id))
{
	KEEP_ERRNO;
	const struct nvtx_callbacks *callbacks = get_table(NVTX_TABLE_OF_CALLBACKS);

	if (!callbacks || callbacks->size < sizeof(*callbacks) || !agent_is_recording())
		return 0;
	for (size_t i = 0; i < sizeof(hooks) / sizeof(hooks[0]); i++) {
		nvtx_function ***slots;
		unsigned int count;

		if (callbacks->get_slots(hooks[i].module, &slots, &count) &&
		    hooks[i].slot < count && slots[hooks[i].slot])
			*slots[hooks[i].slot] = hooks[i].function;
	}
	return 1;
}
