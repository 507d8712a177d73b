/* top.c - watch the jobs and ranks of this node. */
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/descriptors.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "daemon/feed.h"
#include "output/layout.h"
#include "output/terminal.h"
#include "output/top_view.h"
#include "output/units.h"

#define ORDER_KEYS "rcigm" /* as enum top_order */
#define KEYS_HELP "q quit  j jobs  ↑↓ scroll  sort: r rank  c cpu  i mpi  g gpu  m memory"
#define OTHER_ROWS 3 /* the title, the heading and the keys */
#define PIPE_WIDTH 160

static const char help[] =
	"Usage: rankflame top [--pid PID[,PID...] | --cgroup PATH] [--count N]\n\n"
	"Shows each job and rank of this node, every 2 s: CPU, MPI share, GPU, memory, and the "
	"hottest\n"
	"function and kernel. It asks the daemon, which shows users their own. Without one it "
	"samples\n"
	"by itself, which needs root. Unless it has a terminal, it prints one table after "
	"another.\n\n"
	"  --pid LIST         only these processes and their descendants\n"
	"  --cgroup PATH      only this cgroup, and those below it\n"
	"  --count N          print N tables, and end\n"
	"  --config FILE      the settings that name the daemon's socket\n"
	"  -h, --help         show this help\n\n"
	"Keys: " KEYS_HELP "\n";

struct top {
	struct feed feed;
	struct top_view view;
	int signals;
	bool is_drawn, is_over;
	size_t scroll;
	guint64 tables_left;  /* 0 for no end */
	struct error trouble; /* with the daemon, which may come back */
};

static char *title_of(const struct top *top)
{
	const struct snapshot *snapshot = top->feed.serial > 1 ? top->feed.snapshot : NULL;
	g_autoptr(GDateTime) now = g_date_time_new_now_local();
	g_autofree char *time = g_date_time_format(now, "%T");
	g_autofree char *host = text_printable(g_get_host_name());

	if (top->trouble.text[0])
		return text_printable(top->trouble.text);
	if (!snapshot)
		return g_strdup("Sampling…");
	return g_strdup_printf("%s · %s · the last %s, sampled by %s%s%s%s", host, time,
			       format_time((double)snapshot->span_ns).text,
			       top->feed.recorder.socket < 0 ? "the daemon" : "top",
			       snapshot->cgroup ? " in " : "", snapshot->cgroup ?: "",
			       snapshot->processes->len ? ""
			       : geteuid()		? " · none of your processes"
							: " · no process");
}

static void draw(struct top *top)
{
	struct terminal_size size = terminal_size();
	size_t room = size.rows - MIN(size.rows, OTHER_ROWS);
	g_autofree char *title = title_of(top);

	top->view.width = size.columns;

	g_autoptr(GPtrArray) lines =
		top->feed.serial > 1 ? top_view_lines(&top->view, top->feed.snapshot) : NULL;
	size_t count = lines ? lines->len - 1 : 0;

	top->scroll = MIN(top->scroll, count - MIN(count, room));
	terminal_put_row(0, title, false);
	terminal_put_row(1, lines ? lines->pdata[0] : "", true);
	for (size_t i = 0; i < room; i++) {
		const char *line = top->scroll + i < count ? lines->pdata[top->scroll + i + 1] : "";

		terminal_put_row(i + 2, line, *line != ' ');
	}
	terminal_put_row(room + 2, KEYS_HELP, false);
	fflush(stdout);
}

static void print(struct top *top)
{
	g_autofree char *title = title_of(top);
	g_autoptr(GPtrArray) lines = top_view_lines(&top->view, top->feed.snapshot);

	puts(title);
	for (guint i = 0; i < lines->len; i++)
		puts(lines->pdata[i]);
	putchar('\n');
	top->is_over = fflush(stdout) || (top->tables_left && !--top->tables_left);
}

static void take_key(struct top *top, int key)
{
	const char *order = key > 0 && key < KEY_UP ? strchr(ORDER_KEYS, key) : NULL;
	size_t step = key == KEY_UP || key == KEY_DOWN
			      ? 1
			      : MAX(terminal_size().rows, OTHER_ROWS + 1) - OTHER_ROWS;

	top->is_over |= key == 'q' || key == KEY_END_OF_INPUT;
	top->view.hides_ranks ^= key == 'j';
	if (order)
		top->view.order = strlen(ORDER_KEYS) - strlen(order);
	if (key == KEY_UP || key == KEY_PAGE_UP)
		top->scroll -= MIN(top->scroll, step);
	else if (key == KEY_DOWN || key == KEY_PAGE_DOWN)
		top->scroll += step;
}

static void take_signal(struct top *top)
{
	struct signalfd_siginfo signal;

	if (read(top->signals, &signal, sizeof(signal)) <= 0 || signal.ssi_signo == SIGWINCH)
		return;
	terminal_give_back();
	top->is_over = signal.ssi_signo != SIGTSTP;
	if (top->is_over)
		return;
	raise(SIGSTOP);
	top->is_drawn = top->is_drawn && terminal_take();
}

static int listen_for_signals(void)
{
	static const int numbers[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGWINCH };
	sigset_t set;

	sigemptyset(&set);
	for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
		sigaddset(&set, numbers[i]);
	sigprocmask(SIG_BLOCK, &set, NULL);
	return signalfd(-1, &set, SFD_CLOEXEC);
}

static int watch(struct top *top, struct error *err)
{
	struct feed *feed = &top->feed;

	while (!top->is_over) {
		struct pollfd fds[] = { { feed->recorder.socket, POLLIN, 0 },
					{ top->signals, POLLIN, 0 },
					{ top->is_drawn ? STDIN_FILENO : -1, POLLIN, 0 } };
		uint64_t time_ns = now_ns();

		if (top->is_drawn)
			draw(top);
		poll(fds, G_N_ELEMENTS(fds),
		     (int)MIN((feed->due_ns - MIN(feed->due_ns, time_ns)) / NS_PER_MS + 1,
			      INT32_MAX));
		if (fds[1].revents)
			take_signal(top);
		if (fds[2].revents)
			take_key(top, terminal_read_key());
		if (top->is_over || (!fds[0].revents && now_ns() < feed->due_ns))
			continue;

		int code = feed_update(feed, err);

		if (code < 0 && (!top->is_drawn || fds[0].revents))
			return code;
		top->trouble = code < 0 ? *err : (struct error){ "" };
		if (code > 0 && !top->is_drawn)
			print(top);
	}
	return 0;
}

static bool choose_scope(struct scope *scope, const char *pids, const char *cgroup)
{
	scope->kind = pids ? SCOPE_PIDS : cgroup ? SCOPE_CGROUP : SCOPE_ALL;
	scope->cgroup = g_strdup(cgroup);
	if (pids && cgroup)
		complain("--pid and --cgroup exclude each other: give one");
	return !pids || (!cgroup && parse_pids(pids, scope->pids));
}

static int run(struct top *top, const char *config)
{
	struct error err;

	descriptors_reserve_standard();
	signal(SIGCHLD, SIG_DFL);
	top->signals = listen_for_signals();

	int code = feed_open(&top->feed, config, &err);

	if (!code) {
		top->is_drawn = !top->tables_left && terminal_take();
		code = watch(top, &err);
	}
	terminal_give_back();
	feed_close(&top->feed);
	close_fd(&top->signals);
	if (code)
		complain("%s", err.text);
	return code ? EXIT_FAILURE : EXIT_SUCCESS;
}

int top_command(int argc, char **argv)
{
	const char *pids = NULL, *cgroup = NULL, *count = NULL, *config = NULL;
	const struct own_option options[] = { { "pid", &pids },
					      { "cgroup", &cgroup },
					      { "count", &count },
					      { "config", &config },
					      { 0 } };
	g_autoptr(GArray) pid_list = g_array_new(false, false, sizeof(pid_t));
	struct top top = { .feed.scope.pids = pid_list,
			   .view.width =
				   isatty(STDOUT_FILENO) ? terminal_size().columns : PIPE_WIDTH };
	char **rest;
	int status =
		options_parse(argc, argv, (const struct own_option *[]){ options, NULL }, &rest);

	if (status == OPTIONS_ASK_FOR_HELP)
		return fputs(help, stdout) < 0;
	if (status != OPTIONS_CONTINUE)
		return status;
	status = EXIT_USAGE;
	if (*rest)
		complain("top takes no '%s': choose processes with --pid or --cgroup", *rest);
	else if (count &&
		 !g_ascii_string_to_unsigned(count, 10, 1, UINT32_MAX, &top.tables_left, NULL))
		complain("--count cannot be '%s': give a number of tables, from 1", count);
	else if (choose_scope(&top.feed.scope, pids, cgroup))
		status = run(&top, config);
	g_free(top.feed.scope.cgroup);
	return status;
}
