/* worker_client.c - the collector's side of a worker: start it, ask it, and outlive it. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "binary/debug_search.h"
#include "binary/protocol.h"
#include "binary/replies.h"
#include "binary/worker.h"

#define TIME_LIMIT_NS (30 * NS_PER_S)
#define LINES_TIME_LIMIT_NS (300 * NS_PER_S)
/* A debug file, and the file that it shares with others. */
#define DEBUG_SEARCHES_MAX 2

struct worker {
	struct channel channel;
	pid_t pid;
	int niceness;
	uint64_t time_limit_ns; /* 0 for the defaults */
	bool is_cancelled;
};

struct worker *worker_new(int niceness)
{
	struct worker *worker = g_new0(struct worker, 1);

	worker->channel.socket = -1;
	worker->channel.cancel_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	worker->niceness = niceness;
	return worker;
}

/* Returns the wait status. */
static int stop_process(struct worker *worker)
{
	int status = 0;

	if (worker->pid) {
		/* Even dying takes CPU time, which a niced process gets little of on a busy node.
		 */
		setpriority(PRIO_PROCESS, worker->pid, getpriority(PRIO_PROCESS, 0));
		kill(worker->pid, SIGKILL);
		TEMP_FAILURE_RETRY(waitpid(worker->pid, &status, 0));
	}
	__atomic_store_n(&worker->pid, 0, __ATOMIC_RELAXED);
	close_fd(&worker->channel.socket);
	return status;
}

void worker_free(struct worker *worker)
{
	if (!worker)
		return;
	stop_process(worker);
	close_fd(&worker->channel.cancel_fd);
	g_free(worker);
}

void worker_set_time_limit(struct worker *worker, uint64_t limit_ns)
{
	worker->time_limit_ns = limit_ns;
}

pid_t worker_pid(const struct worker *worker)
{
	return __atomic_load_n(&worker->pid, __ATOMIC_RELAXED);
}

void worker_cancel(struct worker *worker)
{
	__atomic_store_n(&worker->is_cancelled, true, __ATOMIC_SEQ_CST);
	eventfd_write(worker->channel.cancel_fd, 1);
}

/* Returns a positive errno, as posix_spawn() does. */
static int spawn(int socket, pid_t *pid)
{
	char *arguments[] = { "rankflame", WORKER_COMMAND, NULL };
	/* Our libraries may be found by nothing else. The worker wipes it once they are loaded. */
	const char *libraries = secure_getenv("LD_LIBRARY_PATH");
	g_autofree char *variable =
		libraries ? g_strconcat("LD_LIBRARY_PATH=", libraries, NULL) : NULL;
	char *environment[] = { variable, NULL };
	posix_spawn_file_actions_t actions;

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, socket, WORKER_SOCKET_FD);
	for (int fd = 0; fd < WORKER_SOCKET_FD; fd++)
		posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);

	int error = posix_spawn(pid, "/proc/self/exe", &actions, NULL, arguments, environment);

	posix_spawn_file_actions_destroy(&actions);
	return error;
}

static int start_process(struct worker *worker)
{
	int ends[2];
	pid_t pid;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return -errno;

	cleanup(close_fd) int ours = ends[0];
	cleanup(close_fd) int theirs = ends[1];
	int error = spawn(theirs, &pid);

	if (error)
		return -error;
	if (worker->niceness)
		setpriority(PRIO_PROCESS, pid, getpriority(PRIO_PROCESS, 0) + worker->niceness);
	__atomic_store_n(&worker->pid, pid, __ATOMIC_RELAXED);
	worker->channel.socket = take_fd(&ours);
	return 0;
}

/* A worker that died between calls, as it does with the thread that started it, costs nothing. */
static int ensure_process(struct worker *worker, struct error *err)
{
	struct pollfd idle = { worker->channel.socket, POLLIN, 0 };

	if (worker->pid && poll(&idle, 1, 0) > 0)
		stop_process(worker);

	int result = worker->pid ? 0 : start_process(worker);

	if (result)
		return fail(err, result,
			    "cannot start the process that reads it (%s): check ulimit -u and -n",
			    strerror(-result));
	return 0;
}

static GVariant *about_offsets(uint32_t file_id, const uint64_t *offsets, size_t count)
{
	GVariant *list =
		g_variant_new_fixed_array(G_VARIANT_TYPE_UINT64, offsets, count, sizeof(*offsets));

	return g_variant_new("(u@at)", file_id, list);
}

static int send_request(struct worker *worker, enum message_kind kind, GVariant *body, int fd)
{
	uint64_t usual_limit_ns = kind == ASK_LINES ? LINES_TIME_LIMIT_NS : TIME_LIMIT_NS;

	worker->channel.deadline_ns = now_ns() + (worker->time_limit_ns ?: usual_limit_ns);
	return message_send(&worker->channel, kind, body, &fd, fd >= 0);
}

static int send_debug_files(struct worker *worker, const struct binary_file *file, GVariant *wish)
{
	const char *build_id, *link;

	g_variant_get(wish, "(^&ay^&ay)", &build_id, &link);

	struct debug_query query = { text_or_null(build_id), text_or_null(link) };
	cleanup(message_release) struct message files = { 0 };

	files.fd_count = debug_search(file, &query, files.fds);
	return message_send(&worker->channel, DEBUG_FILES, g_variant_new("()"), files.fds,
			    files.fd_count);
}

static int await_reply(struct worker *worker, const struct binary_file *file, struct message *reply)
{
	for (int searches = 0;; searches++) {
		int result = message_receive(&worker->channel, reply);

		if (result || reply->kind != WANT_DEBUG_FILES)
			return result;
		if (searches == DEBUG_SEARCHES_MAX)
			return -EBADMSG;
		result = send_debug_files(worker, file, reply->body);
		if (result)
			return result;
	}
}

static bool died_of(int number, int code, int status)
{
	return code == -EPIPE && WIFSIGNALED(status) && WTERMSIG(status) == number;
}

static int explain(int code, int status, struct error *err)
{
	if (code == -ECANCELED)
		return fail(err, code, "the recording ended before it was read");
	if (code == -ETIMEDOUT)
		return fail(err, code, "reading it took too long: check it and its file system");
	if (died_of(SIGBUS, code, status))
		return fail(err, code, "it was overwritten while in use: install by renaming");
	if (died_of(SIGKILL, code, status))
		return fail(err, code,
			    "the process reading it was killed: check for lack of memory");
	return fail(err, code,
		    "damaged or vast ELF file (the process reading it failed): rebuild or "
		    "reinstall it");
}

/* After any of these the process is of no more use. */
static int give_up(struct worker *worker, int code, struct error *err)
{
	return explain(code, stop_process(worker), err);
}

static int ask(struct worker *worker, enum message_kind kind, const struct binary_file *file,
	       GVariant *floating_body, struct message *reply, struct error *err)
{
	g_autoptr(GVariant) body = g_variant_ref_sink(floating_body);

	if (__atomic_load_n(&worker->is_cancelled, __ATOMIC_SEQ_CST))
		return give_up(worker, -ECANCELED, err);

	for (;;) {
		pid_t earlier = worker->pid;
		int result = ensure_process(worker, err);

		if (result)
			return result;
		result = send_request(worker, kind, body, file->fd)
				 ?: await_reply(worker, file, reply);
		if (!result)
			return reply->kind == REPLY_ERROR ? reply_read_error(reply->body, err) : 0;

		bool was_old = worker->pid == earlier;
		int status = stop_process(worker);

		/* An old one may have been dying when asked, which is not the file's fault. */
		if (!was_old || !died_of(SIGKILL, result, status))
			return explain(result, status, err);
	}
}

int worker_read_table(struct worker *worker, const struct binary_file *file,
		      struct unwind_table *table, struct error *err)
{
	cleanup(message_release) struct message reply = { 0 };
	int result = ask(worker, ASK_TABLE, file, about_offsets(file->id, NULL, 0), &reply, err);

	if (result || (reply.kind == REPLY_TABLE && reply_read_table(reply.body, table)))
		return result;
	return give_up(worker, -EBADMSG, err);
}

int worker_read_symbols(struct worker *worker, const struct binary_file *file,
			const uint64_t *offsets, size_t count, struct symbols *symbols,
			struct error *err)
{
	cleanup(message_release) struct message reply = { 0 };
	int result = ask(worker, ASK_SYMBOLS, file, about_offsets(file->id, offsets, count), &reply,
			 err);

	if (result || (reply.kind == REPLY_SYMBOLS &&
		       reply_read_symbols(reply.body, file->path, count, symbols)))
		return result;
	return give_up(worker, -EBADMSG, err);
}

int worker_read_lines(struct worker *worker, const struct binary_file *file,
		      const uint64_t *offsets, size_t count, GArray **frames, struct error *err)
{
	cleanup(message_release) struct message reply = { 0 };
	int result =
		ask(worker, ASK_LINES, file, about_offsets(file->id, offsets, count), &reply, err);

	if (result || (reply.kind == REPLY_LINES && reply_read_lines(reply.body, count, frames)))
		return result;
	return give_up(worker, -EBADMSG, err);
}

int worker_read_kernel(struct worker *worker, const struct binary_file *file,
		       const uint64_t *offsets, size_t count, char **symbol, struct error *err)
{
	cleanup(message_release) struct message reply = { 0 };
	int result =
		ask(worker, ASK_KERNEL, file, about_offsets(file->id, offsets, count), &reply, err);

	if (result)
		return result;
	if (reply.kind != REPLY_KERNEL)
		return give_up(worker, -EBADMSG, err);

	const char *text = g_variant_get_bytestring(reply.body);

	*symbol = *text ? text_printable(text) : NULL;
	return 0;
}

int worker_read_amd_kernels(struct worker *worker, const struct binary_file *file, uint64_t start,
			    uint64_t end, GVariant **listing, struct error *err)
{
	cleanup(message_release) struct message reply = { 0 };
	int result = ask(worker, ASK_AMD_KERNELS, file,
			 about_offsets(file->id, (uint64_t[]){ start, end }, 2), &reply, err);

	if (result)
		return result;
	if (reply.kind != REPLY_AMD_KERNELS)
		return give_up(worker, -EBADMSG, err);
	*listing = g_variant_ref(reply.body);
	return 0;
}

static int find_sites(struct worker *worker, enum message_kind kind, const struct binary_file *file,
		      const char *const *names, GArray **offsets, struct error *err)
{
	cleanup(message_release) struct message reply = { 0 };
	bool is_one_each =
		kind == ASK_ENTRIES || kind == ASK_LOCAL_ENTRIES || kind == ASK_VARIABLES;
	size_t least = is_one_each ? g_strv_length((char **)names) : 0;
	size_t most = is_one_each ? least : PROBE_SITES_MAX;
	int result = ask(worker, kind, file, g_variant_new_strv(names, -1), &reply, err);

	if (result ||
	    (reply.kind == REPLY_SITES && reply_read_sites(reply.body, least, most, offsets)))
		return result;
	return give_up(worker, -EBADMSG, err);
}

int worker_find_entries(struct worker *worker, const struct binary_file *file,
			const char *const *names, GArray **offsets, struct error *err)
{
	return find_sites(worker, ASK_ENTRIES, file, names, offsets, err);
}

int worker_find_local_entries(struct worker *worker, const struct binary_file *file,
			      const char *const *names, GArray **offsets, struct error *err)
{
	return find_sites(worker, ASK_LOCAL_ENTRIES, file, names, offsets, err);
}

int worker_find_variables(struct worker *worker, const struct binary_file *file,
			  const char *const *names, GArray **offsets, struct error *err)
{
	return find_sites(worker, ASK_VARIABLES, file, names, offsets, err);
}

int worker_find_return_sites(struct worker *worker, const struct binary_file *file,
			     const char *const *names, GArray **offsets, struct error *err)
{
	return find_sites(worker, ASK_RETURN_SITES, file, names, offsets, err);
}

int worker_find_exits(struct worker *worker, const struct binary_file *file,
		      const char *const *names, bool by_jump, GArray **offsets, struct error *err)
{
	return find_sites(worker, by_jump ? ASK_JUMPS_AWAY : ASK_RETURNS, file, names, offsets,
			  err);
}

void worker_forget(struct worker *worker, uint32_t file_id)
{
	if (worker->pid && send_request(worker, ASK_FORGET, about_offsets(file_id, NULL, 0), -1))
		stop_process(worker);
}
