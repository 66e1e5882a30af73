/* `make install`, and building against what it installs. Runs in the repository's root. */
#include "tests/harness/process.h"
#include "tests/harness/test.h"

/* Its standard output. A failure anywhere in it fails the test. */
static const char *shell(const char *script)
{
    struct outcome outcome = process_run(ARGV("bash", "-euo", "pipefail", "-c", script));
    ck_assert_msg(outcome.status == 0, "status %d from %s: %.1500s", outcome.status, script,
                  outcome.err);
    return outcome.out;
}

#define MAKE "make -s BUILD=\"$BUILD\" PREFIX=/opt/devmux DESTDIR=\"$STAGE\" "

/* Leaves the installed tree's path in $ROOT, and pkg-config set to find it. */
static void install(void)
{
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    test_skip("a sanitizer build needs the sanitizer's own libraries");
#endif
    const char *stage = scratch_path("stage");
    unsetenv("MAKEFLAGS");
    setenv("STAGE", stage, true);
    setenv("ROOT", text_of("%s/opt/devmux", stage), true);
    setenv("PKG_CONFIG_PATH", text_of("%s/opt/devmux/lib/pkgconfig", stage), true);
    setenv("PKG_CONFIG_SYSROOT_DIR", stage, true);
    /* Spelled as it was when the build was made, or make would not know its files. */
    setenv("BUILD", shell(text_of("realpath -z --relative-base=. '%s'", built(""))), true);
    shell(MAKE "install");
}

static void check_example_runs(const char *build_command)
{
    shell(text_of("%s -Wall -Wextra -Werror -o \"$STAGE/scale\"", build_command));
    ck_assert_str_eq(shell("\"$ROOT/bin/devmuxd\" -- \"$STAGE/scale\""), "2 4 6 8\n");
}

TEST(install_honours_prefix_and_destdir_and_uninstall_undoes_it)
{
    install();
    ck_assert_str_eq(
        shell("find \"$STAGE\" ! -type d ! -path '*/doc/devmux/*' -printf '%P\\n' | LC_ALL=C sort"),
        "opt/devmux/bin/devctl\n"
        "opt/devmux/bin/devmux-bench\n"
        "opt/devmux/bin/devmux-kubernetes\n"
        "opt/devmux/bin/devmux-train\n"
        "opt/devmux/bin/devmuxd\n"
        "opt/devmux/etc/devmux/devmux.conf\n"
        "opt/devmux/include/devmux.h\n"
        "opt/devmux/include/devmux_plugin.h\n"
        "opt/devmux/lib/devmux/libdevmux-opencl.so\n"
        "opt/devmux/lib/libdevmux.a\n"
        "opt/devmux/lib/libdevmux.so\n"
        "opt/devmux/lib/libdevmux.so.0\n"
        "opt/devmux/lib/pkgconfig/devmux.pc\n"
        "opt/devmux/lib/systemd/system/devmux-admin.socket\n"
        "opt/devmux/lib/systemd/system/devmux-executors.service\n"
        "opt/devmux/lib/systemd/system/devmux-executors.target\n"
        "opt/devmux/lib/systemd/system/devmux-metrics.service\n"
        "opt/devmux/lib/systemd/system/devmux.service\n"
        "opt/devmux/lib/systemd/system/devmux.socket\n"
        "opt/devmux/lib/sysusers.d/devmux.conf\n"
        "opt/devmux/share/bash-completion/completions/devctl\n"
        "opt/devmux/share/bash-completion/completions/devmux-bench\n"
        "opt/devmux/share/bash-completion/completions/devmux-kubernetes\n"
        "opt/devmux/share/bash-completion/completions/devmux-train\n"
        "opt/devmux/share/bash-completion/completions/devmuxd\n"
        "opt/devmux/share/devmux/kubernetes/device-plugin.yaml\n"
        "opt/devmux/share/devmux/slurm/allocation.c\n"
        "opt/devmux/share/devmux/slurm/allocation.h\n"
        "opt/devmux/share/devmux/slurm/command.c\n"
        "opt/devmux/share/devmux/slurm/command.h\n"
        "opt/devmux/share/devmux/slurm/spank.c\n"
        "opt/devmux/share/man/man1/devctl.1\n"
        "opt/devmux/share/man/man1/devmux-bench.1\n"
        "opt/devmux/share/man/man1/devmux-train.1\n"
        "opt/devmux/share/man/man8/devmux-kubernetes.8\n"
        "opt/devmux/share/man/man8/devmuxd.8\n");
    ck_assert_contains(shell("cat \"$PKG_CONFIG_PATH/devmux.pc\""), "libdir=/opt/devmux/lib\n");
    shell("for program in \"$ROOT\"/bin/*; do \"$program\" --help; done");
    ck_assert_str_eq(shell(MAKE "uninstall; find \"$STAGE\" ! -type d"), "");
}

TEST(every_page_is_installed_with_links_that_find_the_others)
{
    install();
    ck_assert_str_eq(shell("ls \"$ROOT/share/doc/devmux\" | sort"),
                     shell("basename -a *.md docs/*.md docs/*.svg | sort"));
    shell("cd \"$ROOT/share/doc/devmux\"; grep -ohP '\\]\\(\\K[^)#]+\\.(md|svg)' *.md | xargs ls");
}

TEST(the_first_example_builds_against_the_shared_library_as_c_and_as_cxx)
{
    install();
    setenv("LD_LIBRARY_PATH", text_of("%s/lib", getenv("ROOT")), true);
    check_example_runs("cc -std=c11 -pedantic client/examples/scale.c "
                       "$(pkg-config --cflags --libs devmux)");
    ck_assert_contains(shell("readelf -d \"$STAGE/scale\""), "[libdevmux.so.0]");
    check_example_runs("c++ -std=c++11 -pedantic -x c++ client/examples/scale.c "
                       "$(pkg-config --cflags --libs devmux)");
}

TEST(the_first_example_builds_against_the_static_library_as_c_and_as_cxx)
{
    install();
    check_example_runs("cc -static client/examples/scale.c "
                       "$(pkg-config --static --cflags --libs devmux)");
    check_example_runs("c++ -static -x c++ client/examples/scale.c "
                       "$(pkg-config --static --cflags --libs devmux)");
}

TEST(the_libraries_export_the_headers_functions_and_need_only_libc_and_protobuf_c)
{
    install();
    const char *declared =
        shell("cc -fsyntax-only -aux-info /dev/stdout -x c \"$ROOT/include/devmux.h\" |"
              "sed -nE 's/.* extern [^(]*\\b(devmux_\\w+) \\(.*/\\1/p' | sort");
    ck_assert_contains(declared, "devmux_connect\n");
    ck_assert_str_eq(shell("nm -D --defined-only \"$ROOT/lib/libdevmux.so\" |"
                           "awk '$2 != \"A\" { sub(/@.*/, \"\"); print $3 }' | sort"),
                     declared);
    ck_assert_str_eq(
        shell("nm -g --defined-only \"$ROOT/lib/libdevmux.a\" | awk '$3 { print $3 }' | sort"),
        declared);
    /* The dynamic loader is part of libc. */
    ck_assert_str_eq(shell("objdump -p \"$ROOT/lib/libdevmux.so\" |"
                           "awk '$1 == \"NEEDED\" && $2 !~ /^ld-/ { print $2 }' | sort"),
                     "libc.so.6\nlibprotobuf-c.so.1\n");
}
