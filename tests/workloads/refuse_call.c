/* refuse_call SYSTEM_CALL ERRNO|kill COMMAND... - run COMMAND on a kernel that refuses the call. */
#include <seccomp.h>
#include <string.h>
#include <unistd.h>

#include "spin.h"

int main(int argc, char **argv)
{
	uint32_t action = argc > 2 && !strcmp(argv[2], "kill")
				  ? SCMP_ACT_KILL_PROCESS
				  : SCMP_ACT_ERRNO((int)number_argument(argc, argv, 2));
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);

	if (argc < 4 || !filter ||
	    seccomp_rule_add(filter, action, seccomp_syscall_resolve_name(argv[1]), 0) ||
	    seccomp_load(filter))
		return 99;
	execvp(argv[3], argv + 3);
	return 99;
}
