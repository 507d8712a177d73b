/* lifecycle STEP... - do what could trip up a library inside the process. See the table of steps.
 */
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "agent_channel.h"
#include "session.h"

#define LAUNCHES 100
#define THREADS 4
#define DESCRIPTORS 128

static struct session session;
static cl_command_queue queue;
static cl_kernel kernel;
static cl_event last_event;
static char **next_step;

FRAME void launch_some(void)
{
	for (int i = 0; i < LAUNCHES; i++)
		launch(queue, kernel, NULL, &last_event);
}

static void finish(void)
{
	CHECK(clFinish(queue));
}

static void wait_for_last(void)
{
	CHECK(clWaitForEvents(1, &last_event));
}

static void read_back(void)
{
	cl_uint word;

	CHECK(clEnqueueReadBuffer(queue, session.buffer, CL_TRUE, 0, 4, &word, 0, NULL, NULL));
}

static void poll_last(void)
{
	CHECK(clFlush(queue));
	for (cl_int status = CL_QUEUED; status > CL_COMPLETE; usleep(1000))
		CHECK(clGetEventInfo(last_event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof(status),
				     &status, NULL));
}

FRAME void flood(void)
{
	for (long left = strtol(*next_step++, NULL, 10); left > 0; left--) {
		launch(queue, kernel, NULL, NULL);
		if (left % 100 == 1)
			finish();
	}
}

/* It is still waiting when the program ends. */
FRAME void launch_stuck(void)
{
	cl_event gate = clCreateUserEvent(session.context, NULL);

	launch(open_queue(&session, 0, 0), open_kernel(&session, "gated"), &gate, NULL);
}

FRAME void *launch_in_thread(void *unused __attribute__((unused)))
{
	cl_kernel own = open_kernel(&session, "brief");
	cl_command_queue own_queue = open_queue(&session, 0, 0);

	pthread_setname_np(pthread_self(), "launcher");
	for (int i = 0; i < LAUNCHES; i++)
		launch(own_queue, own, NULL, NULL);
	CHECK(clFinish(own_queue));
	return NULL;
}

static void run_threads(void)
{
	pthread_t threads[THREADS];

	for (int i = 0; i < THREADS; i++)
		pthread_create(&threads[i], NULL, launch_in_thread, NULL);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
}

/* The page above its stack faults, so a walk that overshoots ends the program. */
static void run_coroutine(void)
{
	const size_t size = 1 << 20, page = 4096;
	char *stack = mmap(NULL, size + page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	static ucontext_t here, there;

	if (stack == MAP_FAILED || mprotect(stack, size, PROT_READ | PROT_WRITE) < 0)
		abort();
	getcontext(&there);
	there.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = size };
	there.uc_link = &here;
	makecontext(&there, launch_some, 0);
	swapcontext(&here, &there);
}

FRAME void descend(long depth)
{
	if (depth > 1)
		descend(depth - 1);
	else
		launch(queue, kernel, NULL, NULL);
	__asm__ volatile("");
}

static void launch_deep(void)
{
	descend(strtol(*next_step++, NULL, 10));
}

FRAME void launch_in_child(void)
{
	pid_t child = fork();
	int status;

	if (!child) {
		kernel = open_kernel(&session, "other");
		launch_some();
		finish();
		exit(0);
	}
	if (waitpid(child, &status, 0) != child || status)
		abort();
}

static void exec_rest(void)
{
	next_step[-1] = program_invocation_name;
	execv("/proc/self/exe", next_step - 1);
	abort();
}

/* Every number becomes a socket of the program's, with a byte waiting that must stay there. */
static void take_descriptors(void)
{
	int ends[2];

	for (int fd = 3; fd < DESCRIPTORS; fd++)
		close(fd);
	if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0 || write(ends[1], "x", 1) != 1)
		abort();
	for (int fd = ends[1] + 1; fd < DESCRIPTORS; fd++)
		dup2(ends[0], fd);
}

static void check_descriptors(void)
{
	char bytes[2];

	for (int fd = 5; fd < DESCRIPTORS; fd++)
		if (recv(fd, bytes, 2, MSG_PEEK | MSG_DONTWAIT) != 1)
			abort();
	if (recv(4, bytes, 2, MSG_DONTWAIT) >= 0)
		abort();
}

static struct agent_header *find_channel(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	char line[4096];
	void *start = NULL;

	while (maps && !start && fgets(line, sizeof(line), maps))
		if (strstr(line, "memfd:rankflame-agent"))
			start = (void *)strtoul(line, NULL, 16);
	if (!start)
		abort();
	fclose(maps);
	return start;
}

/* As a stray pointer might, once the collector has read all that came before. */
static void scribble(void)
{
	struct agent_header *header = find_channel();

	while (header->tail != header->head)
		usleep(1000);
	memset(header, 0xa5, AGENT_CHANNEL_SIZE);
}

static void pause_for_line(void)
{
	puts("paused");
	fflush(stdout);
	while (getchar() > '\n')
		continue;
}

static void die(void)
{
	raise(SIGKILL);
}

static void start_session(void)
{
	session = open_session();
	queue = open_queue(&session, 0, 0);
	kernel = open_kernel(&session, "brief");
}

static void find_platform(void)
{
	find_pocl();
}

static const struct {
	const char *name;
	void (*run)(void);
} steps[] = {
	{ "platform", find_platform },
	{ "start", start_session },
	{ "launch", launch_some },
	{ "flood", flood },	 /* COUNT */
	{ "deep", launch_deep }, /* DEPTH */
	{ "stuck", launch_stuck },
	{ "threads", run_threads },
	{ "coroutine", run_coroutine },
	{ "finish", finish },
	{ "wait", wait_for_last },
	{ "read", read_back },
	{ "poll", poll_last },
	{ "fork", launch_in_child },
	{ "exec", exec_rest },
	{ "take-descriptors", take_descriptors },
	{ "check-descriptors", check_descriptors },
	{ "scribble", scribble },
	{ "pause", pause_for_line },
	{ "die", die },
};

int main(int argc __attribute__((unused)), char **argv)
{
	for (next_step = argv + 1; *next_step;) {
		const char *name = *next_step++;
		size_t i = 0;

		while (strcmp(steps[i].name, name) != 0)
			if (++i == sizeof(steps) / sizeof(steps[0]))
				abort();
		steps[i].run();
	}
	puts("done");
	return 0;
}
