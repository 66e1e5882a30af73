# devmux-bench runs the trainer's own model and prints as devctl does. From the back ends it takes
# the code that opens vendors' libraries and devices, and that compiles. No timed call goes there.
$(foreach part,cuda hip,$(eval $(call needs_part,$(part),tests/bench/$(part)_vendor.c)))

# An archive, so that the linker takes only what is called.
$(BUILD)/obj/backends.a: $(BACKEND_OBJECTS)
	$(call step,AR)
	$(Q)rm -f $@ && $(AR) rcsT $@ $^

BENCH_PARTS := $(call objects,client/examples/train/model.c client/examples/train/replica.c \
	client/devctl/output.c $(filter-out $(LEFT_OUT_SOURCES),$(wildcard tests/bench/*.c))) \
	$(PROTO_OBJECTS) $(BUILD)/obj/backends.a $(LIBRARY)
LINK_BENCH = $(LINK) $(BUILD)/obj/backends.a $(WITH_LIBDEVMUX) -lsmartcols -ljansson -lprotobuf-c \
	-ldl -lm $(MSGPACK_LIBS)

$(BUILD)/bin/devmux-bench: $(BENCH_PARTS)
	$(call step,LINK)
	$(Q)$(LINK_BENCH)

PYTHON_SOURCES += tests/bench
