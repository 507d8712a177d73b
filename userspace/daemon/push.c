#include "daemon/push.h"

#include <curl/curl.h>
#include <inttypes.h>
#include <sys/wait.h>
#include <unistd.h>

#include "analyze/load.h"
#include "base/clock.h"
#include "base/identity.h"
#include "base/library.h"
#include "daemon/child.h"
#include "history/shelf.h"
#include "output/pprof.h"
#include "store/paths.h"

#define QUEUE_MAX 12
#define ATTEMPTS_MAX 4
#define FIRST_PAUSE_NS (2 * NS_PER_S)
#define REQUEST_LIMIT_S 10L
#define CHILD_LIMIT_S 60

enum outcome {
	PUSH_TAKEN,
	PUSH_MAY_WORK_LATER,
	PUSH_REFUSED,
	PUSH_EMPTY
};

#undef curl_easy_setopt
#undef curl_easy_getinfo
/* clang-format off */
#define FUNCTIONS(each)								\
	each(curl_easy_init) each(curl_easy_setopt) each(curl_easy_perform)	\
	each(curl_easy_getinfo) each(curl_easy_strerror) each(curl_slist_append)

static struct {
	FUNCTIONS(LIBRARY_POINTER)
} curl;
/* clang-format on */

struct push {
	const struct config *config;
	const char *path;
	bool is_last_attempt;
};

static int load_curl(struct error *err)
{
	return library_load("libcurl.so.4", "libcurl, which pushes to Pyroscope",
			    (const char *const[]){ FUNCTIONS(LIBRARY_NAME) NULL }, &curl, err);
}

int push_check(const struct config *config, struct error *err)
{
	const char *path = config->pyroscope_token_file;
	g_autofree char *token = path ? config_read_token(path, err) : NULL;

	return path && !token ? -1 : load_curl(err);
}

static char *url_for(const char *base, const struct profile *profile)
{
	g_autofree char *host = g_strdup(((const struct node *)profile->nodes->pdata[0])->host);
	int64_t from_s = profile->start_ns / NS_PER_S;

	g_strcanon(host, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS ".-", '_');
	return g_strdup_printf("%s%singest?name=rankflame%%7Bhost%%3D%s%%7D&from=%" PRId64
			       "&until=%" PRId64 "&format=pprof",
			       base, g_str_has_suffix(base, "/") ? "" : "/", host, from_s,
			       MAX(profile->end_ns / NS_PER_S, from_s + 1));
}

static struct curl_slist *add_header(struct curl_slist *headers, const char *start,
				     const char *value)
{
	g_autofree char *line = g_strconcat(start, value, NULL);

	return value ? curl.curl_slist_append(headers, line) : headers;
}

static size_t ignore(char *data G_GNUC_UNUSED, size_t size, size_t count,
		     void *unused G_GNUC_UNUSED)
{
	return size * count;
}

/* The process ends after it, and frees nothing. */
static enum outcome post(const struct push *push, const char *url, const char *token, GBytes *body)
{
	CURL *easy = curl.curl_easy_init();
	struct curl_slist *headers = add_header(NULL, "Content-Type: ", "application/octet-stream");
	long status = 0;

	headers = add_header(headers, "Expect:", "");
	headers = add_header(headers, "X-Scope-OrgID: ", push->config->pyroscope_tenant);
	headers = add_header(headers, "Authorization: Bearer ", token);
	curl.curl_easy_setopt(easy, CURLOPT_URL, url);
	curl.curl_easy_setopt(easy, CURLOPT_HTTPHEADER, headers);
	curl.curl_easy_setopt(easy, CURLOPT_POSTFIELDS, g_bytes_get_data(body, NULL));
	curl.curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE,
			      (curl_off_t)g_bytes_get_size(body));
	curl.curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, ignore);
	curl.curl_easy_setopt(easy, CURLOPT_TIMEOUT, REQUEST_LIMIT_S);
	curl.curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);

	CURLcode code = curl.curl_easy_perform(easy);

	curl.curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &status);
	if (status / 100 == 2)
		return PUSH_TAKEN;

	bool may_work_later = !status || status == 408 || status == 429 || status / 100 == 5;
	g_autofree char *why = status ? g_strdup_printf("HTTP status %ld", status)
				      : g_strdup(curl.curl_easy_strerror(code));

	if (!may_work_later || push->is_last_attempt)
		complain("a window is not pushed to %s (%s): check that server, and the pyroscope "
			 "settings",
			 push->config->pyroscope, why);
	return may_work_later ? PUSH_MAY_WORK_LATER : PUSH_REFUSED;
}

static int push_window(const void *data, int unused G_GNUC_UNUSED)
{
	const struct push *push = data;
	const char *token_file = push->config->pyroscope_token_file;
	struct identity nobody = { .uid = geteuid() ?: NOBODY,
				   .gid = geteuid() ? getegid() : NOBODY };
	g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(owned_profile) profile = NULL;
	g_autofree char *token = NULL;
	struct error err;

	if (profile_load((const char *[]){ push->path, NULL }, &(struct selection){ 0 }, warnings,
			 &profile, &err) ||
	    (token_file && !(token = config_read_token(token_file, &err))) ||
	    identity_become(&nobody, &err)) {
		complain("a window is not pushed: %s", err.text);
		return PUSH_REFUSED;
	}
	if (!profile->samples)
		return PUSH_EMPTY;

	g_autofree char *url = url_for(push->config->pyroscope, profile);
	g_autoptr(GBytes) body = pprof_for_push(profile);

	return post(push, url, token, body);
}

void pusher_offer(struct pusher *pusher, const GPtrArray *windows, struct health *health)
{
	for (guint i = 0; i < windows->len; i++) {
		const struct shelved *window = windows->pdata[i];
		int64_t start_ns = store_run_time(window->file->run);

		if (!window->jobs || window->is_thinned || start_ns <= pusher->queued_until_ns)
			continue;
		pusher->queued_until_ns = start_ns;
		g_queue_push_tail(&pusher->paths, g_strdup(window->file->path));
		/* The first may be on its way. */
		if (pusher->paths.length > QUEUE_MAX) {
			g_free(g_queue_pop_nth(&pusher->paths, 1));
			health->pushes_dropped++;
		}
	}
}

uint64_t pusher_run(struct pusher *pusher, const struct config *config)
{
	struct push push = { config, g_queue_peek_head(&pusher->paths),
			     pusher->attempts + 1 == ATTEMPTS_MAX };

	if (pusher->child || !push.path || !config->pyroscope)
		return UINT64_MAX;
	if (now_ns() < pusher->due_ns)
		return pusher->due_ns;

	pid_t child = child_start(
		&(struct child_plan){ "rf-push", -1, CHILD_LIMIT_S, push_window, &push });

	pusher->child = MAX(child, 0);
	return pusher->due_ns = now_ns() + FIRST_PAUSE_NS;
}

void pusher_note_end(struct pusher *pusher, int wait_status, struct health *health)
{
	enum outcome outcome =
		WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : PUSH_MAY_WORK_LATER;

	pusher->child = 0;
	if (outcome == PUSH_MAY_WORK_LATER && ++pusher->attempts < ATTEMPTS_MAX) {
		pusher->due_ns = now_ns() + (FIRST_PAUSE_NS << (pusher->attempts - 1));
		return;
	}
	health->pushes += outcome == PUSH_TAKEN;
	health->pushes_dropped += outcome != PUSH_TAKEN && outcome != PUSH_EMPTY;
	g_free(g_queue_pop_head(&pusher->paths));
	pusher->attempts = 0;
	pusher->due_ns = 0;
}
