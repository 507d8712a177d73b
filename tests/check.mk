# `make check` and `make check-full`. AS_ROOT=sudo lets a user run the tests that need root.

# Debian's, which sees Debian's Python packages.
PYTHON ?= /usr/bin/python3
RUN_TESTS = RANKFLAME_BUILD=$(BUILD) $(PYTHON) tests/run.py --as-root='$(AS_ROOT)'

check: all unit-tests workloads
	@$(RUN_TESTS) $(UNIT_TESTS)

check-full: all unit-tests workloads
	@ANALYSER_STEPS=200000 $(RUN_TESTS) --full $(UNIT_TESTS)
