# make            the daemon, the library and the tools, runnable in build/
# make demo       trains a classifier through a temporary daemon
# make test       the test suite; tests/tests.mk has the other checks
# make install    honours PREFIX and DESTDIR
#
# docs/platforms.md, under "Building", has the switches: WITHOUT, FETCH and WERROR.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
BUILD ?= build
CFLAGS ?= -O2 -g
OBJCOPY ?= objcopy
# Debian's, whatever else is on the PATH.
PYTHON ?= $(firstword $(wildcard /usr/bin/python3) $(if $(wildcard /etc/debian_version),/usr/bin/python3) python3)

$(foreach name,FETCH WERROR,$(if $(filter-out yes no,$($(name))), \
	$(error $(name) is yes or no, and not '$($(name))')))

# Every core, unless the caller has chosen: with -j, in MAKEFLAGS, or by being a make itself.
ifeq ($(MAKELEVEL)$(filter -j% --jobs%,$(MAKEFLAGS) $(shell echo "$$MAKEFLAGS")),0)
MAKEFLAGS += -j$(shell nproc)
endif
MAKEFLAGS += --no-builtin-rules --no-print-directory
.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all demo install uninstall clean FORCE
all:

BOUNDS := proto/wire/bounds.h
RELEASE := $(shell sed -n 's/.*DEVMUX_RELEASE "\(.*\)"/\1/p' $(BOUNDS))
SONAME := libdevmux.so.0

# ---- Debian packages ----

BUILD_PACKAGES := gcc libc6-dev binutils \
	$(shell sed -n '/^Build-Depends:/,/^[A-Z]/s/^ \([^ ]*\),$$/\1/p' systemd/debian/control)
DEMO_PACKAGES := pocl-opencl-icd dataset-fashion-mnist
PACKAGES = $(BUILD_PACKAGES) $(if $(filter demo,$(MAKECMDGOALS)),$(DEMO_PACKAGES))

.PHONY: packages
packages:
ifneq ($(FETCH),no)
	@.ci/packages $(sort $(PACKAGES)) || { echo "To use what is installed: make FETCH=no." \
		"To leave out any of '$(PARTS)' and its package: make WITHOUT=..." >&2; exit 1; }
endif

# ---- Compiling ----

WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2 -Wvla \
	-Wundef -Wno-format-truncation -Wno-missing-field-initializers \
	$(if $(filter no,$(WERROR)),,-Werror)
SANITIZERS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all \
	-fno-omit-frame-pointer)
SOURCE_FLAGS = -std=c11 -D_GNU_SOURCE -I. -I$(BUILD)/gen -Iclient/include $(CPPFLAGS)
COMPILE = $(CC) $(SOURCE_FLAGS) $(WARNINGS) -pthread -fPIC -fvisibility=hidden \
	-fstack-protector-strong $(SANITIZERS) $(CFLAGS) -MMD -MP -c $< -o $@
LINK = $(CC) -pthread $(SANITIZERS) $(CFLAGS) -Wl,-z,relro,-z,now $(LDFLAGS) $(filter %.o,$^) -o $@
WITH_LIBDEVMUX = -L$(BUILD)/lib -ldevmux -Wl,-rpath,'$$ORIGIN/../lib'

# Says what is being made, unless V=1 shows the command.
Q := $(if $(V),,@)
step = @mkdir -p $(@D) $(if $(V),,&& printf '  %-6s %s\n' $(1) $@)

# The C files at any depth under some folders.
SOURCES := $(sort $(shell find backends client daemon proto tests -name '*.c'))
sources = $(filter $(addsuffix /%,$(1)),$(SOURCES))

# The objects of files that are given by path or pattern, by folder, or by folder and name.
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard $(1)))
objects_under = $(call objects,$(call sources,$(1)))
objects_named = $(filter $(addprefix %/,$(2:.c=.o)),$(call objects_under,$(1)))

PROTO_FILES := $(sort $(shell find proto client -name '*.proto'))
EMBEDDED := $(shell find backends client tests -name '*.cl' -o -name '*.cu')
GENERATED = $(PROTO_FILES:%.proto=$(BUILD)/gen/%.pb-c.h) $(EMBEDDED:%=$(BUILD)/gen/%.inc)

$(BUILD)/gen/%.pb-c.c $(BUILD)/gen/%.pb-c.h: %.proto | packages
	$(call step,PROTOC)
	$(Q)protoc-c --c_out=$(BUILD)/gen $<

# A file's bytes and a NUL, as the initializer of a char array.
$(BUILD)/gen/%.inc: %
	$(call step,EMBED)
	$(Q){ od -An -v -tx1 $< | sed "s/ \(..\)/'\\\\x\1',/g"; echo 0; } > $@

$(BUILD)/obj/%.pb-c.o: $(BUILD)/gen/%.pb-c.c | $(GENERATED)
	$(call step,CC)
	$(Q)$(COMPILE)

$(BUILD)/obj/%.o: %.c | $(GENERATED) packages
	$(call step,CC)
	$(Q)$(COMPILE)

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)

# ---- What is built ----

PROTO_OBJECTS := $(call objects_under,proto) $(BUILD)/obj/proto/wire/devmux.pb-c.o
FORMAT_OBJECTS := $(call objects,client/formats/*.c) $(BUILD)/obj/client/formats/tensor.pb-c.o
MODEL_OBJECTS := $(call objects_under,client/formats/model)
MODEL_LIBS := -lzip -ljansson

include backends/parts.mk
BACKEND_OBJECTS := $(call objects,$(filter-out $(LEFT_OUT_SOURCES),$(call sources,backends))) \
	$(BUILD)/obj/proto/wire/supervision.pb-c.o
DAEMON_OBJECTS := $(filter-out %/main.o,$(call objects_under,daemon)) \
	$(BUILD)/obj/proto/wire/saved_state.pb-c.o
DAEMON_LIBS = -luv -linih -lseccomp -lsystemd -lsodium -lhwloc $(MSGPACK_LIBS) -lprotobuf-c -ldl
# The library's functions take and give TensorProtos. Only devctl reads .npy files.
LIBRARY_OBJECTS := $(call objects_under,client/lib client/support) \
	$(filter-out %/npy.o,$(FORMAT_OBJECTS)) $(PROTO_OBJECTS)

PROGRAMS := $(addprefix $(BUILD)/bin/,devmuxd devctl devmux-train devmux-bench devmux-kubernetes)
LIBRARY := $(BUILD)/lib/libdevmux.so

all: $(PROGRAMS) $(LIBRARY) $(BUILD)/lib/libdevmux.a $(BUILD)/lib/pkgconfig/devmux.pc \
	$(BUILD)/examples/scale

$(BUILD)/bin/devmuxd: $(call objects,daemon/main.c) $(DAEMON_OBJECTS) $(BACKEND_OBJECTS) \
		$(PROTO_OBJECTS)
	$(call step,LINK)
	$(Q)$(LINK) $(DAEMON_LIBS)

$(BUILD)/lib/$(SONAME): $(LIBRARY_OBJECTS) client/lib/devmux.map
	$(call step,LINK)
	$(Q)$(LINK) -shared -Wl,-soname,$(SONAME),--version-script=client/lib/devmux.map \
		-Wl,-z,nodelete -lprotobuf-c

$(LIBRARY): $(BUILD)/lib/$(SONAME)
	$(Q)ln -sf $(SONAME) $@

# One object whose internal names are local, so that they cannot clash with a program's.
$(BUILD)/lib/libdevmux.a: $(LIBRARY_OBJECTS)
	$(call step,AR)
	$(Q)$(LD) -r $^ -o $(BUILD)/obj/devmux.o
	$(Q)$(OBJCOPY) --localize-hidden $(BUILD)/obj/devmux.o
	$(Q)$(AR) rcs $@ $(BUILD)/obj/devmux.o

pkgconfig = sed -e 's|@LIBDIR@|$(1)|' -e 's|@INCLUDEDIR@|$(2)|' -e 's|@RELEASE@|$(RELEASE)|' \
	client/lib/devmux.pc.in

$(BUILD)/lib/pkgconfig/devmux.pc: client/lib/devmux.pc.in $(BOUNDS)
	$(call step,GEN)
	$(Q)$(call pkgconfig,$(abspath $(BUILD)/lib),$(abspath client/include)) > $@

# It asks the supervisor things that the library does not publish, so it links the objects.
$(BUILD)/bin/devctl: $(call objects_under,client/devctl) $(FORMAT_OBJECTS) $(MODEL_OBJECTS) \
		$(LIBRARY_OBJECTS)
	$(call step,LINK)
	$(Q)$(LINK) $(MODEL_LIBS) -lsmartcols -ljansson -lmicrohttpd -lncursesw -lprotobuf-c -ldl

$(BUILD)/bin/devmux-train: $(call objects,client/examples/train/*.c) $(LIBRARY)
	$(call step,LINK)
	$(Q)$(LINK) $(WITH_LIBDEVMUX) -lz -lm

$(BUILD)/examples/%: $(BUILD)/obj/client/examples/%.o $(LIBRARY)
	$(call step,LINK)
	$(Q)$(LINK) $(WITH_LIBDEVMUX)

include $(wildcard client/*/build.mk systemd/build.mk systemd/*/build.mk) tests/tests.mk \
	$(wildcard tests/*/*.mk)

# ---- Running and installing ----

demo: $(BUILD)/bin/devmuxd $(BUILD)/bin/devmux-train | packages
	$(BUILD)/bin/devmuxd -- $(BUILD)/bin/devmux-train

HEADERS := client/include/devmux.h backends/plugins/devmux_plugin.h

install: all
	install -d "$(DESTDIR)$(BINDIR)" "$(DESTDIR)$(LIBDIR)/pkgconfig" "$(DESTDIR)$(INCLUDEDIR)"
	install -m 755 $(PROGRAMS) "$(DESTDIR)$(BINDIR)"
	install -m 644 $(BUILD)/lib/$(SONAME) $(BUILD)/lib/libdevmux.a "$(DESTDIR)$(LIBDIR)"
	ln -sf $(SONAME) "$(DESTDIR)$(LIBDIR)/libdevmux.so"
	install -m 644 $(HEADERS) "$(DESTDIR)$(INCLUDEDIR)"
	$(call pkgconfig,$(LIBDIR),$(INCLUDEDIR)) > "$(DESTDIR)$(LIBDIR)/pkgconfig/devmux.pc"
	if [ -z "$(DESTDIR)" ] && [ "$$(id -u)" -eq 0 ]; then ldconfig; fi

uninstall:
	rm -f $(foreach name,$(notdir $(PROGRAMS)),"$(DESTDIR)$(BINDIR)/$(name)") \
		$(foreach name,$(SONAME) libdevmux.so libdevmux.a pkgconfig/devmux.pc, \
		"$(DESTDIR)$(LIBDIR)/$(name)") \
		$(foreach name,$(notdir $(HEADERS)),"$(DESTDIR)$(INCLUDEDIR)/$(name)")

clean:
	rm -rf $(BUILD)
