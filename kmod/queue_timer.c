// SPDX-License-Identifier: GPL-2.0-or-later
#include "queue_timer.h"

#include <linux/capability.h>
#include <linux/hrtimer.h>
#include <linux/kfifo.h>
#include <linux/mm.h>
#include <linux/random.h>
#include <linux/sched/mm.h>
#include <linux/sched/task.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "../include/module_interface.h"

#define LOOKS_MAX 65536

/* An interrupt can neither fault nor see another process's memory, so the page is pinned. */
struct watch {
	struct list_head link;
	struct mm_struct *mm;
	struct page *page;
	const u64 *read_index, *write_index;
	struct queue_look last;
};

struct queue_timer {
	struct mutex control_lock;
	struct hrtimer timer;
	raw_spinlock_t watches_lock; /* changing the list takes both locks, and reading it either */
	struct list_head watches;
	unsigned int watch_count, period_ns;
	/* The timer alone puts, and the holder of control_lock alone takes. */
	DECLARE_KFIFO_PTR(looks, struct queue_look);
	void *look_memory;
};

static void look_at(struct queue_timer *timer, struct watch *watch)
{
	u64 read_index = smp_load_acquire(watch->read_index);
	u64 write_index = READ_ONCE(*watch->write_index);
	struct queue_look look =
		queue_look_at(&watch->last, read_index, write_index, ktime_get_ns());

	if (!atomic_read(&watch->mm->mm_users))
		look.state = QUEUE_GONE;
	/* A look that finds no room never was, and the next one's since_ns shows the gap. */
	if (!queue_look_is_news(&watch->last, &look) || kfifo_put(&timer->looks, look))
		watch->last = look;
}

/* A steady beat could fall in step with the job's. */
static ktime_t next_pause(const struct queue_timer *timer)
{
	u32 period_ns = READ_ONCE(timer->period_ns);

	return ns_to_ktime(period_ns / 2 + get_random_u32() % period_ns);
}

static enum hrtimer_restart tick(struct hrtimer *hrtimer)
{
	struct queue_timer *timer = container_of(hrtimer, struct queue_timer, timer);
	struct watch *watch;
	unsigned long flags;

	raw_spin_lock_irqsave(&timer->watches_lock, flags);
	list_for_each_entry (watch, &timer->watches, link)
		if (watch->last.state != QUEUE_GONE)
			look_at(timer, watch);
	raw_spin_unlock_irqrestore(&timer->watches_lock, flags);
	/* From now, so that the CPU gets its pause however long the looks took. */
	hrtimer_set_expires(hrtimer, ktime_add(ktime_get(), next_pause(timer)));
	return HRTIMER_RESTART;
}

struct queue_timer *queue_timer_new(void)
{
	struct queue_timer *timer = kzalloc(sizeof(*timer), GFP_KERNEL);

	if (!timer)
		return NULL;
	mutex_init(&timer->control_lock);
	raw_spin_lock_init(&timer->watches_lock);
	INIT_LIST_HEAD(&timer->watches);
#ifdef HAS_HRTIMER_SETUP
	hrtimer_setup(&timer->timer, tick, CLOCK_MONOTONIC, HRTIMER_MODE_REL);
#else
	hrtimer_init(&timer->timer, CLOCK_MONOTONIC, HRTIMER_MODE_REL);
	timer->timer.function = tick;
#endif
	return timer;
}

static struct mm_struct *memory_of(pid_t number)
{
	struct pid *pid = find_get_pid(number);
	struct task_struct *task = get_pid_task(pid, PIDTYPE_PID);
	struct mm_struct *mm = task ? get_task_mm(task) : NULL;

	if (task)
		put_task_struct(task);
	put_pid(pid);
	return mm;
}

/*
 * It is never written to. FOLL_WRITE only makes it the page that the process writes to, and not one
 * that a fork shares. A driver's mapping cannot be pinned, and gives -EFAULT.
 */
static int pin(struct watch *watch, const struct queue_watch *wish)
{
	unsigned long address = wish->read_address & PAGE_MASK;
	long pinned;

	watch->mm = memory_of(wish->pid);
	if (!watch->mm)
		return -ESRCH;
	if (mmap_read_lock_killable(watch->mm)) {
		mmput(watch->mm);
		return -EINTR;
	}
	pinned = pin_user_pages_remote(watch->mm, address, 1, FOLL_WRITE | FOLL_LONGTERM,
				       &watch->page,
#ifdef PIN_TAKES_AREAS
				       NULL,
#endif
				       NULL);
	mmap_read_unlock(watch->mm);
	if (pinned == 1) {
		watch->read_index = page_address(watch->page) + (wish->read_address - address);
		watch->write_index = page_address(watch->page) + (wish->write_address - address);
		mmgrab(watch->mm);
	}
	mmput(watch->mm);
	return pinned == 1 ? 0 : -EFAULT;
}

static bool is_sound(const struct queue_watch *wish)
{
	return IS_ALIGNED(wish->read_address | wish->write_address, sizeof(u64)) &&
	       !((wish->read_address ^ wish->write_address) & PAGE_MASK) &&
	       wish->period_ns >= QUEUE_PERIOD_MIN_NS && wish->period_ns <= QUEUE_PERIOD_MAX_NS &&
	       !wish->unused;
}

static int make_room(struct queue_timer *timer)
{
	const size_t bytes = LOOKS_MAX * sizeof(struct queue_look);

	if (timer->look_memory)
		return 0;
	timer->look_memory = kvmalloc(bytes, GFP_KERNEL_ACCOUNT);
	return timer->look_memory ? kfifo_init(&timer->looks, timer->look_memory, bytes) : -ENOMEM;
}

static int watch_queue(struct queue_timer *timer, const void __user *argument)
{
	struct queue_watch wish;
	struct watch *watch;
	int code;

	if (!capable(CAP_SYS_PTRACE))
		return -EPERM;
	if (copy_from_user(&wish, argument, sizeof(wish)))
		return -EFAULT;
	if (!is_sound(&wish))
		return -EINVAL;
	if (timer->watch_count == QUEUE_WATCHES_MAX)
		return -ENOSPC;
	watch = kzalloc(sizeof(*watch), GFP_KERNEL_ACCOUNT);
	code = watch ? make_room(timer) ?: pin(watch, &wish) : -ENOMEM;
	if (code) {
		kfree(watch);
		return code;
	}
	watch->last.id = wish.id;
	WRITE_ONCE(timer->period_ns, wish.period_ns);
	raw_spin_lock_irq(&timer->watches_lock);
	list_add_tail(&watch->link, &timer->watches);
	raw_spin_unlock_irq(&timer->watches_lock);
	if (!timer->watch_count++)
		hrtimer_start(&timer->timer, 0, HRTIMER_MODE_REL);
	return 0;
}

static void end_watch(struct queue_timer *timer, struct watch *watch)
{
	raw_spin_lock_irq(&timer->watches_lock);
	list_del(&watch->link);
	raw_spin_unlock_irq(&timer->watches_lock);
	if (!--timer->watch_count)
		hrtimer_cancel(&timer->timer);
	unpin_user_page(watch->page);
	mmdrop(watch->mm);
	kfree(watch);
}

static int leave_queue(struct queue_timer *timer, unsigned long id)
{
	struct watch *watch;

	list_for_each_entry (watch, &timer->watches, link) {
		if (watch->last.id != id)
			continue;
		end_watch(timer, watch);
		return 0;
	}
	return -ENOENT;
}

static long take_looks(struct queue_timer *timer, const void __user *argument)
{
	const size_t each = sizeof(struct queue_look);
	struct queue_looks wish;
	unsigned int copied;
	int code;

	if (copy_from_user(&wish, argument, sizeof(wish)))
		return -EFAULT;
	if (!timer->look_memory)
		return 0;
	code = kfifo_to_user(&timer->looks, u64_to_user_ptr(wish.address),
			     min_t(u64, wish.room, LOOKS_MAX) * each, &copied);
	return code ?: (long)(copied / each);
}

long queue_timer_control(struct queue_timer *timer, unsigned int command, unsigned long argument)
{
	long result = -ENOTTY;

	if (mutex_lock_killable(&timer->control_lock))
		return -EINTR;
	if (command == MODULE_WATCH_QUEUE)
		result = watch_queue(timer, (const void __user *)argument);
	else if (command == MODULE_LEAVE_QUEUE)
		result = leave_queue(timer, argument);
	else if (command == MODULE_TAKE_LOOKS)
		result = take_looks(timer, (const void __user *)argument);
	mutex_unlock(&timer->control_lock);
	return result;
}

void queue_timer_free(struct queue_timer *timer)
{
	struct watch *watch, *next;

	list_for_each_entry_safe (watch, next, &timer->watches, link)
		end_watch(timer, watch);
	kvfree(timer->look_memory);
	kfree(timer);
}
