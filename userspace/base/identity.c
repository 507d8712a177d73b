#include "base/identity.h"

#include <errno.h>
#include <glib.h>
#include <grp.h>
#include <linux/capability.h>
#include <pwd.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>
#include <unistd.h>

/* This thread's own groups, while it has borrowed another user's. */
static __thread struct identity lender;
static __thread uint32_t capabilities_put_aside;

static void read_own_groups(struct identity *identity)
{
	int room = MAX(getgroups(0, NULL), 0);

	identity->groups = g_new(gid_t, room + 1);

	int count = getgroups(room, identity->groups);

	identity->group_count = MAX(count, 0);
}

static void read_groups_of_user(struct identity *identity)
{
	const struct passwd *user = getpwuid(identity->uid);
	int count = 0;

	if (!user)
		return;
	getgrouplist(user->pw_name, identity->gid, NULL, &count);
	identity->groups = g_new(gid_t, count + 1);
	if (getgrouplist(user->pw_name, identity->gid, identity->groups, &count) >= 0)
		identity->group_count = count;
}

static bool read_id(const char *variable, unsigned int *id)
{
	const char *text = getenv(variable);
	guint64 value;

	if (!text || !g_ascii_string_to_unsigned(text, 10, 0, UINT_MAX - 1, &value, NULL))
		return false;
	*id = value;
	return true;
}

int identity_of_caller(struct identity *identity, struct error *err)
{
	*identity = (struct identity){ .uid = getuid(), .gid = getgid() };
	if (identity->uid != 0 || !getenv("SUDO_UID")) {
		read_own_groups(identity);
		return 0;
	}
	if (!read_id("SUDO_UID", &identity->uid) || !read_id("SUDO_GID", &identity->gid))
		return fail(err, -EINVAL,
			    "SUDO_UID and SUDO_GID do not name a user: set both to numbers, or "
			    "unset them to run the command as root");
	read_groups_of_user(identity);
	return 0;
}

struct identity identity_of_user(uid_t uid)
{
	const struct passwd *user = getpwuid(uid);
	struct identity identity = { .uid = uid, .gid = user ? user->pw_gid : NOBODY };

	read_groups_of_user(&identity);
	return identity;
}

void identity_release(struct identity *identity)
{
	g_clear_pointer(&identity->groups, g_free);
	identity->group_count = 0;
}

char *identity_user_name(uid_t uid)
{
	const struct passwd *user = getpwuid(uid);

	return user ? g_strdup(user->pw_name) : NULL;
}

static void set_file_identity(const struct identity *identity)
{
	/* glibc's setgroups() would change every thread. */
	syscall(SYS_setgroups, identity->group_count, identity->groups);
	setfsgid(identity->gid);
	setfsuid(identity->uid);
}

void identity_borrow(const struct identity *identity)
{
	if (!identity || geteuid() != 0 || identity->uid == 0)
		return;
	lender.gid = getegid();
	read_own_groups(&lender);
	set_file_identity(identity);
}

/* Of this thread's first 32 effective capabilities. Returns those that it had. */
static uint32_t change_capabilities(uint32_t added, uint32_t removed)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };

	if (syscall(SYS_capget, &header, sets))
		return 0;

	uint32_t before = sets[0].effective;

	sets[0].effective = (before | added) & ~removed;
	syscall(SYS_capset, &header, sets);
	return before;
}

void identity_borrow_to_write(const struct identity *identity)
{
	uint32_t unwanted = CAP_TO_MASK(CAP_SYS_PTRACE) | CAP_TO_MASK(CAP_SYS_RESOURCE);

	identity_borrow(identity);
	if (lender.groups)
		capabilities_put_aside |= change_capabilities(0, unwanted) & unwanted;
}

void identity_return(void)
{
	int saved_errno = errno;

	if (!lender.groups)
		return;
	if (capabilities_put_aside)
		change_capabilities(capabilities_put_aside, 0);
	capabilities_put_aside = 0;
	set_file_identity(&lender);
	identity_release(&lender);
	errno = saved_errno;
}

static int drop_capabilities(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };

	return syscall(SYS_capset, &header, none);
}

int identity_become(const struct identity *identity, struct error *err)
{
	uid_t uid = identity->uid;
	gid_t gid = identity->gid;

	if (uid == 0)
		return 0;
	if ((geteuid() == 0 && setgroups(identity->group_count, identity->groups)) ||
	    setresgid(gid, gid, gid) || setresuid(uid, uid, uid) || drop_capabilities())
		return fail(err, -errno, "cannot become user %u: %s; run rankflame as that user",
			    uid, strerror(errno));
	return 0;
}
