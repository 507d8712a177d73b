# Each tests/unit/*_test.c is a cmocka program, built with ASan and UBSan against the whole core.
# Any other C file there is a helper that all of them may use.

SANITIZE := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
UNIT_SOURCES := $(wildcard tests/unit/*_test.c)
UNIT_HELPERS := $(filter-out $(UNIT_SOURCES),$(wildcard tests/unit/*.c))
UNIT_TESTS := $(UNIT_SOURCES:tests/unit/%.c=$(BUILD)/tests/unit/%)
SANITIZED_CORE := $(BUILD)/sanitized/core.a

.PHONY: unit-tests
unit-tests: $(UNIT_TESTS)

$(BUILD)/sanitized/%.o: %.c | $(GENERATED) prerequisites
	@mkdir -p $(@D)
	$(CC) $(C_FLAGS) $(SANITIZE) -MD -MP -c -o $@ $<

$(SANITIZED_CORE): $(patsubst %.c,$(BUILD)/sanitized/%.o,$(CORE_SOURCES) $(UNIT_HELPERS)) \
	$(PROTOCOLS:=.o)
	rm -f $@ && $(AR) rcs $@ $^

$(BUILD)/tests/unit/%: $(BUILD)/sanitized/tests/unit/%.o $(SANITIZED_CORE)
	@mkdir -p $(@D)
	$(CC) $(SANITIZE) $(LDFLAGS) -o $@ $^ $(LIBS) -lcmocka
