/* Kernels for amd_kernel_test.c, whose registers the compiler counts. Their groups are 256. */
#define KERNEL kernel __attribute__((reqd_work_group_size(256, 1, 1))) void

KERNEL light(void)
{
}

KERNEL middling(void)
{
	__asm volatile("" ::: "v60", "s20");
}

KERNEL heavy(void)
{
	__asm volatile("" ::: "v99", "s69");
}

KERNEL heaviest(void)
{
	__asm volatile("" ::: "v255");
}
