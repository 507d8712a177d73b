/*
 * Records stay in an agent's ring until the timeline reaches them. A drain only looks ahead, and
 * schedules a read up to each stack, which must meet the mappings of its own time, and up to each
 * change of memory.
 */
#include "collect/agent_source.h"

#include <sys/epoll.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "collect/agent_ring.h"
#include "collect/agent_stream.h"
#include "collect/binaries.h"
#include "collect/process_watch.h"
#include "fd_passing.h"

/* A ring holds 40,000 launches, which no runtime makes this fast. */
#define POLL_INTERVAL_NS (20 * NS_PER_MS)
/* Anybody on the node may connect, and must not be able to keep a drain from ending. */
#define ACCEPTS_PER_DRAIN 256

struct agent_source {
	struct source source;
	struct recording *recording;
	int listener;
	GPtrArray *agents;
};

/* One connection, and the ring that came over it. */
struct agent {
	struct agent_source *source;
	struct ucred peer;
	struct agent_hello hello;
	uint32_t process; /* 0 until pid is known to be the job's */
	int socket;	  /* until the answer */
	bool has_greeted;
	struct agent_ring ring;
	struct agent_stream *stream;
	uint64_t scheduled, consumed; /* positions in the ring */
	uint64_t scheduled_ns;
	uint64_t dropped, untracked; /* as far as counted */
	unsigned pending_steps;
	bool is_replaced; /* by the ring of a later program in the same process */
	bool is_finished; /* nothing more is to be scheduled */
	bool is_damaged;
};

/* An event on the timeline. */
struct step {
	void (*run)(struct agent *agent, uint64_t position);
	struct agent *agent;
	uint64_t position;
};

static void run_step(void *context G_GNUC_UNUSED, const void *data, size_t size G_GNUC_UNUSED)
{
	const struct step *step = data;

	step->run(step->agent, step->position);
	step->agent->pending_steps--;
}

static void schedule(struct timeline *timeline, uint64_t time_ns, struct step step)
{
	step.agent->pending_steps++;
	timeline_add(timeline, time_ns, run_step, NULL, &step, sizeof(step));
}

static struct process *find_process(const struct agent *agent)
{
	struct process *process =
		process_find(agent->source->recording->processes, agent->peer.pid);

	return process && (!agent->process || process->id == agent->process) ? process : NULL;
}

static void count_growth(struct agent *agent, enum loss loss, uint64_t *counted, uint64_t total)
{
	if (total <= *counted || total > AGENT_WEIGHT_MAX)
		return;
	recording_count_loss(agent->source->recording, agent->process, loss, total - *counted);
	*counted = total;
}

static void count_dropped(struct agent *agent)
{
	if (!agent->stream || !agent->ring.header || agent->is_damaged)
		return;
	count_growth(agent,
		     agent->hello.library == AGENT_OF_TIMER  ? LOSS_SAMPLE_RING_FULL
		     : agent->hello.library == AGENT_OF_HEAP ? LOSS_MEMORY_EVENTS
							     : LOSS_GPU_CHANNEL_FULL,
		     &agent->dropped, agent->ring.header->dropped);
	count_growth(agent, LOSS_MEMORY_UNTRACKED, &agent->untracked,
		     agent->ring.header->untracked);
}

static void hang_up(struct agent *agent)
{
	count_dropped(agent);
	if (agent->stream && agent->ring.header && !agent->is_damaged)
		count_growth(agent, LOSS_GPU_UNREPORTED, &(uint64_t){ 0 },
			     agent->ring.header->unreported);
	close_fd(&agent->socket);
	agent_ring_close(&agent->ring);
	agent->is_finished = true;
}

static void free_agent(void *data)
{
	struct agent *agent = data;

	hang_up(agent);
	agent_stream_free(agent->stream);
	g_free(agent);
}

static void give_up_as_damaged(struct agent *agent, uint64_t position G_GNUC_UNUSED)
{
	if (agent->stream && !agent->is_damaged)
		recording_count_loss(agent->source->recording, agent->process,
				     LOSS_GPU_CHANNEL_DAMAGED, 1);
	agent->is_damaged = true;
	hang_up(agent);
}

/* Gives the process, or hangs up on one that is not the job's. */
static struct process *admit(struct agent *agent)
{
	struct process *process = find_process(agent);

	if (process)
		agent->process = process->id;
	else
		hang_up(agent);
	return process;
}

/* Keeps a stranger that says nothing from holding a descriptor. */
static void vet(struct agent *agent, uint64_t position G_GNUC_UNUSED)
{
	const struct recording *recording = agent->source->recording;
	bool may_be_new = recording->has_timer && agent->peer.uid == recording->binaries->user->uid;

	if (!agent->has_greeted && !may_be_new)
		admit(agent);
}

static void send_pool(struct agent *agent)
{
	struct agent_hello answer = { .protocol = AGENT_PROTOCOL };
	int pool = unwind_pool_share(agent->source->recording->pool);

	/* An agent that gets no pool sends a slice for every stack. */
	send_with_fds(agent->socket, &answer, sizeof(answer), &pool, pool >= 0, MSG_DONTWAIT);
	close_fd(&agent->socket);
}

static void answer(struct agent *agent, uint64_t position G_GNUC_UNUSED)
{
	if (agent->source->recording->has_timer)
		process_watch_greet(agent->source->recording->watch, &agent->peer, &agent->hello);

	struct process *process = admit(agent);
	GPtrArray *agents = agent->source->agents;

	if (!process)
		return;
	send_pool(agent);
	if (agent->ring.header) {
		agent->stream = agent_stream_new(agent->source->recording, process);
		process->has_agent |= agent->hello.library == AGENT_OF_GPU;
	} else {
		hang_up(agent);
	}
	for (guint i = 0; i < agents->len; i++) {
		struct agent *other = agents->pdata[i];

		if (other->process != process->id || !other->stream || !other->ring.header ||
		    other->hello.library != agent->hello.library)
			continue;
		other->is_replaced |= agent->stream && other != agent;
		other->ring.header->space = process->published.word;
		other->ring.header->is_answered = true;
	}
}

static void refuse(struct agent *agent, uint64_t position G_GNUC_UNUSED)
{
	if (admit(agent))
		recording_note(agent->source->recording,
			       "The GPU work of a process was not recorded, because its agent "
			       "could not be understood: take the agent and rankflame from one "
			       "installation.");
	hang_up(agent);
}

struct reading {
	struct agent *agent;
	struct process *process;
	uint64_t now_ns;
};

static bool add_record(void *context, const struct agent_record *record, uint64_t end G_GNUC_UNUSED)
{
	struct reading *reading = context;

	/* Leaves room for a device's clock that drifts, or a time namespace. */
	if (record->time_ns > reading->now_ns + AGENT_WEIGHT_MAX)
		return false;
	return agent_stream_add(reading->agent->stream, reading->process, record);
}

static void consume(struct agent *agent, uint64_t position)
{
	struct reading reading = { agent, find_process(agent), now_ns() };

	if (!agent->ring.header)
		return;
	if (agent_ring_read(&agent->ring, &agent->consumed, position, add_record, &reading))
		agent->ring.header->tail = agent->consumed;
	else
		give_up_as_damaged(agent, position);
}

struct look_ahead {
	struct agent *agent;
	struct timeline *timeline;
	uint64_t now_ns;
};

static bool schedule_record(void *context, const struct agent_record *record, uint64_t end)
{
	struct look_ahead *ahead = context;
	struct agent *agent = ahead->agent;

	agent->scheduled_ns = MAX(agent->scheduled_ns, MIN(record->time_ns, ahead->now_ns));
	if (record->kind == AGENT_STACK || record->kind == AGENT_WARM_UP ||
	    record->kind >= AGENT_ALLOCATION)
		schedule(ahead->timeline, agent->scheduled_ns,
			 (struct step){ consume, agent, end });
	return true;
}

static void schedule_new_records(struct agent *agent, struct timeline *timeline)
{
	uint64_t head = agent->ring.header->head;

	if (head == agent->scheduled)
		return;

	struct look_ahead ahead = { agent, timeline, now_ns() };
	bool is_intact =
		head - agent->consumed <= AGENT_RING_SIZE &&
		agent_ring_read(&agent->ring, &agent->scheduled, head, schedule_record, &ahead);

	schedule(timeline, agent->scheduled_ns, (struct step){ consume, agent, agent->scheduled });
	if (is_intact)
		return;
	schedule(timeline, agent->scheduled_ns, (struct step){ give_up_as_damaged, agent, 0 });
	agent->is_finished = true;
}

static void receive_hello(struct agent *agent, struct timeline *timeline)
{
	struct agent_hello hello = { 0 };
	int fds[PASSED_FDS_MAX];
	ssize_t size = receive_with_fds(agent->socket, &hello, sizeof(hello), fds, MSG_DONTWAIT);

	if (size < 0 && errno == EAGAIN)
		return;

	bool is_understood = size == sizeof(hello) && hello.protocol == AGENT_PROTOCOL &&
			     (fds[0] < 0 || agent_ring_open(&agent->ring, fds[0]));

	for (int i = agent->ring.header ? 1 : 0; i < PASSED_FDS_MAX; i++)
		close_fd(&fds[i]);
	agent->has_greeted = true;
	agent->hello = hello;
	if (size <= 0) {
		hang_up(agent);
		return;
	}
	/* At the time of the hello the process was alive, however late it is now. */
	agent->scheduled_ns = MIN(hello.time_ns, now_ns());
	schedule(timeline, agent->scheduled_ns,
		 (struct step){ is_understood ? answer : refuse, agent, 0 });
}

static int watch(const struct agent_source *source, int fd)
{
	/* Edge-triggered, or a connection for which there is no descriptor would spin the loop. */
	struct epoll_event event = { .events = EPOLLIN | EPOLLET };

	return epoll_ctl(source->source.wake_fd, EPOLL_CTL_ADD, fd, &event);
}

static bool accept_agent(struct agent_source *source, struct timeline *timeline)
{
	cleanup(close_fd) int socket =
		accept4(source->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	struct ucred peer;
	socklen_t size = sizeof(peer);

	if (socket < 0 || getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
		return false;

	struct agent *agent = g_new(struct agent, 1);

	*agent = (struct agent){ .source = source, .peer = peer, .socket = take_fd(&socket) };
	g_ptr_array_add(source->agents, agent);
	watch(source, agent->socket);
	schedule(timeline, now_ns(), (struct step){ vet, agent, 0 });
	return true;
}

static void drain_agent(struct agent *agent, struct timeline *timeline)
{
	/* Decided first, so that the last look at the ring comes after the last write. */
	bool is_over = agent->is_replaced || (agent->process && !find_process(agent));

	if (!agent->has_greeted)
		receive_hello(agent, timeline);
	if (agent->ring.header)
		schedule_new_records(agent, timeline);
	agent->is_finished |= is_over;
}

/* A launcher loads OpenCL only for hwloc to list the devices. */
static bool needs_haste(const struct agent *agent)
{
	if (!agent->stream)
		return true;
	if (agent->hello.library != AGENT_OF_GPU)
		return agent->hello.library != AGENT_OF_TIMER;

	const struct process *process = find_process(agent);

	return !process || !process->role || !process->role->is_launcher;
}

static void drain(struct source *base, struct timeline *timeline)
{
	struct agent_source *source = (struct agent_source *)base;
	struct epoll_event ready[ACCEPTS_PER_DRAIN];

	epoll_wait(base->wake_fd, ready, G_N_ELEMENTS(ready), 0);
	for (int i = 0; i < ACCEPTS_PER_DRAIN && accept_agent(source, timeline); i++)
		continue;
	base->patience_ns = 0;
	for (guint i = 0; i < source->agents->len; i++) {
		struct agent *agent = source->agents->pdata[i];

		if (!agent->is_finished)
			drain_agent(agent, timeline);
		if (needs_haste(agent))
			base->patience_ns = POLL_INTERVAL_NS;
	}
}

static bool is_needed(const struct agent *agent)
{
	return !agent->is_finished || agent->pending_steps ||
	       (agent->stream && agent_stream_is_waiting(agent->stream));
}

static void publish(struct source *base)
{
	GPtrArray *agents = ((struct agent_source *)base)->agents;

	for (guint i = agents->len; i-- > 0;) {
		struct agent *agent = agents->pdata[i];
		struct process *process = agent->stream ? find_process(agent) : NULL;

		if (process && agent->ring.header)
			agent->ring.header->space = process->published.word;
		if (!is_needed(agent))
			g_ptr_array_remove_index_fast(agents, i);
	}
}

static void account(struct source *base)
{
	GPtrArray *agents = ((struct agent_source *)base)->agents;

	for (guint i = 0; i < agents->len; i++)
		count_dropped(agents->pdata[i]);
}

static void close_source(struct source *base)
{
	struct agent_source *source = (struct agent_source *)base;

	g_ptr_array_unref(source->agents);
	close_fd(&source->listener);
	close_fd(&base->wake_fd);
	g_free(source);
}

/*
 * Agents trust root and their own user, as of the call to listen(). Inside a rootless container
 * only the second can be recognised. The raw system call changes this thread alone.
 */
static int listen_as_job_user(int listener, uid_t uid)
{
	bool is_borrowed = geteuid() == 0 && uid && syscall(SYS_setresuid, -1, uid, -1) == 0;
	int result = listen(listener, SOMAXCONN);

	if (is_borrowed && syscall(SYS_setresuid, -1, 0, -1) < 0)
		return -1;
	return result;
}

static int start_listening(struct agent_source *source, const char *name)
{
	struct sockaddr_un address;
	socklen_t size = agent_socket_address(name, &address);

	if (!size)
		return -EINVAL;
	if ((source->source.wake_fd = epoll_create1(EPOLL_CLOEXEC)) < 0 ||
	    (source->listener = socket(AF_UNIX, AGENT_SOCKET_TYPE, 0)) < 0 ||
	    bind(source->listener, (struct sockaddr *)&address, size) < 0 ||
	    listen_as_job_user(source->listener, source->recording->binaries->user->uid) < 0 ||
	    watch(source, source->listener) < 0)
		return -errno;
	return 0;
}

int agent_source_open(struct recording *recording, const char *address, struct source **source,
		      struct error *err)
{
	struct agent_source *opened = g_new(struct agent_source, 1);

	*opened = (struct agent_source){
		.source = { .wake_fd = -1,
			    .drain = drain,
			    .publish = publish,
			    .account = account,
			    .close = close_source },
		.recording = recording,
		.listener = -1,
		.agents = g_ptr_array_new_with_free_func(free_agent),
	};

	int result = start_listening(opened, address);

	if (result < 0) {
		close_source(&opened->source);
		return fail(err, result,
			    "cannot listen for GPU agents at @%s: %s; --no-agent records without "
			    "them",
			    address, g_strerror(-result));
	}
	*source = &opened->source;
	return 0;
}
