# make test-python        the Python suite, as `make test` runs it; ONLY works as there
# make test-python-slow   installing with pip, and the character model's whole run
# make bench-python       a launch from C, from Python and from PyOpenCL; DEVICE=... names another

.PHONY: test-python test-python-slow bench-python lint-python format-python python-test-programs

PACKAGES += $(if $(filter test test-python% bench-python,$(MAKECMDGOALS)), \
	$(PYTHON_PACKAGES) pocl-opencl-icd fortunes git)
PACKAGES += $(if $(filter format %-python,$(MAKECMDGOALS)),$(PYTHON_PACKAGES))

$(BUILD)/tests/launch_loop.so: $(call objects,tests/python/launch_loop.c) $(LIBRARY)
	$(call step,LINK)
	$(Q)$(LINK) -shared $(WITH_LIBDEVMUX)

python-test-programs: python $(BUILD)/bin/devmuxd $(BUILD)/bin/devctl $(BUILD)/tests/launch_loop.so

# The interpreter is not built with the sanitizers, so their build goes without.
ifndef SANITIZE
test: python-test-programs
endif

test-python: python-test-programs
	@tests/python/run $(BUILD) 'not slow' $(ONLY)

test-python-slow: python-test-programs
	@tests/python/run $(BUILD) slow $(ONLY)

bench-python: python-test-programs
	$(BUILD)/bin/devmuxd -- $(PYTHON_ENV)/bin/python tests/python/bench_launch.py $(DEVICE)

PYTHON_SOURCES += client/python client/examples/gpt tests/python tests/torch tests/compat

lint: lint-python
lint-python: $(PYTHON_ENV)/ready
	$(PYTHON_ENV)/bin/ruff format --quiet --check $(PYTHON_SOURCES)
	$(PYTHON_ENV)/bin/ruff check --quiet $(PYTHON_SOURCES)
	$(PYTHON_ENV)/bin/mypy

format: format-python
format-python: $(PYTHON_ENV)/ready
	$(PYTHON_ENV)/bin/ruff format --quiet $(PYTHON_SOURCES)
