# `make install`, `install-bundled` and `install-dkms`. Each takes DESTDIR. The program finds its
# agents, and the module file its tree, by relative paths, so an installed tree can be moved.

ROOT = $(DESTDIR)$(PREFIX)
DKMS_TREE = $(DESTDIR)/usr/src/rankflame-$(VERSION)
PACKAGING := $(BUILD)/package
COMPLETIONS := $(addprefix $(PACKAGING)/completion.,bash zsh fish)
MANUAL_DATE = $(shell date -u +%F $(if $(SOURCE_DATE_EPOCH),-d @$(SOURCE_DATE_EPOCH)))
FROM_HELP = LC_ALL=C awk -v program=$(PROGRAM) -v version=$(VERSION) -v date=$(MANUAL_DATE) \
	$(addprefix -f ,$(filter %.awk,$^))
UNITS := $(wildcard tools/daemon/*.service tools/daemon/*.socket)

# $(call install_text,FILES,FOLDER): with the real prefix and version, and executable if they were.
define install_text
for file in $(1); do \
	sed 's|/usr/local/|$(PREFIX)/|g; s|@VERSION@|$(VERSION)|' $$file | install -D \
		-m $$(test -x $$file && echo 755 || echo 644) /dev/stdin "$(2)/$${file##*/}" || exit; \
done
endef

.PHONY: install-bundled install-dkms usable-prefix

all: $(PACKAGING)/rankflame.1 $(PACKAGING)/rankflame.conf.5 $(COMPLETIONS)

# Each command's page is written beside it.
$(PACKAGING)/rankflame.1: $(addprefix tools/package/,help.awk roff.awk manual.awk) $(PROGRAM)
	@mkdir -p $(@D) && rm -f $(@D)/*.1
	$(FROM_HELP) -v folder=$(@D)

$(PACKAGING)/rankflame.conf.5: $(addprefix tools/package/,roff.awk settings.awk) tools/daemon/rankflame.conf
	@mkdir -p $(@D)
	$(FROM_HELP) $(filter %.conf,$^) >$@

$(COMPLETIONS): $(PACKAGING)/completion.%: tools/package/help.awk tools/package/complete_%.awk $(PROGRAM)
	@mkdir -p $(@D)
	$(FROM_HELP) >$@

# The prefix is written into the unit and the prolog, where a relative or split path would not work.
usable-prefix:
	@case "$(PREFIX)" in [!/]* | *[!-+.,/=@~_[:alnum:]]*) \
		echo "PREFIX=$(PREFIX) will not do: give an absolute path without spaces, colons or" \
			"characters that a shell expands." >&2; exit 1 ;; esac

install: usable-prefix all
	install -D -m 755 $(PROGRAM) "$(ROOT)/bin/rankflame"
	install -D -m 644 -t "$(ROOT)/lib/rankflame" $(BUILD)/librankflame-*.so
	install -D -m 644 -t "$(ROOT)/lib/rankflame/ze-entry" $(ZE_ENTRY)
	$(call install_text,$(UNITS),$(ROOT)/lib/systemd/system)
	$(call install_text,$(filter-out $(UNITS),$(wildcard tools/daemon/*)),$(ROOT)/share/rankflame)
	$(call install_text,$(wildcard tools/slurm/*),$(ROOT)/share/rankflame/slurm)
	install -D -m 644 tools/package/modulefile "$(ROOT)/share/modulefiles/rankflame/$(VERSION)"
	install -D -m 644 -t "$(ROOT)/share/doc/rankflame" README.md
	install -D -m 644 -t "$(ROOT)/share/doc/rankflame/docs" docs/*.md
	install -D -m 644 -t "$(ROOT)/share/man/man1" $(PACKAGING)/*.1
	install -D -m 644 -t "$(ROOT)/share/man/man5" $(PACKAGING)/*.5
	install -D -m 644 $(PACKAGING)/completion.bash "$(ROOT)/share/bash-completion/completions/rankflame"
	install -D -m 644 $(PACKAGING)/completion.zsh "$(ROOT)/share/zsh/site-functions/_rankflame"
	install -D -m 644 $(PACKAGING)/completion.fish "$(ROOT)/share/fish/vendor_completions.d/rankflame.fish"

# RPATH, unlike RUNPATH, also serves the libraries' own libraries; and unlike LD_LIBRARY_PATH it
# does not reach the job. glibc's parts must match the node's loader, so they are left out.
install-bundled: $(BUILD)/obj/userspace/cli/main.o $(CORE) | install
	$(CC) $(CFLAGS) $(LDFLAGS) -Wl,--disable-new-dtags,-rpath,'$$ORIGIN/../lib/rankflame/bundled' \
		-o "$(ROOT)/bin/rankflame" $^ $(LIBS)
	chmod 755 "$(ROOT)/bin/rankflame"
	install -D -m 644 -t "$(ROOT)/lib/rankflame/bundled" $$(ldd $(PROGRAM) | \
		awk '$$2 == "=>" && $$1 !~ /^lib(c|m|dl|rt|pthread)\.so/ { print $$3 }')

# DKMS looks in /usr/src, whatever the prefix.
install-dkms:
	install -D -m 644 -t "$(DKMS_TREE)" Kbuild
	install -D -m 644 -t "$(DKMS_TREE)/kmod" $(filter-out %.mod.c,$(wildcard kmod/*.[ch]))
	install -D -m 644 -t "$(DKMS_TREE)/include" include/module_interface.h
	$(call install_text,tools/package/dkms.conf,$(DKMS_TREE))
