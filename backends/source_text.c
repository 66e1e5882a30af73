/* Composing a module's text. Any thread. */
#include "backends/source_text.h"

#include "proto/base/heap.h"
#include "proto/base/lexer.h"

char *source_compose(const Devmux__Source *source, const char *prelude)
{
    char *text = NULL;
    size_t size = 0;
    FILE *out = must(open_memstream(&text, &size));
    fputs(prelude, out);
    for (size_t i = 0; i < source->n_defines; i++) {
        const char *define = source->defines[i];
        size_t name = strcspn(define, "=");
        /* The blank line ends a value whose last character is a backslash. */
        fprintf(out, "#define %.*s %s\n\n", (int)name, define,
                define[name] ? define + name + 1 : "1");
    }

    fputs("#line 1 \"", out);
    for (const char *c = *source->name ? source->name : "source"; *c; c++)
        fputc(strchr("\"\\\r\n", *c) ? '_' : *c, out);
    fputs("\"\n", out);

    /* Compilers accept a byte-order mark only at the start of a file. */
    size_t mark = byte_order_mark_length((char *)source->code.data, source->code.len);
    if (source->code.len)
        fwrite(source->code.data + mark, 1, source->code.len - mark, out);
    fputc('\n', out);
    return must(fclose(out) == 0 ? text : NULL);
}

static bool names_printf(const void *text, size_t size)
{
    return size && memmem(text, size, "printf", strlen("printf"));
}

bool source_has_declared_effects(const Devmux__Source *source)
{
    bool prints = names_printf(source->code.data, source->code.len);
    for (size_t i = 0; i < source->n_headers; i++)
        prints |= names_printf(source->headers[i]->text.data, source->headers[i]->text.len);
    for (size_t i = 0; i < source->n_defines; i++)
        prints |= names_printf(source->defines[i], strlen(source->defines[i]));
    return source->language == DEVMUX__LANGUAGE__LANGUAGE_PORTABLE && !prints && !source->n_units &&
           !source->n_compiler_flags;
}
