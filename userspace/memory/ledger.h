/*
 * ledger.h - the bytes that each call stack of one rank holds, and their way into the store.
 *
 * Changes are not stored one by one. Each flush stores what had changed by the moment of each
 * pool's highest level since the last flush, and what changed after. So a reader that adds records
 * up in order of time finds every peak exactly, and the store grows with sites, not with calls.
 */
#pragma once

#include "store/writer.h"

struct ledger;
struct site;

struct site_key {
	uint32_t process, thread, stack;
	uint32_t kind; /* enum memory_kind */
};

struct ledger *ledger_new(struct store_writer *store);
void ledger_free(struct ledger *ledger);

/* bytes is not 0. The site lasts for as long as it holds any. */
struct site *ledger_take(struct ledger *ledger, struct site_key key, uint64_t bytes,
			 uint64_t time_ns);
void ledger_give_back(struct ledger *ledger, struct site *site, uint64_t bytes, uint64_t time_ns);

/* Leaves no record, so that a reader sees what was live at a process's exit. Flush first. */
void ledger_write_off(struct ledger *ledger, struct site *site, uint64_t bytes);

void ledger_flush(struct ledger *ledger);

/* For a new window: stores what each site holds. Flush before the window begins. */
void ledger_restate(struct ledger *ledger, uint64_t time_ns);
