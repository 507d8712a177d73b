/* forking - fork while a launch holds the loader's lock, then load a library in the child. */
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/wait.h>
#include <unistd.h>

#include "session.h"

#define HOLD_US 300000
#define CHILD_LIMIT_S 10

typedef int visitor(struct dl_phdr_info *, size_t, void *);

static __thread int is_launching;
static sem_t may_fork;

static int hold_lock(struct dl_phdr_info *info, size_t size, void *data)
{
	(void)info, (void)size, (void)data;
	sem_post(&may_fork);
	usleep(HOLD_US);
	return 1;
}

/* Stands in front of libc's, and turns its moment under the lock into a long one. */
int dl_iterate_phdr(visitor *callback, void *data)
{
	int (*real)(visitor *, void *) = dlsym(RTLD_NEXT, "dl_iterate_phdr");

	if (is_launching)
		real(hold_lock, NULL);
	return real(callback, data);
}

static void *launch_once(void *data)
{
	const struct session *session = data;
	cl_command_queue queue = open_queue(session, 0, 0);
	cl_kernel kernel = open_kernel(session, "brief");

	launch(queue, kernel, NULL, NULL);
	CHECK(clFinish(queue));
	is_launching = 1;
	launch(queue, kernel, NULL, NULL);
	is_launching = 0;
	CHECK(clFinish(queue));
	sem_post(&may_fork);
	return NULL;
}

int main(void)
{
	struct session session = open_session();
	pthread_t thread;
	int status;

	sem_init(&may_fork, 0, 0);
	pthread_create(&thread, NULL, launch_once, &session);
	sem_wait(&may_fork);

	pid_t child = fork();

	if (!child) {
		alarm(CHILD_LIMIT_S);
		_exit(!dlopen("libanl.so.1", RTLD_NOW));
	}
	pthread_join(thread, NULL);
	return waitpid(child, &status, 0) != child || status != 0;
}
