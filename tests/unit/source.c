/* Checking a module's source, and composing the text that a compiler gets. */
#include "backends/source_text.h"
#include "proto/check/source_check.h"
#include "proto/wire/bounds.h"
#include "tests/unit/expect.h"

static Devmux__Source source = DEVMUX__SOURCE__INIT;

static bool takes_define(char *define)
{
    Devmux__Source with = source;
    with.code = bytes_of(";");
    with.defines = &define;
    with.n_defines = 1;
    return source_check(&with, &status);
}

static bool takes_header(char *name, ProtobufCBinaryData text)
{
    Devmux__Header header = DEVMUX__HEADER__INIT;
    header.name = name;
    header.text = text;
    Devmux__Source with = source;
    with.code = bytes_of(";");
    with.headers = &(Devmux__Header *){&header};
    with.n_headers = 1;
    return source_check(&with, &status);
}

TEST(only_a_binary_may_hold_a_nul)
{
    ck_invalid(source_check(NULL, &status), "empty");
    ck_invalid(source_check(&source, &status), "empty");
    source.code = (ProtobufCBinaryData){4, (uint8_t *)"k\0e\0"};
    ck_invalid(source_check(&source, &status), "save it as UTF-8");
    ck_invalid(takes_header("wide.h", source.code), "wide.h has a NUL");
    source.language = DEVMUX__LANGUAGE__LANGUAGE_BINARY;
    ck_succeeds(source_check(&source, &status));
    source.language++;
    ck_invalid(source_check(&source, &status), "3 is not a language");
}

TEST(a_header_stays_inside_its_folder)
{
    char *names[] = {"", "/a.h", "../a.h", "a/../../b.h", "a\".h", "a\n.h", repeated("a", 256)};
    for (size_t i = 0; i < LENGTH(names); i++)
        ck_invalid(takes_header(names[i], bytes_of("")), "not a relative path");
    ck_succeeds(takes_header("lib/a b.h", bytes_of("")));
}

TEST(a_define_is_one_line_with_a_name)
{
    char *defines[] = {"", "=1", "1A", "A B", "-DA", "A=1\n#include <x>"};
    for (size_t i = 0; i < LENGTH(defines); i++)
        ck_invalid(takes_define(defines[i]), "is not NAME or NAME=VALUE");
    ck_succeeds(takes_define("_A") && takes_define("A=") && takes_define("F(x)=x + 1"));
}

TEST(a_source_has_limits)
{
    static char *flags[] = {"-O3"};
    source.code = (ProtobufCBinaryData){MAX_SOURCE_BYTES + 1, NULL};
    ck_refuses(source_check(&source, &status), RESOURCE_EXHAUSTED, "the limit is 64.0 MiB");
    source.code = bytes_of(";");
    source.compiler_flags = flags;
    source.n_compiler_flags = 1;
    ck_invalid(source_check(&source, &status), "belong to native source");
    source.n_defines = MAX_SOURCE_ITEMS + 1;
    ck_refuses(source_check(&source, &status), RESOURCE_EXHAUSTED, "at most 4096");
    source.name = repeated("n", MAX_NAME + 1);
    ck_invalid(source_check(&source, &status), "name has at most");
}

TEST(composed_code_starts_at_line_one_of_its_own_name)
{
    static char *defines[] = {"A", "B=x=y"};
    source.code = bytes_of("\xEF\xBB\xBFint x;");
    source.name = "a\"b\n.cl";
    source.defines = defines;
    source.n_defines = 2;
    AUTO_FREE char *text = source_compose(&source, "prelude\n");
    ck_assert_str_eq(text,
                     "prelude\n#define A 1\n\n#define B x=y\n\n#line 1 \"a_b_.cl\"\nint x;\n");
}

TEST(only_portable_source_that_cannot_print_does_just_what_its_arguments_declare)
{
    Devmux__Header header = DEVMUX__HEADER__INIT;
    source.language = DEVMUX__LANGUAGE__LANGUAGE_PORTABLE;
    source.code = bytes_of("kernel void k(void) { SAY(1); }");
    ck_assert(source_has_declared_effects(&source));

    Devmux__Source others[] = {source, source, source, source};
    others[0].language = DEVMUX__LANGUAGE__LANGUAGE_NATIVE;
    others[1].code = bytes_of("kernel void k(void) { printf(\"1\"); }");
    others[2].defines = (char *[]){"SAY=printf"};
    others[2].n_defines = 1;
    header.text = bytes_of("#define SAY printf");
    others[3].headers = (Devmux__Header *[]){&header};
    others[3].n_headers = 1;
    for (size_t i = 0; i < LENGTH(others); i++)
        ck_assert(!source_has_declared_effects(&others[i]));
}
