/* refuse_call SYSTEM_CALL ERRNO COMMAND... - run COMMAND on a kernel that refuses that call. */
#include <seccomp.h>
#include <unistd.h>

#include "spin.h"

int main(int argc, char **argv)
{
	int error = number_argument(argc, argv, 2);
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);

	if (argc < 4 || !filter ||
	    seccomp_rule_add(filter, SCMP_ACT_ERRNO(error), seccomp_syscall_resolve_name(argv[1]),
			     0) ||
	    seccomp_load(filter))
		return 99;
	execvp(argv[3], argv + 3);
	return 99;
}
