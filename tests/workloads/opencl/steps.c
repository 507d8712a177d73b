/*
 * steps - make the OpenCL calls that standard input asks for, on the first platform.
 *
 * A line is a step of the table below, a slot for a kernel, and a word. Each is answered by a line
 * with the process's id and the handle in that slot. The first line is written unasked.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <setjmp.h>
#include <string.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "session.h"

#define SLOTS 8
#define THREADS 4
#define WORD_BYTES 8192

/* In exceptions.cpp. */
void throw_exception(void);
void call_and_catch(void (*function)(void));

static struct session session;
static cl_command_queue queue;
static cl_kernel kernels[SLOTS], *kernel;
static char word[WORD_BYTES];

static void (*when_called_back)(void);
static jmp_buf way_out;
static ucontext_t main_context, coroutine;

static long number(void)
{
	return strtol(word, NULL, 10);
}

static void answer(void)
{
	printf("%d %p\n", getpid(), kernel ? (void *)*kernel : NULL);
	fflush(stdout);
}

static void CL_CALLBACK call_back(const char *text __attribute__((unused)),
				  const void *data __attribute__((unused)),
				  size_t size __attribute__((unused)),
				  void *context __attribute__((unused)))
{
	if (when_called_back)
		when_called_back();
}

static void new_queue(void)
{
	queue = open_queue(&session, 0, 0);
}

static void open_device(void)
{
	const char *source = "kernel void brief(global uint *out) { out[0] = 1; }\n"
			     "kernel void other(global uint *out) { out[1] = 2; }\n"
			     "kernel void third(global uint *out) { out[2] = 3; }\n";

	CHECK(clGetPlatformIDs(1, &session.platform, NULL));
	CHECK(clGetDeviceIDs(session.platform, CL_DEVICE_TYPE_ALL, 1, session.devices, NULL));
	session.context = clCreateContext(NULL, 1, session.devices, call_back, NULL, NULL);
	session.program = clCreateProgramWithSource(session.context, 1, &source, NULL, NULL);
	CHECK(clBuildProgram(session.program, 0, NULL, NULL, NULL, NULL));
	session.buffer = clCreateBuffer(session.context, 0, SESSION_BUFFER_BYTES, NULL, NULL);
	new_queue();
}

static void ask_device_name(void)
{
	CHECK(clGetDeviceInfo(session.devices[0], CL_DEVICE_NAME, sizeof(word), word, NULL));
	fprintf(stderr, "%s\n", word);
}

static void release_queue(void)
{
	CHECK(clReleaseCommandQueue(queue));
}

static void create(void)
{
	*kernel = open_kernel(&session, word);
}

static void create_through_pointer(void)
{
	typeof(&clCreateKernel) function = dlsym(RTLD_DEFAULT, "clCreateKernel");

	*kernel = function(session.program, word, NULL);
	CHECK(clSetKernelArg(*kernel, 0, sizeof(cl_mem), &session.buffer));
}

static void create_all(void)
{
	CHECK(clCreateKernelsInProgram(session.program, 3, kernel, NULL));
	for (int i = 0; i < 3; i++)
		CHECK(clSetKernelArg(kernel[i], 0, sizeof(cl_mem), &session.buffer));
}

static void clone_kernel(void)
{
	*kernel = clCloneKernel(kernels[number()], NULL);
}

static void ask_name(void)
{
	CHECK(clGetKernelInfo(*kernel, CL_KERNEL_FUNCTION_NAME, sizeof(word), word, NULL));
}

/* The word is left in the buffer, by a query that fails and by one about something else. */
static void ask_in_vain(void)
{
	if (!clGetKernelInfo(*kernel, CL_KERNEL_FUNCTION_NAME, 1, word, NULL))
		abort();
	CHECK(clGetKernelInfo(*kernel, CL_KERNEL_ATTRIBUTES, sizeof(word), word, NULL));
}

static void retain(void)
{
	for (long i = number(); i > 0; i--)
		CHECK(clRetainKernel(*kernel));
}

static void release(void)
{
	for (long i = number(); i > 0; i--)
		CHECK(clReleaseKernel(*kernel));
}

FRAME void launch_some(void)
{
	for (long i = number(); i > 0; i--)
		launch(queue, *kernel, NULL, NULL);
	CHECK(clFinish(queue));
}

FRAME void launch_task(void)
{
	CHECK(clEnqueueTask(queue, *kernel, 0, NULL, NULL));
	CHECK(clFinish(queue));
}

FRAME void launch_shapes(void)
{
	const size_t shapes[][2][3] = { { { 2048 }, { 256 } },
					{ { 64, 32 }, { 8, 4 } },
					{ { 16, 8, 4 }, { 4, 2, 1 } } };
	size_t sizes[2][3];

	for (cl_uint i = 0; i < 3; i++) {
		memcpy(sizes, shapes[i], sizeof(sizes));
		CHECK(clEnqueueNDRangeKernel(queue, *kernel, i + 1, NULL, sizes[0], sizes[1], 0,
					     NULL, NULL));
	}
	sizes[0][0] = 512;
	CHECK(clEnqueueNDRangeKernel(queue, *kernel, 1, NULL, sizes[0], NULL, 0, NULL, NULL));
	CHECK(clFinish(queue));
}

/* Only the stand-in driver survives these. */
static void launch_nonsense(void)
{
	const size_t sizes[] = { 8 };

	clEnqueueNDRangeKernel(queue, *kernel, 7, NULL, sizes, NULL, 0, NULL, NULL);
	clEnqueueNDRangeKernel(queue, *kernel, 1, NULL, NULL, NULL, 0, NULL, NULL);
	clEnqueueNDRangeKernel(queue, *kernel, 1, NULL, sizes, (const size_t *)8, 0, NULL, NULL);
}

FRAME void *launch_in_thread(void *unused)
{
	launch_some();
	return unused;
}

static void launch_in_threads(void)
{
	pthread_t threads[THREADS];

	for (int i = 0; i < THREADS; i++)
		pthread_create(&threads[i], NULL, launch_in_thread, NULL);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
}

static void time_launches(void)
{
	double start = thread_seconds();

	launch_some();
	fprintf(stderr, "%.0f ns\n", (thread_seconds() - start) * 1e9 / (double)number());
}

static void leave_by_jump(void)
{
	longjmp(way_out, 1);
}

static void leave_by_switch(void)
{
	swapcontext(&coroutine, &main_context);
}

static void wait_for_line(void)
{
	char line[16];

	answer();
	if (!fgets(line, sizeof(line), stdin))
		abort();
}

static void create_and_launch(void)
{
	*kernel = open_kernel(&session, "other");
	launch(queue, *kernel, NULL, NULL);
}

/* The stand-in driver calls back from within each creation and launch. */
static void interrupt(void (*call)(void))
{
	static char stack[1 << 16];

	if (!strcmp(word, "throw")) {
		when_called_back = throw_exception;
		call_and_catch(call);
	} else if (!strcmp(word, "jump")) {
		when_called_back = leave_by_jump;
		if (!setjmp(way_out))
			call();
	} else if (!strcmp(word, "switch")) {
		getcontext(&coroutine);
		coroutine.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) };
		coroutine.uc_link = &main_context;
		makecontext(&coroutine, call, 0);
		when_called_back = leave_by_switch;
		swapcontext(&main_context, &coroutine);
		when_called_back = NULL;
		CHECK(clReleaseKernel(open_kernel(&session, "third")));
		swapcontext(&main_context, &coroutine);
	} else {
		when_called_back = wait_for_line;
		call();
	}
	when_called_back = NULL;
}

static void interrupt_creation(void)
{
	interrupt(create_and_launch);
}

static void interrupt_launch(void)
{
	interrupt(launch_task);
}

/* The child takes the next steps, up to `exit`. */
static void fork_child(void)
{
	int status;

	if (fork() && (wait(&status) < 0 || status))
		abort();
}

static void leave(void)
{
	_exit(0);
}

static void fork_idlers(void)
{
	int ends[2];

	if (pipe(ends))
		abort();
	for (long i = number(); i > 0; i--)
		if (!fork()) {
			close(ends[1]);
			_exit((int)read(ends[0], word, 1));
		}
}

static void start_again(void)
{
	execl("/proc/self/exe", "steps", NULL);
	abort();
}

static void *take_steps(void *unused);

static void end_main_thread(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, take_steps, NULL);
	pthread_exit(NULL);
}

static const struct {
	const char *name;
	void (*take)(void);
} steps[] = {
	{ "open", open_device },
	{ "queue", new_queue },
	{ "release-queue", release_queue },
	{ "ask-device", ask_device_name },
	{ "create", create },
	{ "create-through-pointer", create_through_pointer },
	{ "create-all", create_all },
	{ "clone", clone_kernel },
	{ "ask", ask_name },
	{ "ask-in-vain", ask_in_vain },
	{ "retain", retain },
	{ "release", release },
	{ "launch", launch_some },
	{ "task", launch_task },
	{ "shapes", launch_shapes },
	{ "nonsense", launch_nonsense },
	{ "threads", launch_in_threads },
	{ "time", time_launches },
	{ "interrupt-creation", interrupt_creation },
	{ "interrupt-launch", interrupt_launch },
	{ "fork", fork_child },
	{ "exit", leave },
	{ "idlers", fork_idlers },
	{ "exec", start_again },
	{ "end-main-thread", end_main_thread },
};

FRAME void *take_steps(void *unused)
{
	static char line[2 * WORD_BYTES];

	for (answer(); fgets(line, sizeof(line), stdin); answer()) {
		const char *name = strtok(line, " \n"), *slot = strtok(NULL, " \n");
		size_t i = 0;

		snprintf(word, sizeof(word), "%s", strtok(NULL, "\n") ?: "");
		kernel = &kernels[slot ? strtol(slot, NULL, 10) : 0];
		while (strcmp(steps[i].name, name) != 0)
			if (++i == sizeof(steps) / sizeof(*steps))
				abort();
		steps[i].take();
	}
	return unused;
}

int main(void)
{
	/* What one program has read, a child or the next program could not. */
	setvbuf(stdin, NULL, _IONBF, 0);
	take_steps(NULL);
	return 0;
}
