/* Salting a module's text. Any thread. */
#include "backends/source_salt.h"

#include <inttypes.h>
#include <sys/random.h>

#include "proto/base/heap.h"

#define SALT_END " is salt"

void source_add_salt(ProtobufCBinaryData *code)
{
    uint64_t salt[2];
    char *text = NULL;
    if (getentropy(salt, sizeof salt) < 0)
        abort();
    int length = asprintf(&text, "%.*s\n\n// %016" PRIx64 "%016" PRIx64 SALT_END, (int)code->len,
                          (char *)code->data, salt[0], salt[1]);
    free(code->data);
    *code = (ProtobufCBinaryData){(size_t)length, must(length < 0 ? NULL : text)};
}

bool source_is_salted(const Devmux__Source *source)
{
    const size_t size = strlen(SALT_END);
    return source->code.len >= size &&
           memcmp(source->code.data + source->code.len - size, SALT_END, size) == 0;
}
