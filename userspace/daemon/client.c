#include "daemon/client.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "daemon/server.h"
#include "daemon/wire.h"
#include "store/paths.h"

#define CONNECT_PATIENCE_S 5
#define LIVE_PATIENCE_NS (10 * NS_PER_S)
#define HISTORY_PATIENCE_NS ((ANSWER_TIME_LIMIT_S + 5) * NS_PER_S)

struct call {
	int fd;
	GString *buffer;
	json_object *reply;
	uint64_t deadline_ns;
};

static void hang_up(struct call *call)
{
	close_fd(&call->fd);
	if (call->buffer)
		g_string_free(call->buffer, true);
	json_object_put(call->reply);
}

int client_connect(const char *path)
{
	cleanup(close_fd) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	struct timeval patience = { .tv_sec = CONNECT_PATIENCE_S };

	g_strlcpy(address.sun_path, path, sizeof(address.sun_path));
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) ||
	    connect(fd, (const void *)&address, sizeof(address)))
		return -errno;
	return take_fd(&fd);
}

static int fail_unanswered(struct error *err)
{
	return fail(err, -ETIMEDOUT,
		    "the daemon did not answer within its limits of time and memory: choose a job "
		    "or a shorter span, or see its log");
}

/* Takes request. */
static int ask(struct call *call, const char *path, json_object *request, uint64_t patience_ns,
	       struct error *err)
{
	g_autoptr(json_object) owned = request;

	*call = (struct call){ path ? client_connect(path) : -ENOENT, g_string_new(NULL), NULL,
			       now_ns() + patience_ns };
	if (call->fd == -ENOENT || call->fd == -ECONNREFUSED)
		return fail(err, -ENOTCONN, "no daemon listens at %s", path ?: "a socket");
	if (call->fd < 0)
		return fail(err, call->fd,
			    "cannot reach the daemon at %s: %s; ask an admin to look at it", path,
			    strerror(-call->fd));
	/* A refusal can come before the request is taken. */
	wire_send(call->fd, g_steal_pointer(&owned));
	if (!(call->reply =
		      wire_receive(call->fd, call->buffer, ANSWER_BYTES_MAX, call->deadline_ns)))
		return fail_unanswered(err);

	const char *refusal = wire_get_text(call->reply, "error");

	return refusal ? fail(err, -EPERM, "%s", refusal) : 0;
}

int client_ask_history(const char *path, const struct excerpt_order *order, struct excerpt *excerpt,
		       struct error *err)
{
	cleanup(hang_up) struct call call = { .fd = -1 };
	json_object *request = wire_text("ask", "history");

	if (order->job)
		json_object_object_add(request, "job", json_object_new_string(order->job));
	json_object_object_add(request, "uid", json_object_new_int64(order->uid));
	json_object_object_add(request, "since_ns", json_object_new_int64(order->since_ns));
	json_object_object_add(request, "until_ns", json_object_new_int64(order->until_ns));

	int code = ask(&call, path, request, HISTORY_PATIENCE_NS, err);

	if (code)
		return code;

	const char *host = wire_get_text(call.reply, "host") ?: "";
	int64_t start_ns = json_object_get_int64(json_object_object_get(call.reply, "start_ns"));
	int64_t size = json_object_get_int64(json_object_object_get(call.reply, "bytes"));

	if (size <= 0)
		return fail(err, -ESRCH, "nothing of that was recorded");
	while (call.buffer->len < (size_t)size)
		if (size > ANSWER_BYTES_MAX || !wire_wait(call.fd, call.deadline_ns) ||
		    !wire_read(call.fd, call.buffer))
			return fail_unanswered(err);

	struct store_file file = { .path = g_strdup("the daemon's answer"),
				   .host = g_strdup(host),
				   .run = store_run_id(MAX(start_ns, 0), RUN_PART),
				   .content =
					   g_string_free_to_bytes(g_steal_pointer(&call.buffer)) };

	*excerpt = (struct excerpt){ .file = g_memdup2(&file, sizeof(file)), .start_ns = start_ns };
	return 0;
}

int client_ask_live(const char *path, struct snapshot **snapshot, struct error *err)
{
	cleanup(hang_up) struct call call = { .fd = -1 };
	int code = ask(&call, path, wire_text("ask", "live"), LIVE_PATIENCE_NS, err);

	if (code)
		return code;
	*snapshot = snapshot_from_json(call.reply);
	return *snapshot ? 0
			 : fail(err, -EPROTO,
				"the daemon's answer is not understood: use the rankflame that it "
				"runs");
}
