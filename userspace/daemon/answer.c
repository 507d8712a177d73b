#include "daemon/answer.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/text.h"
#include "daemon/child.h"
#include "daemon/lending.h"
#include "daemon/server.h"
#include "daemon/wire.h"
#include "history/shelf.h"
#include "store/paths.h"

#define REQUEST_BYTES_MAX 4096
#define REQUEST_PATIENCE_NS (5 * NS_PER_S)
#define MEMORY_BYTES_MAX (4 * (rlim_t)ANSWER_BYTES_MAX)

static int refuse(int socket, const char *why)
{
	wire_send(socket, wire_text("error", why));
	return EXIT_FAILURE;
}

static int64_t number_or(json_object *request, const char *key, int64_t otherwise)
{
	json_object *value = json_object_object_get(request, key);

	return json_object_is_type(value, json_type_int) && json_object_get_int64(value) >= 0
		       ? json_object_get_int64(value)
		       : otherwise;
}

static int send_history(int socket, const struct excerpt *excerpt)
{
	json_object *head = wire_text("host", excerpt->file->host);
	size_t size;
	const void *data = g_bytes_get_data(excerpt->file->content, &size);

	json_object_object_add(head, "start_ns", json_object_new_int64(excerpt->start_ns));
	json_object_object_add(head, "bytes", json_object_new_int64((int64_t)size));
	return wire_send(socket, head) && wire_send_bytes(socket, data, size) ? EXIT_SUCCESS
									      : EXIT_FAILURE;
}

static int answer_history(const struct asking *asking, json_object *request, int socket)
{
	g_autofree char *job = wire_get_text(request, "job")
				       ? text_printable(wire_get_text(request, "job"))
				       : NULL;
	struct excerpt_order order = {
		.since_ns = number_or(request, "since_ns", 0),
		.until_ns = number_or(request, "until_ns", FOREVER),
		.job = job,
		.uid = number_or(request, "uid", asking->peer.uid ?: (int64_t)ANY_USER),
		.hides_private = asking->peer.uid,
		.resolution_ns = FOREVER,
		.suffix = RUN_PART,
		.max_bytes = ANSWER_BYTES_MAX,
	};
	struct excerpt excerpt;
	struct error err;

	if (asking->peer.uid && order.uid != asking->peer.uid)
		return refuse(socket,
			      "only root may ask for another user's history: leave out --user");

	int code = shelf_excerpt(asking->config->directory, order, &excerpt, &err);

	if (code == -ESRCH)
		return !wire_send(socket, wire_text("host", g_get_host_name()));
	if (code == -EFBIG)
		return refuse(socket, err.text);
	if (code) {
		complain("%s", err.text);
		return refuse(socket,
			      asking->peer.uid
				      ? "the daemon cannot read its history: its log says why"
				      : err.text);
	}
	code = send_history(socket, &excerpt);
	store_file_free(excerpt.file);
	return code;
}

int answer(const void *data, int socket)
{
	const struct asking *asking = data;
	g_autoptr(GString) buffer = g_string_new(NULL);
	g_autoptr(json_object) request =
		wire_receive(socket, buffer, REQUEST_BYTES_MAX, now_ns() + REQUEST_PATIENCE_NS);
	const char *ask = request ? wire_get_text(request, "ask") : NULL;

#ifndef __SANITIZE_ADDRESS__ /* whose shadow memory counts as data */
	setrlimit(RLIMIT_DATA, &(struct rlimit){ MEMORY_BYTES_MAX, MEMORY_BYTES_MAX });
#endif
	if (!g_strcmp0(ask, "record"))
		return lend_collector(asking, socket);
	child_limit(ANSWER_TIME_LIMIT_S);
	if (!g_strcmp0(ask, "history"))
		return answer_history(asking, request, socket);
	if (g_strcmp0(ask, "live") != 0)
		return refuse(socket, "send one line of JSON, of up to 4096 bytes and within 5 s, "
				      "whose \"ask\" is \"history\", \"live\" or \"record\"");
	if (!asking->snapshot)
		return refuse(socket, "the daemon is not recording just now: its log says why");
	return !wire_send(socket, snapshot_to_json(asking->snapshot, asking->peer.uid));
}
