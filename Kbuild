# The optional kernel module: make -C /lib/modules/$(uname -r)/build M=$PWD modules
obj-m := rankflame.o
rankflame-y := kmod/device.o kmod/fence_arming.o kmod/queue_timer.o

# Distributions take new interfaces into old kernels, so the headers are asked.
declares = $(shell grep -Ezq '$(2)' $(srctree)/include/linux/$(1) && echo -D$(3))
ccflags-y := $(call declares,hrtimer.h,void hrtimer_setup,HAS_HRTIMER_SETUP) \
	$(call declares,mm.h,long pin_user_pages_remote[^;]*vm_area_struct,PIN_TAKES_AREAS)
