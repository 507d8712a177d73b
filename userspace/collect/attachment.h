/* attachment.h - the beginning and the end of a recording that has no command. */
#pragma once

#include "collect/session.h"

/* Takes up the scope's processes. *greeting says what was found; g_free(). */
int attachment_begin(struct session *session, const struct collector_options *options,
		     char **greeting, struct error *err);

/* True once there is nothing left in the scope, and nothing to wait for. */
bool attachment_is_over(struct session *session, const struct collector_options *options);
