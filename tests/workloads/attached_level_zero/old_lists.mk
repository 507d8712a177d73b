# A program for the stand-in Level Zero driver, whose lists are older than the attach.

workloads: $(WORKLOADS)/level_zero-old_lists

$(WORKLOADS)/level_zero-old_lists: tests/workloads/attached_level_zero/old_lists.c \
		tests/workloads/level_zero/session.h | $(WORKLOADS)
	$(WORKLOAD_CC) -o $@ $< -lze_loader
