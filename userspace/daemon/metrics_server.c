#include "daemon/metrics_server.h"

#include <errno.h>
#include <glib.h>
#include <microhttpd.h>
#include <stdbool.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/library.h"
#include "daemon/address.h"

#define CONNECTIONS_MAX 64U
#define CONNECTIONS_OF_ADDRESS_MAX 16U
#define IDLE_LIMIT_S 10U
#define REQUEST_BYTES_MAX ((size_t)16 << 10)
#define SCHEME "Bearer "

/* clang-format off */
#define FUNCTIONS(each)									\
	each(MHD_start_daemon) each(MHD_stop_daemon) each(MHD_run) each(MHD_get_timeout)	\
	each(MHD_get_daemon_info) each(MHD_lookup_connection_value) each(MHD_queue_response)	\
	each(MHD_create_response_from_buffer) each(MHD_add_response_header) each(MHD_destroy_response)

static struct {
	FUNCTIONS(LIBRARY_POINTER)
} http;
/* clang-format on */

struct metrics_server {
	struct MHD_Daemon *daemon;
};

static enum MHD_Result respond(struct MHD_Connection *connection, unsigned int status,
			       const char *text)
{
	struct MHD_Response *response = http.MHD_create_response_from_buffer(
		strlen(text), (void *)text, MHD_RESPMEM_MUST_COPY);

	if (!response)
		return MHD_NO;
	http.MHD_add_response_header(response, "Content-Type",
				     "text/plain; version=0.0.4; charset=utf-8");
	if (status == MHD_HTTP_UNAUTHORIZED)
		http.MHD_add_response_header(response, "WWW-Authenticate", "Bearer");

	enum MHD_Result result = http.MHD_queue_response(connection, status, response);

	http.MHD_destroy_response(response);
	return result;
}

/* Digests are compared, so that the time it takes tells nothing of the token. */
static bool has_token(struct MHD_Connection *connection, const char *token)
{
	const char *given =
		http.MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Authorization");

	if (!given || g_ascii_strncasecmp(given, SCHEME, strlen(SCHEME)) != 0)
		return false;

	g_autofree char *theirs =
		g_compute_checksum_for_string(G_CHECKSUM_SHA256, given + strlen(SCHEME), -1);
	g_autofree char *ours = g_compute_checksum_for_string(G_CHECKSUM_SHA256, token, -1);

	return !strcmp(theirs, ours);
}

static enum MHD_Result serve(void *data, struct MHD_Connection *connection, const char *url,
			     const char *method, const char *version G_GNUC_UNUSED,
			     const char *body G_GNUC_UNUSED, size_t *body_size G_GNUC_UNUSED,
			     void **state G_GNUC_UNUSED)
{
	const struct metrics_page *page = data;

	if (!has_token(connection, page->token))
		return respond(connection, MHD_HTTP_UNAUTHORIZED,
			       "Send the token, as Authorization: Bearer TOKEN.\n");
	if (strcmp(url, "/metrics") != 0 ||
	    (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0))
		return respond(connection, MHD_HTTP_NOT_FOUND, "There is only GET /metrics.\n");

	g_autofree char *text = page->write(page->context);

	return respond(connection, MHD_HTTP_OK, text);
}

static int listen_at(const char *text)
{
	union address address = { 0 };
	cleanup(close_fd) int fd = address_parse(text, &address)
					   ? socket(address.any.sa_family,
						    SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)
					   : -1;

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ true }, sizeof(int)) ||
	    bind(fd, &address.any, sizeof(address)) || listen(fd, CONNECTIONS_MAX))
		return -errno;
	return take_fd(&fd);
}

int metrics_server_open(const char *address, const struct metrics_page *page,
			struct metrics_server **server, struct error *err)
{
	int code = library_load("libmicrohttpd.so.12", "libmicrohttpd, which serves the metrics",
				(const char *const[]){ FUNCTIONS(LIBRARY_NAME) NULL }, &http, err);
	cleanup(close_fd) int fd = code ? -1 : listen_at(address);

	if (code)
		return code;
	if (fd < 0)
		return fail(
			err, fd,
			"cannot serve metrics at %s: %s; set metrics to a free port of this node",
			address, strerror(-fd));

	struct metrics_server opened = { http.MHD_start_daemon(
		MHD_USE_EPOLL, 0, NULL, NULL, serve, (void *)page, MHD_OPTION_LISTEN_SOCKET,
		take_fd(&fd), MHD_OPTION_CONNECTION_LIMIT, CONNECTIONS_MAX,
		MHD_OPTION_PER_IP_CONNECTION_LIMIT, CONNECTIONS_OF_ADDRESS_MAX,
		MHD_OPTION_CONNECTION_TIMEOUT, IDLE_LIMIT_S, MHD_OPTION_CONNECTION_MEMORY_LIMIT,
		REQUEST_BYTES_MAX, MHD_OPTION_END) };

	if (!opened.daemon)
		return fail(err, -EIO,
			    "libmicrohttpd does not start at %s: raise the limit on open files",
			    address);
	*server = g_memdup2(&opened, sizeof(opened));
	return 0;
}

void metrics_server_close(struct metrics_server *server)
{
	http.MHD_stop_daemon(server->daemon);
	g_free(server);
}

int metrics_server_fd(const struct metrics_server *server)
{
	return http.MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
}

uint64_t metrics_server_patience_ns(const struct metrics_server *server)
{
	MHD_UNSIGNED_LONG_LONG ms;

	return http.MHD_get_timeout(server->daemon, &ms) == MHD_YES ? ms * NS_PER_MS : UINT64_MAX;
}

void metrics_server_run(struct metrics_server *server)
{
	http.MHD_run(server->daemon);
}
