#include "collect/kernel_module.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/cleanup.h"
#include "module_interface.h"

#define DEVICE "/dev/" MODULE_DEVICE_NAME
#define DEVICE_NUMBERS "/sys/class/misc/" MODULE_DEVICE_NAME "/dev"
#define BUILD_AND_LOAD                                                  \
	"install rankflame-dkms and run 'sudo modprobe rankflame', or " \
	"in rankflame's sources, run '" KERNEL_MODULE_BUILD_COMMAND     \
	"' and 'sudo insmod rankflame.ko'"

static int explain_refusal(int cause, struct error *err)
{
	if (access(DEVICE_NUMBERS, F_OK))
		return fail(err, -ENOENT, "the kernel module is not loaded: " BUILD_AND_LOAD);
	if (cause == ENOENT)
		return fail(err, -ENODEV,
			    "the kernel module is loaded, but there is no " DEVICE
			    ": in a container, pass that device in");
	if (cause == EPERM)
		return fail(err, -cause,
			    "opening " DEVICE
			    " needs root or CAP_PERFMON, and a device cgroup that "
			    "allows it: run rankflame with sudo");
	if (cause == EACCES)
		return fail(err, -cause,
			    DEVICE " may not be read: run 'sudo chmod a+r " DEVICE "'");
	return fail(err, -cause, "cannot open " DEVICE " (%s): unload the module and load it again",
		    strerror(cause));
}

int kernel_module_open(struct error *err)
{
	static const char expected[] = MODULE_STATUS_START G_STRINGIFY(MODULE_INTERFACE) " ";
	cleanup(close_fd) int fd = open(DEVICE, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	char status[MODULE_STATUS_SIZE] = "";

	if (fd < 0)
		return explain_refusal(errno, err);
	if (read(fd, status, sizeof(status) - 1) < 0 || !g_str_has_prefix(status, expected))
		return fail(err, -EPROTO,
			    "the loaded kernel module is from another version of rankflame: run "
			    "'sudo rmmod rankflame'; then, " BUILD_AND_LOAD);
	return take_fd(&fd);
}
