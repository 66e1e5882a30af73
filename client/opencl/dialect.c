/* Choosing among the vendor's extensions. Any thread. */
#include "client/opencl/dialect.h"

#include <stdio.h>
#include <string.h>

#include "proto/base/lexer.h"

/* They change only the kernels' language, and so work wherever the vendor has them. */
static const char *const language_extensions[] = {
    "cl_khr_byte_addressable_store",
    "cl_khr_global_int32_base_atomics",
    "cl_khr_global_int32_extended_atomics",
    "cl_khr_local_int32_base_atomics",
    "cl_khr_local_int32_extended_atomics",
    "cl_khr_int64_base_atomics",
    "cl_khr_int64_extended_atomics",
    "cl_khr_3d_image_writes",
    "cl_khr_fp16",
    "cl_khr_fp64",
    "cl_khr_extended_bit_ops",
    "cl_khr_expect_assume",
    "cl_amd_fp64",
    "cl_amd_media_ops",
    "cl_amd_media_ops2",
    "cl_nv_compiler_options",
    "cl_nv_pragma_unroll",
};

static bool is_offered(const char *name)
{
    for (size_t i = 0; i < LENGTH(language_extensions); i++)
        if (strcmp(name, language_extensions[i]) == 0)
            return true;
    return false;
}

/* Those of the vendor's extensions that are offered, or the others, each behind `before`. */
static bool write_extensions(FILE *out, cl_device_id device, bool offered, const char *before)
{
    const ProtobufCBinaryData *list = device_property(device, CL_DEVICE_EXTENSIONS);
    AUTO_FREE char *names = list && list->len ? strndup((char *)list->data, list->len) : strdup("");
    char *rest = NULL;
    for (char *name = names ? strtok_r(names, " ", &rest) : NULL; name;
         name = strtok_r(NULL, " ", &rest))
        if (is_offered(name) == offered && !name[word_length(name)])
            fprintf(out, "%s%s", before, name);
    return names;
}

/* Closes `out`, which writes to `*text`. */
static char *finish(FILE *out, char **text, bool ok)
{
    ok &= !ferror(out);
    if (fclose(out) == 0 && ok)
        return *text;
    free(*text);
    return NULL;
}

char *dialect_extensions(cl_device_id device)
{
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return NULL;
    fputs("cl_khr_icd", out);
    return finish(out, &text, write_extensions(out, device, true, " "));
}

/* __OPENCL_C_VERSION__, and the absence of later versions' feature macros, come with -cl-std. */
char *dialect_prelude(const cl_device_id *devices, size_t count)
{
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return NULL;
    fputs("#undef __OPENCL_VERSION__\n#define __OPENCL_VERSION__ 120", out);
    bool ok = true;
    for (size_t i = 0; i < count; i++)
        ok &= write_extensions(out, devices[i], false, "\n#undef ");
    fputc('\n', out);
    return finish(out, &text, ok);
}
