# Stand-ins for GPUs and their users. tests/e2e/gpu_stand_in.py makes the rest of such a node.

workloads: $(WORKLOADS)/gpu-drivers.so $(WORKLOADS)/gpu-holder

# An older libdrm lacks xe's header, which a guest kernel may have.
XE_HEADER := $(firstword $(wildcard $(BUILD)/guest/*/usr/src/*/include/uapi/drm/xe_drm.h))

$(WORKLOADS)/gpu-drivers.so: $(addprefix tests/workloads/devices/,plants.c ioctls.c plants.h) | $(WORKLOADS)
	$(WORKLOAD_CC) -U_FORTIFY_SOURCE $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags libdrm)) \
		$(addprefix -idirafter ,$(dir $(XE_HEADER))) -shared -fPIC -o $@ $(filter %.c,$^)

$(WORKLOADS)/gpu-holder: tests/workloads/devices/holder.c | $(WORKLOADS)
	$(WORKLOAD_CC) -o $@ $<
