#include "agent/channel.h"

#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/index.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "fd_passing.h"

/* Out of the way of the numbers that the program expects, yet within a table's first 64. */
#define LOWEST_SOCKET_FD 60
#define POOL_REQUESTS_MAX 8

static struct {
	bool has_tried;
	struct agent_header *header;
	uint64_t head; /* the header's copy could be overwritten */
	int socket;    /* until the answer */
	struct stat socket_status;
	unsigned pool_requests;
} channel = { .socket = -1 };

/* These outlast a fork. */
static struct sockaddr_un collector_address;
static socklen_t collector_address_size;
static const uint64_t *pool;
static uint32_t channel_count;

static bool is_trusted(int socket)
{
	struct ucred peer;
	socklen_t size = sizeof(peer);

	return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
	       (peer.uid == 0 || peer.uid == geteuid());
}

static int connect_to_collector(void)
{
	cleanup(close_fd) int low = socket(AF_UNIX, AGENT_SOCKET_TYPE, 0);

	if (low < 0 ||
	    connect(low, (struct sockaddr *)&collector_address, collector_address_size) < 0 ||
	    !is_trusted(low))
		return -1;

	int high = fcntl(low, F_DUPFD_CLOEXEC, LOWEST_SOCKET_FD);

	return high >= 0 ? high : fcntl(low, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
}

/* Too few bits to tell anything of the random bytes, from which glibc makes its guards. */
static uint32_t name_program(void)
{
	uint64_t words[2];

	memcpy(words, (const void *)getauxval(AT_RANDOM), sizeof(words));
	return (uint32_t)hash_word(hash_word(0, words[0]), words[1]) | 1;
}

/* ring may be -1. */
static bool say_hello(int socket, int ring)
{
	struct agent_hello hello = { AGENT_PROTOCOL, now_ns(),	agent_library,
				     name_program(), getppid(), "" };

	prctl(PR_GET_NAME, hello.name);
	return fstat(socket, &channel.socket_status) == 0 &&
	       send_with_fds(socket, &hello, sizeof(hello), &ring, ring >= 0, MSG_DONTWAIT) > 0;
}

static int make_ring(void)
{
	struct rlimit file_size;

	/* Growing a file past the limit would raise SIGXFSZ. */
	if (getrlimit(RLIMIT_FSIZE, &file_size) < 0 || file_size.rlim_cur < AGENT_CHANNEL_SIZE)
		return -1;

	cleanup(close_fd) int fd = memfd_create("rankflame-agent", MFD_CLOEXEC | MFD_ALLOW_SEALING);

	if (fd < 0 || ftruncate(fd, AGENT_CHANNEL_SIZE) < 0 ||
	    fcntl(fd, F_ADD_SEALS, AGENT_CHANNEL_SEALS) < 0)
		return -1;
	return take_fd(&fd);
}

static void *map_shared(int fd, size_t size, int protection)
{
	void *memory = mmap(NULL, size, protection, MAP_SHARED, fd, 0);

	if (memory == MAP_FAILED)
		return NULL;
	madvise(memory, size, MADV_DONTDUMP);
	return memory;
}

static void connect_channel(void)
{
	const char *name = collector_address_size ? NULL : secure_getenv(AGENT_COLLECTOR_VARIABLE);

	if (name)
		collector_address_size = agent_socket_address(name, &collector_address);
	if (!collector_address_size)
		return;

	cleanup(close_fd) int socket = connect_to_collector();
	cleanup(close_fd) int ring = socket < 0 ? -1 : make_ring();

	if (ring < 0 || !say_hello(socket, ring))
		return;
	channel.header = map_shared(ring, AGENT_CHANNEL_SIZE, PROT_READ | PROT_WRITE);
	if (!channel.header)
		return;
	channel.socket = take_fd(&socket);
	channel_count++;
}

/* The program may have closed the socket, and even have given its number to something else. */
static int take_socket(void)
{
	int socket = take_fd(&channel.socket);
	struct stat status;

	if (socket < 0 || fstat(socket, &status) < 0 ||
	    status.st_dev != channel.socket_status.st_dev ||
	    status.st_ino != channel.socket_status.st_ino)
		return -1;
	return socket;
}

static void drop_socket(void)
{
	cleanup(close_fd) int socket = take_socket();
}

static void ask_for_pool_again(void)
{
	if (++channel.pool_requests > POOL_REQUESTS_MAX)
		return;
	channel.header->is_answered = false;

	cleanup(close_fd) int socket = connect_to_collector();

	if (socket >= 0 && say_hello(socket, -1))
		channel.socket = take_fd(&socket);
}

/* A file that could shrink would turn a read into SIGBUS. */
static bool is_whole_pool(int fd)
{
	int seals = fcntl(fd, F_GET_SEALS);
	struct stat status;

	return seals >= 0 && (seals & F_SEAL_SHRINK) && fstat(fd, &status) == 0 &&
	       (size_t)status.st_size >= UNWIND_POOL_BYTES;
}

static void receive_pool(void)
{
	cleanup(close_fd) int socket = take_socket();
	struct agent_hello answer;
	int fds[PASSED_FDS_MAX];

	if (pool)
		return;
	if (socket < 0 ||
	    receive_with_fds(socket, &answer, sizeof(answer), fds, MSG_DONTWAIT) <= 0) {
		ask_for_pool_again();
		return;
	}
	if (fds[0] >= 0 && is_whole_pool(fds[0]))
		pool = map_shared(fds[0], UNWIND_POOL_BYTES, PROT_READ);
	for (int i = 0; i < PASSED_FDS_MAX; i++)
		close_fd(&fds[i]);
}

uint32_t channel_number(void)
{
	return channel.header && !channel.header->is_closed ? channel_count : 0;
}

uint32_t channel_open(void)
{
	if (!channel.has_tried) {
		channel.has_tried = true;
		connect_channel();
	}
	if (channel.socket >= 0 && channel.header->is_closed)
		drop_socket();
	if (channel.socket >= 0 && channel.header->is_answered)
		receive_pool();
	return channel_number();
}

void channel_abandon(void)
{
	drop_socket();
	if (channel.header)
		munmap(channel.header, AGENT_CHANNEL_SIZE);
	channel = (__typeof__(channel)){ .socket = -1 };
}

struct unwind_view channel_view(void)
{
	return (struct unwind_view){ pool, { .word = pool ? channel.header->space : 0 } };
}

size_t channel_room(void)
{
	uint64_t used = channel.head - channel.header->tail;

	return used < AGENT_RING_SIZE ? AGENT_RING_SIZE - used : 0;
}

uint64_t channel_position(void)
{
	return channel.head;
}

bool channel_has_read(uint64_t position)
{
	return channel.header->tail >= position;
}

static void copy_in(uint64_t position, const char *bytes, size_t size)
{
	char *ring = (char *)channel.header + AGENT_HEADER_SIZE;
	size_t offset = position % AGENT_RING_SIZE;
	size_t first = size < AGENT_RING_SIZE - offset ? size : AGENT_RING_SIZE - offset;

	memcpy(ring + offset, bytes, first);
	memcpy(ring, bytes + first, size - first);
}

bool channel_append(const struct iovec *parts, size_t part_count)
{
	struct agent_record *record = parts[0].iov_base;
	uint64_t position = channel.head;
	size_t size = 0;

	for (size_t i = 0; i < part_count; i++)
		size += parts[i].iov_len;
	record->size = (size + 7) & ~7UL;
	if (record->size > channel_room())
		return false;
	for (size_t i = 0; i < part_count; i++) {
		copy_in(position, parts[i].iov_base, parts[i].iov_len);
		position += parts[i].iov_len;
	}
	channel.head += record->size;
	atomic_store_explicit(&channel.header->head, channel.head, memory_order_release);
	return true;
}

void channel_count_dropped(void)
{
	channel.header->dropped++;
}

void channel_count_untracked(void)
{
	channel.header->untracked++;
}

void channel_set_unreported(uint64_t launches)
{
	atomic_store_explicit(&channel.header->unreported, launches, memory_order_relaxed);
}
