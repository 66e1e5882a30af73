# The OpenCL driver. It has a folder of its own, where no loader looks unless devctl exec says so.

OPENCL_DRIVER := $(BUILD)/lib/devmux/libdevmux-opencl.so

.PHONY: install-opencl uninstall-opencl
all: $(OPENCL_DRIVER)
$(BUILD)/bin/devctl $(BUILD)/bin/devmux-bench: | $(OPENCL_DRIVER)
$(BUILD)/bin/devmux-bench: $(BUILD)/obj/client/devctl/opencl_driver.o
install: install-opencl
uninstall: uninstall-opencl

# It needs more of the library than that publishes, so it links the objects.
$(OPENCL_DRIVER): $(call objects_under,client/opencl) $(LIBRARY_OBJECTS) client/opencl/exports.map
	$(call step,LINK)
	$(Q)$(LINK) -shared -Wl,--version-script=client/opencl/exports.map -Wl,-z,nodelete -lprotobuf-c -lm

# devctl finds it by the way from BINDIR to LIBDIR, so that an installed tree can be moved.
OPENCL_WAY := $(shell realpath -ms --relative-to="$(BINDIR)" "$(LIBDIR)")
$(BUILD)/obj/client/devctl/opencl_driver.o tidy/client/devctl/opencl_driver.c: \
	SOURCE_FLAGS += -DWAY_TO_LIBDIR='"$(OPENCL_WAY)"'
$(BUILD)/obj/client/devctl/opencl_driver.o: $(BUILD)/gen/way$(subst /,-,$(OPENCL_WAY))

# Its name has the way in it, so a change of either folder builds devctl again.
$(BUILD)/gen/way%:
	@mkdir -p $(@D) && rm -f $(@D)/way* && touch $@

install-opencl: $(OPENCL_DRIVER)
	install -D -m 644 -t "$(DESTDIR)$(LIBDIR)/devmux" $(OPENCL_DRIVER)

uninstall-opencl:
	rm -f "$(DESTDIR)$(LIBDIR)/devmux/$(notdir $(OPENCL_DRIVER))"
	[ ! -d "$(DESTDIR)$(LIBDIR)/devmux" ] || \
		rmdir --ignore-fail-on-non-empty "$(DESTDIR)$(LIBDIR)/devmux"
