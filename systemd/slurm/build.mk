# Slurm loads only a plugin that was compiled against its own release, and most sites build their
# Slurm. So the plugin is installed as source, and nothing here needs Slurm but the linter.

.PHONY: install-slurm uninstall-slurm

SLURM_SOURCES := $(wildcard systemd/slurm/*.[ch])
SLURM_FOLDER = $(DESTDIR)$(DATADIR)/devmux/slurm

install: install-slurm
install-slurm:
	install -D -m 644 -t "$(SLURM_FOLDER)" $(SLURM_SOURCES)

uninstall: uninstall-slurm
uninstall-slurm:
	rm -f $(foreach file,$(notdir $(SLURM_SOURCES)),"$(SLURM_FOLDER)/$(file)")
	[ ! -d "$(SLURM_FOLDER)" ] || rmdir --ignore-fail-on-non-empty "$(SLURM_FOLDER)" "$(dir $(SLURM_FOLDER))"
