/* ranges MODE - kernels and CPU time within NVTX ranges. Each function is named after its place. */
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <string.h>
#include <sys/wait.h>

#include "../../../userspace/agent/nvtx.h"
#include "../spin.h"

#define SAME(ours, theirs) static_assert((long)(ours) == (long)(theirs), #ours)
SAME(NVTX_TABLE_OF_CALLBACKS, NVTX_ETID_CALLBACKS);
SAME(NVTX_NOT_TRACKED, NVTX_NO_PUSH_POP_TRACKING);
SAME(NVTX_CORE, NVTX_CB_MODULE_CORE);
SAME(NVTX_DOMAINS, NVTX_CB_MODULE_CORE2);
SAME(sizeof(nvtx_attributes), sizeof(nvtxEventAttributes_t));
SAME(offsetof(nvtx_attributes, message_type), offsetof(nvtxEventAttributes_t, messageType));
SAME(offsetof(nvtx_attributes, message), offsetof(nvtxEventAttributes_t, message));
SAME(sizeof(nvtx_callbacks), sizeof(NvtxExportTableCallbacks));

#define SPIN_SECONDS 0.03
#define WORK(name)                                           \
	extern "C" __attribute__((noinline)) void name(void) \
	{                                                    \
		kernel<<<1, 1>>>(1000);                      \
		spin(SPIN_SECONDS);                          \
	}

extern "C" __global__ void kernel(long)
{
}

WORK(in_none)
WORK(in_outer)
WORK(in_inner)
WORK(in_all_kinds)
WORK(in_what_is_left)
WORK(in_thread)
WORK(in_started)
WORK(in_what_was_not_ended)

/* CUDA is of no use after a fork. */
extern "C" __attribute__((noinline)) void in_child(void)
{
	spin(SPIN_SECONDS);
}

static void *run_thread(void *)
{
	in_none();
	nvtxRangePushA("thread");
	in_thread();
	return nullptr;
}

static nvtxEventAttributes_t message(nvtxMessageType_t type, const void *text)
{
	nvtxEventAttributes_t attributes = {};

	attributes.version = NVTX_VERSION;
	attributes.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE;
	attributes.messageType = type;
	attributes.message.ascii = (const char *)text;
	return attributes;
}

/* A domain has a stack of its own, so its ranges may end before those that began later. */
static void use_domains(void)
{
	nvtxDomainHandle_t solver = nvtxDomainCreateA("solver"), io = nvtxDomainCreateW(L"io");
	nvtxEventAttributes_t registered = message(NVTX_MESSAGE_TYPE_REGISTERED,
						   nvtxDomainRegisterStringA(solver, "registered"));
	nvtxEventAttributes_t wide = message(NVTX_MESSAGE_TYPE_UNICODE, L"wide");
	nvtxEventAttributes_t plain = message(NVTX_MESSAGE_TYPE_ASCII, "a;b\n");

	nvtxDomainRangePushEx(solver, &registered);
	nvtxRangePushW(L"\u00e9\u20ac\U0001d54f");
	nvtxDomainRangePushEx(io, &wide);
	nvtxRangePushEx(&plain);
	in_all_kinds();
	nvtxDomainRangePop(solver);
	nvtxDomainRangePop(solver);
	nvtxRangePop();
	in_what_is_left();
	nvtxRangePop();
	nvtxDomainRangePop(io);
}

static void *end_range(void *id)
{
	nvtxRangeEnd(*(nvtxRangeId_t *)id);
	return nullptr;
}

/* Started ranges end in any order and on any thread, and a pop passes them by. */
static void start_and_end(void)
{
	nvtxDomainHandle_t solver = nvtxDomainCreateA("solver");
	nvtxEventAttributes_t third = message(NVTX_MESSAGE_TYPE_ASCII, "third");
	nvtxEventAttributes_t fourth = message(NVTX_MESSAGE_TYPE_ASCII, "fourth");
	pthread_t thread;

	nvtxRangePushA("outer");

	nvtxRangeId_t ids[] = { nvtxRangeStartA("first"), nvtxRangeStartW(L"second"),
				nvtxRangeStartEx(&third), nvtxDomainRangeStartEx(solver, &fourth) };

	in_started();
	nvtxRangePop();
	nvtxRangeEnd(ids[0]);
	nvtxDomainRangeEnd(solver, ids[3]);
	pthread_create(&thread, nullptr, end_range, &ids[2]);
	pthread_join(thread, nullptr);
	in_what_was_not_ended();
	nvtxRangeEnd(ids[1]);
	nvtxRangeEnd(ids[1]);
}

static void use_child(void)
{
	nvtxRangePushA("outer");
	fflush(stdout);
	if (!fork()) {
		nvtxRangePushA("child");
		in_child();
		_exit(0);
	}
	wait(nullptr);
	nvtxRangePop();
}

static void nest(void)
{
	pthread_t thread;

	printf("%d\n", nvtxRangePop());
	printf("%d\n", nvtxRangePushA("outer"));
	in_outer();
	nvtxRangePushA("inner");
	in_inner();
	pthread_create(&thread, nullptr, run_thread, nullptr);
	pthread_join(thread, nullptr);
	nvtxRangePop();
	in_outer();
	for (int depth = 0; depth < 100; depth++)
		nvtxRangePushA("deep");
	for (int depth = 0; depth < 100; depth++)
		nvtxRangePop();
	in_outer();
	nvtxRangePop();
	use_domains();
	start_and_end();
	use_child();
	in_none();
}

static void number_steps(int count)
{
	char name[32];

	for (int step = 0; step < count; step++) {
		snprintf(name, sizeof(name), "step %d.", step);
		nvtxRangePushA(name);
		kernel<<<1, 1>>>(1000);
		nvtxRangePop();
	}
}

/* Says so, and goes on after a line of input. */
static void pause_for_test(void)
{
	puts("paused");
	fflush(stdout);
	getchar();
}

static void flood(int count)
{
	nvtxRangePushA("outer");
	in_outer();
	pause_for_test();
	for (int i = 0; i < count; i++) {
		nvtxRangePushA("inner");
		nvtxRangePop();
	}
	nvtxRangePop();
	in_none();
	nvtxRangePushA("thread");
	in_thread();
	pause_for_test();
}

/* Prints the nanoseconds of CPU time that a push and its pop take. */
static void time_ranges(int count)
{
	double began = thread_seconds();

	for (int i = 0; i < count; i++) {
		nvtxRangePushA("timed");
		nvtxRangePop();
	}
	printf("%f\n", (thread_seconds() - began) * 1e9 / count);
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "";

	if (!strcmp(mode, "nest"))
		nest();
	else if (!strcmp(mode, "number"))
		number_steps((int)number_argument(argc, argv, 2));
	else if (!strcmp(mode, "flood"))
		flood((int)number_argument(argc, argv, 2));
	else if (!strcmp(mode, "time"))
		time_ranges((int)number_argument(argc, argv, 2));
	cudaDeviceSynchronize();
	/* It makes CUPTI give up its last records, which an exec would take with it. */
	cudaDeviceReset();
	fflush(stdout);
	nvtxRangePushA("before exec");
	if (argc > 2 && !strcmp(mode, "nest"))
		execv(argv[2], argv + 2);
	return 0;
}
