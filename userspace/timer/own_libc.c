/*
 * own_libc.c - the C library's functions that the signal handler calls, for this library alone.
 *
 * The real ones may be cancellation points, or be wrapped by something that takes a lock (Darshan,
 * UCX) or that forbids reading a whole stack (ASan). The labels keep clear of their prototypes.
 */
#include <errno.h>
#include <stddef.h>
#include <sys/syscall.h>

#define ERRNO_MAX 4095

#define DEFINE(type, name, ...)                      \
	type own_##name(__VA_ARGS__) __asm__(#name); \
	type own_##name(__VA_ARGS__)

/* x86-64 */
DEFINE(long, syscall, long number, long a, long b, long c, long d, long e, long f)
{
	register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;

	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
			 : "rcx", "r11", "memory");
	if (number >= 0 || number < -ERRNO_MAX)
		return number;
	errno = (int)-number;
	return -1;
}

#define SYSTEM_CALL(name)                                                  \
	DEFINE(long, name, long a, long b, long c, long d, long e, long f) \
	{                                                                  \
		return own_syscall(SYS_##name, a, b, c, d, e, f);          \
	}

SYSTEM_CALL(clock_gettime)
SYSTEM_CALL(close)
SYSTEM_CALL(connect)
SYSTEM_CALL(fcntl)
SYSTEM_CALL(fstat)
SYSTEM_CALL(ftruncate)
SYSTEM_CALL(geteuid)
SYSTEM_CALL(getpid)
SYSTEM_CALL(getppid)
SYSTEM_CALL(getrlimit)
SYSTEM_CALL(getsockopt)
SYSTEM_CALL(madvise)
SYSTEM_CALL(memfd_create)
SYSTEM_CALL(mmap)
SYSTEM_CALL(munmap)
SYSTEM_CALL(openat)
SYSTEM_CALL(read)
SYSTEM_CALL(recvmsg)
SYSTEM_CALL(sched_yield)
SYSTEM_CALL(sendmsg)
SYSTEM_CALL(socket)

/* x86-64 */
DEFINE(void *, memcpy, void *to, const void *from, size_t size)
{
	void *next = to;

	__asm__ volatile("rep movsb" : "+D"(next), "+S"(from), "+c"(size) : : "memory");
	return to;
}

/* Volatile, or the compiler would turn each of these loops into a call of the function itself. */
DEFINE(void *, memmove, char *to, const volatile char *from, size_t size)
{
	if (to <= from)
		return own_memcpy(to, (const void *)from, size);
	while (size--)
		to[size] = from[size];
	return to;
}

DEFINE(void *, memset, volatile char *to, int byte, size_t size)
{
	while (size--)
		to[size] = (char)byte;
	return (void *)to;
}

DEFINE(void *, memchr, const char *bytes, int byte, size_t size)
{
	for (size_t i = 0; i < size; i++)
		if (bytes[i] == (char)byte)
			return (void *)(bytes + i);
	return NULL;
}

DEFINE(size_t, strlen, const volatile char *text)
{
	size_t length = 0;

	while (text[length])
		length++;
	return length;
}
