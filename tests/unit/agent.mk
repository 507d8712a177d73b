# The agent is no part of the core, so the tests of its parts name them.

$(BUILD)/tests/unit/agent_walk_test: $(BUILD)/sanitized/userspace/agent/walk.o
