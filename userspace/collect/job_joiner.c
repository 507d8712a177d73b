#include "collect/job_joiner.h"

#include <glib.h>
#include <string.h>

#define RING_SLOTS 4096
#define XE_MARKS_MAX 4096

/* It is kept only while it has jobs: a later one cannot have waited for them. */
struct job_ring {
	uint64_t key;
	uint64_t last_end_ns;
	unsigned int jobs, unarmed_jobs;
};

struct job {
	uint64_t fence;
	uint64_t hardware_fence; /* of a user's job on xe, or 0 */
	void *submission;	 /* NULL for a stranger's job, and the driver's own */
	struct job_ring *ring;	 /* NULL until it is run */
	uint64_t submit_ns, run_ns;
	uint32_t lost_events; /* the total when it was first seen */
	bool is_marked_users, is_of_amdgpu, is_unarmed, is_long_running, follows_unseen_job;
	GList link;
};

struct job_joiner {
	job_handler *handler;
	bool was_busy;
	uint64_t armed_ns;
	uint32_t lost_events;
	GHashTable *by_fence, *by_hardware_fence, *rings;
	GHashTable *xe_marks; /* by thread, the event that speaks of its next submission */
	GQueue by_age;
	bool has_seen_ring[RING_SLOTS];
};

/* GLib's own hash would fold a fence's context and number into few values. */
static guint key_hash(const void *key)
{
	return *(const uint64_t *)key * UINT64_C(0x9e3779b97f4a7c15) >> 32;
}

struct job_joiner *job_joiner_new(job_handler *handler, bool was_busy)
{
	struct job_joiner *joiner = g_new0(struct job_joiner, 1);

	joiner->handler = handler;
	joiner->was_busy = was_busy;
	joiner->armed_ns = UINT64_MAX;
	joiner->by_fence = g_hash_table_new(key_hash, g_int64_equal);
	joiner->by_hardware_fence = g_hash_table_new(key_hash, g_int64_equal);
	joiner->rings = g_hash_table_new_full(key_hash, g_int64_equal, NULL, g_free);
	joiner->xe_marks = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	return joiner;
}

void job_joiner_set_armed(struct job_joiner *joiner, uint64_t time_ns)
{
	joiner->armed_ns = time_ns;
}

/* end is the fate that its last event suggests. */
static enum job_fate fate_of(const struct job_joiner *joiner, const struct job *job,
			     enum job_fate end)
{
	if (job->is_of_amdgpu && !job->is_marked_users)
		return JOB_DRIVERS_OWN;
	if (job->is_unarmed)
		return JOB_UNARMED;
	if (job->is_long_running)
		return JOB_LONG_RUNNING;
	if (job->lost_events != joiner->lost_events ||
	    (end == JOB_TIMED && (!job->ring || job->follows_unseen_job)))
		return JOB_IN_DOUBT;
	return end;
}

static void leave_ring(struct job_joiner *joiner, const struct job *job, uint64_t end_ns)
{
	struct job_ring *ring = job->ring;

	if (job->is_unarmed)
		ring->unarmed_jobs--;
	else
		ring->last_end_ns = MAX(ring->last_end_ns, end_ns);
	if (!--ring->jobs)
		g_hash_table_remove(joiner->rings, &ring->key);
}

/* end_ns is 0 if no end was seen. */
static void end_job(struct job_joiner *joiner, struct job *job, enum job_fate end, uint64_t end_ns)
{
	struct job_outcome outcome = { .fate = fate_of(joiner, job, end) };

	if (outcome.fate == JOB_TIMED) {
		/* The clocks of two CPUs can disagree by a little. */
		outcome.start_ns = MAX(job->submit_ns, MAX(job->run_ns, job->ring->last_end_ns));
		outcome.end_ns = MAX(outcome.start_ns, end_ns);
	}
	if (job->submission)
		joiner->handler(job->submission, outcome);
	if (job->ring)
		leave_ring(joiner, job, end_ns);
	if (g_hash_table_lookup(joiner->by_hardware_fence, &job->hardware_fence) == job)
		g_hash_table_remove(joiner->by_hardware_fence, &job->hardware_fence);
	g_hash_table_remove(joiner->by_fence, &job->fence);
	g_queue_unlink(&joiner->by_age, &job->link);
	g_free(job);
}

static void give_up_oldest(struct job_joiner *joiner)
{
	end_job(joiner, g_queue_peek_head(&joiner->by_age), JOB_UNFINISHED, 0);
}

void job_joiner_free(struct job_joiner *joiner)
{
	while (joiner->by_age.length)
		give_up_oldest(joiner);
	g_hash_table_unref(joiner->by_fence);
	g_hash_table_unref(joiner->by_hardware_fence);
	g_hash_table_unref(joiner->rings);
	g_hash_table_unref(joiner->xe_marks);
	g_free(joiner);
}

static struct job *find_or_add_job(struct job_joiner *joiner, const struct driver_event *event)
{
	struct job *job = g_hash_table_lookup(joiner->by_fence, &event->fence);

	if (job)
		return job;
	if (joiner->by_age.length == JOINER_JOBS_MAX)
		give_up_oldest(joiner);
	job = g_new(struct job, 1);
	*job = (struct job){ .fence = event->fence,
			     .lost_events = event->lost_events,
			     .link.data = job };
	g_hash_table_insert(joiner->by_fence, &job->fence, job);
	g_queue_push_tail_link(&joiner->by_age, &job->link);
	return job;
}

static void note_losses(struct job_joiner *joiner, const struct driver_event *event)
{
	/* Two CPUs may have read the total in the other order than the clock. */
	if ((int32_t)(event->lost_events - joiner->lost_events) <= 0)
		return;
	joiner->lost_events = event->lost_events;
	/* Any ring may now hold a job that was not seen. */
	joiner->was_busy = true;
	memset(joiner->has_seen_ring, 0, sizeof(joiner->has_seen_ring));
}

static struct driver_event *take_xe_mark(struct job_joiner *joiner, uint32_t thread)
{
	void *mark = NULL;

	g_hash_table_steal_extended(joiner->xe_marks, GUINT_TO_POINTER(thread), NULL, &mark);
	return mark;
}

bool job_joiner_submit(struct job_joiner *joiner, const struct driver_event *event, bool needs_mark,
		       void *submission)
{
	g_autofree struct driver_event *mark = take_xe_mark(joiner, event->thread);
	struct job *job = find_or_add_job(joiner, event);

	note_losses(joiner, event);
	/* A request that i915 gave up before adding it leaves its number to the next. */
	if (job->submission) {
		end_job(joiner, job, JOB_FAILED, 0);
		job = find_or_add_job(joiner, event);
	}
	if (mark && mark->kind == DRIVER_XE_USERS) {
		job->is_marked_users = true;
		job->hardware_fence = mark->fence;
		g_hash_table_replace(joiner->by_hardware_fence, &job->hardware_fence, job);
	}
	if ((mark || needs_mark) && !job->is_marked_users)
		return false;
	job->submission = submission;
	job->submit_ns = event->time_ns;
	return true;
}

static struct job_ring *find_or_add_ring(struct job_joiner *joiner, uint64_t key)
{
	struct job_ring *ring = g_hash_table_lookup(joiner->rings, &key);

	if (!ring) {
		ring = g_new0(struct job_ring, 1);
		ring->key = key;
		g_hash_table_insert(joiner->rings, &ring->key, ring);
	}
	return ring;
}

static void run_job(struct job_joiner *joiner, const struct driver_event *event)
{
	struct job *job = find_or_add_job(joiner, event);
	bool is_request = event->kind == DRIVER_I915_RUN;
	bool may_have_company = is_request ? joiner->was_busy : event->jobs_on_ring > 1;
	/* xe has a ring for each queue, whose name repeats on each tile of a GPU. */
	uint64_t key = job->hardware_fence ? event->fence >> 32 : event->ring;
	bool *has_seen_ring = &joiner->has_seen_ring[key % RING_SLOTS];

	if (job->ring)
		return;
	job->run_ns = event->time_ns;
	job->ring = find_or_add_ring(joiner, key);
	job->is_unarmed = is_request && event->time_ns < joiner->armed_ns;
	job->follows_unseen_job = job->ring->unarmed_jobs || (may_have_company && !*has_seen_ring);
	job->ring->unarmed_jobs += job->is_unarmed;
	job->ring->jobs++;
	*has_seen_ring = true;
}

static void keep_xe_mark(struct job_joiner *joiner, const struct driver_event *event)
{
	/* Only a mark whose submission was lost stays for long. */
	if (g_hash_table_size(joiner->xe_marks) >= XE_MARKS_MAX)
		g_hash_table_remove_all(joiner->xe_marks);
	g_hash_table_insert(joiner->xe_marks, GUINT_TO_POINTER(event->thread),
			    g_memdup2(event, sizeof(*event)));
}

void job_joiner_add(struct job_joiner *joiner, const struct driver_event *event)
{
	struct job *job;

	note_losses(joiner, event);
	switch (event->kind) {
	case DRIVER_RUN:
	case DRIVER_I915_RUN:
		run_job(joiner, event);
		break;
	case DRIVER_DONE:
	case DRIVER_FAILED:
		if ((job = g_hash_table_lookup(joiner->by_fence, &event->fence)))
			end_job(joiner, job, event->kind == DRIVER_DONE ? JOB_TIMED : JOB_FAILED,
				event->time_ns);
		break;
	case DRIVER_AMDGPU_USERS:
		find_or_add_job(joiner, event)->is_marked_users = true;
		break;
	case DRIVER_AMDGPU_RUN:
		if ((job = g_hash_table_lookup(joiner->by_fence, &event->fence)))
			job->is_of_amdgpu = true;
		break;
	case DRIVER_XE_USERS:
	case DRIVER_XE_OWN:
		keep_xe_mark(joiner, event);
		break;
	case DRIVER_XE_LONG_RUNNING:
		if ((job = g_hash_table_lookup(joiner->by_hardware_fence, &event->fence)))
			job->is_long_running = true;
		break;
	default:
		break;
	}
}
