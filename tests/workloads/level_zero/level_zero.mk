# A stand-in driver for the real Level Zero loader, and programs whose launches are known.

LEVEL_ZERO := tests/workloads/level_zero
LEVEL_ZERO_TABLES := driver.c events.c kernels.c lists.c memory.c abilities.c empty_tables.c

workloads bench: $(addprefix $(WORKLOADS)/level_zero-,driver.so steps)

$(WORKLOADS)/level_zero-driver.so: $(addprefix $(LEVEL_ZERO)/,$(LEVEL_ZERO_TABLES) abilities.h \
		engine.c engine.h objects.h stand_in.h) userspace/ze_entry/tables.def | $(WORKLOADS)
	$(WORKLOAD_CC) -Wno-unused-parameter -Iuserspace -shared -fPIC -Wl,-Bsymbolic -o $@ \
		$(filter %.c,$^)

$(WORKLOADS)/level_zero-steps: $(addprefix $(LEVEL_ZERO)/,steps.c session.h stand_in.h) | $(WORKLOADS)
	$(WORKLOAD_CC) -o $@ $< -lze_loader -ldl

# The loader decides which functions a driver has, and their parameters.
$(addprefix lint-tidy/$(LEVEL_ZERO)/,$(LEVEL_ZERO_TABLES)): TIDY_OPTIONS = \
	--extra-arg=-Wno-unused-parameter --extra-arg=-Wno-missing-prototypes \
	--checks=-misc-unused-parameters,-readability-inconsistent-declaration-parameter-name
