# make test       every suite; ONLY='fork ledger' runs the tests that have those in their names
# make sanitize   the same under ASan and UBSan
# make lint       clang-format, clang-tidy (on what has changed since it passed) and shellcheck
# make format     rewrites the sources in the project's format

.PHONY: test test-programs sanitize lint lint-format lint-shell format

TEST_PACKAGES := check g++ $(DEMO_PACKAGES)
LINT_PACKAGES := clang-format clang-tidy shellcheck check libslurm-dev
PACKAGES += $(if $(filter test test-programs sanitize,$(MAKECMDGOALS)),$(TEST_PACKAGES))
PACKAGES += $(if $(filter lint lint-format format tidy/%,$(MAKECMDGOALS)),$(LINT_PACKAGES))

HARNESS := $(call objects,tests/harness/test.c tests/harness/files.c tests/harness/process.c)
JOB_HARNESS := $(call objects,tests/harness/*.c) $(FORMAT_OBJECTS) $(PROTO_OBJECTS) $(LIBRARY)
CHECK_LIBS = $(shell pkg-config --libs check)

# The CUDA doubles call the toolkit's libraries, so a fetched header is not enough for them.
HAS_CUDA_DOUBLE := $(and $(call is_built,cuda),$(CUDA_HEADER))

$(BUILD)/tests/unit: $(call objects,tests/unit/*.c) $(HARNESS) $(DAEMON_OBJECTS) \
		$(BACKEND_OBJECTS) $(FORMAT_OBJECTS) $(MODEL_OBJECTS) $(PROTO_OBJECTS)
	$(call step,LINK)
	$(Q)$(LINK) $(DAEMON_LIBS) $(MODEL_LIBS) $(CHECK_LIBS)

$(BUILD)/tests/conformance: $(call objects,tests/conformance/*.c) $(JOB_HARNESS)
	$(call step,LINK)
	$(Q)$(LINK) $(WITH_LIBDEVMUX) -lprotobuf-c $(CHECK_LIBS)

# The trainer's kernels are checked through the trainer's own code.
$(BUILD)/tests/e2e: $(call objects,tests/e2e/*.c tests/bench/usage.c) $(JOB_HARNESS) \
		$(BUILD)/obj/proto/wire/supervision.pb-c.o $(call objects,daemon/sandbox/knob.c) \
		$(filter-out %/main.o,$(call objects,client/examples/train/*.c))
	$(call step,LINK)
	$(Q)$(LINK) $(WITH_LIBDEVMUX) -lprotobuf-c -ljansson -lz $(MSGPACK_LIBS) $(CHECK_LIBS)

test-programs: all $(addprefix $(BUILD)/tests/,unit conformance e2e)

test: test-programs
	@tests/run $(BUILD) $(ONLY)

sanitize: | packages
	@$(MAKE) BUILD=$(BUILD)/sanitize SANITIZE=address,undefined CFLAGS='-O1 -g' test

C_FILES := $(shell find backends client daemon proto systemd tests -name '*.[ch]' -o -name '*.cpp')
SCRIPTS := $(shell grep -rlE '^\#!/bin/(ba)?sh' .ci tests)

lint: lint-format lint-shell $(addprefix tidy/,$(filter %.c,$(C_FILES)))

lint-format: | packages
	$(Q)clang-format --dry-run --Werror $(C_FILES)

lint-shell: | packages
	shellcheck $(SCRIPTS)

# A source that this build leaves out is passed over.
tidy/%: % | $(GENERATED) packages
	$(Q)$(if $(filter $<,$(LEFT_OUT_SOURCES)),,.ci/tidy $(BUILD)/tidied/$<.sum $< $(SOURCE_FLAGS))

format: | packages
	$(Q)clang-format -i $(C_FILES)
