$(BUILD)/tests/unit/sycl_test: $(BUILD)/sanitized/userspace/agent/sycl_range.o
