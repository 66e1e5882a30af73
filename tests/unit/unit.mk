# The plain logic that lives with a program.
$(BUILD)/tests/unit: $(FORMAT_OBJECTS)
$(BUILD)/tests/unit: $(call objects,tests/harness/tensor_samples.c)
$(BUILD)/tests/unit: $(call objects_named,client,job_name.c)
$(BUILD)/tests/unit: $(call objects_named,client,address_set.c)
$(BUILD)/tests/unit: $(call objects_named,client,narrow_request.c)
$(BUILD)/tests/unit: $(call objects,tests/bench/interval.c)
$(BUILD)/tests/unit: $(call objects,systemd/slurm/allocation.c systemd/slurm/command.c)

# Archives that NumPy wrote.
$(BUILD)/tests/unit: $(addprefix $(BUILD)/tests/seeds/npz/,stored deflated)

# The journals that releases wrote, and the fuzz target's way of restoring one.
$(BUILD)/tests/unit: $(RELEASED_JOURNALS) $(call objects,tests/fuzz/trial_rig.c) \
	$(BUILD)/obj/$(SCRIPT).pb-c.o
$(BUILD)/obj/tests/unit/saved_state.o tidy/tests/unit/saved_state.c: | $(GENERATED_FOR_FUZZ)
