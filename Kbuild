# The optional kernel module: make -C /lib/modules/$(uname -r)/build M=$PWD modules
obj-m := rankflame.o
rankflame-y := kmod/device.o kmod/fence_arming.o
