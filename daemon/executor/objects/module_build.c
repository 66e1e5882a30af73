/* Compiling so that no cache hides a change to a file. The builder's thread. */
#include "daemon/executor/objects/module_build.h"

#include "backends/source_salt.h"
#include "daemon/executor/base/broken_includes.h"
#include "proto/base/heap.h"
#include "proto/base/text.h"
#include "proto/wire/frame.h"

static struct build_result compile(const struct device *device, const Devmux__Source *source)
{
    struct build_result result = {0};
    struct status status;
    if (!device->backend->module_build(device->vendor, source, &result.vendor, &result.log,
                                       &status))
        *(result.failure = NEW(struct status)) = status;
    if (result.log) {
        result.log[strnlen(result.log, MAX_BUILD_LOG)] = '\0';
        text_clean(result.log, TEXT_LINES);
    }
    return result;
}

static struct build_result compile_afresh(const struct device *device, const Devmux__Source *source)
{
    Devmux__Source *salted = must(message_clone(source));
    if (!salted->n_units)
        source_add_salt(&salted->code);
    for (size_t i = 0; i < salted->n_units; i++)
        source_add_salt(&salted->units[i]->code);
    struct build_result result = compile(device, salted);
    result.reads_files = true;
    message_free(salted);
    return result;
}

struct build_result module_build_source(const struct device *device, const Devmux__Source *source)
{
    bool is_native = source->language == DEVMUX__LANGUAGE__LANGUAGE_NATIVE;
    CLEANUP(includes_restore) struct broken_includes broken = {0};
    enum file_use use =
        includes_break(source, is_native ? device->backend->built_in_headers : NULL, &broken);
    if (use != READS_FILES) {
        struct build_result result = compile(device, source);
        if (use == READS_NO_FILE || !result.failure ||
            result.failure->code != CODE_INVALID_ARGUMENT)
            return result;
        free(result.failure);
        free(result.log);
    }
    includes_restore(&broken);
    return compile_afresh(device, source);
}
