/* order.h - what a user's collector asks the daemon to record, as JSON. */
#pragma once

#include "collect/collector.h"
#include "daemon/wire.h"

#define ORDER_BYTES_MAX (256 << 10)
#define ORDER_FREQUENCY_MAX_HZ 2000

struct order {
	struct collector_options options; /* all but the directory and the user */
	struct scope scope;
	struct place place;
	GArray *ranks;
	mode_t mask; /* the user's umask */
	uid_t uid;   /* whose job it is, which only root may choose */
};

json_object *order_format(const struct collector_options *options, mode_t mask);

/* Trusts nothing. The order points into message, and is to be released even on failure. */
int order_parse(json_object *message, struct order *order, struct error *err);
void order_release(struct order *order);
