# The linters. tools/lint runs them in parallel; `make lint-tidy/FILE` checks one C file.

SOURCE_FOLDERS := $(wildcard .ci bpf include kmod tests tools userspace)
find_sources = $(sort $(shell find $(SOURCE_FOLDERS) -type f $(1)))

C_FILES = $(call find_sources,-name '*.[ch]' -o -name '*.cpp')
SHELL_SCRIPTS = $(shell grep -rIlE '^\#!.*\b(ba)?sh$$' $(SOURCE_FOLDERS))
TYPED_PYTHON = $(filter-out tests/%,$(call find_sources,-name '*.py'))
RUFF = PATH=$(BUILD)/ruff/bin:$$PATH ruff

.PHONY: lint lint-format lint-shell lint-python lint-types lint-javascript
lint: lint-format lint-shell lint-python lint-types lint-javascript \
	$(addprefix lint-tidy/,$(filter %.c,$(C_FILES)))

lint-format:
	clang-format --dry-run -Werror $(C_FILES)

lint-shell:
	shellcheck $(SHELL_SCRIPTS)

lint-python:
	$(RUFF) check --quiet --no-cache .
	$(RUFF) format --quiet --no-cache --diff .

lint-types:
	$(if $(TYPED_PYTHON),mypy --strict --no-error-summary --cache-dir $(BUILD)/mypy $(TYPED_PYTHON))

lint-javascript:
	$(if $(wildcard package.json),npm run --silent lint)

TIDY_FLAGS = $(C_FLAGS) -Itests/workloads \
	$(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags-only-I ompi-c fuse3))
lint-tidy/bpf/%: TIDY_FLAGS = $(BPF_FLAGS)

# Even when all is well, it counts aloud the warnings that it hid in system headers.
lint-tidy/%: % | $(GENERATED)
	@findings=$$(clang-tidy --quiet $< -- $(TIDY_FLAGS) 2>&1) || { echo "$$findings"; exit 1; }
