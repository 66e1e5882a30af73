/* Checking resources' names. Any thread. */
#include "proto/model/resource_name.h"

#include <stdio.h>
#include <string.h>

#include "proto/base/text.h"
#include "proto/wire/bounds.h"

static bool check(const char *whose, const char *name, struct status *status)
{
    char clean[MAX_NAME + 1];
    snprintf(clean, sizeof clean, "%s", name);
    text_clean(clean, TEXT_ONE_LINE);
    return (*name && strcmp(clean, name) == 0) ||
           invalid(status, "a %s's name is printable UTF-8 of 1 to %d bytes", whose, MAX_NAME);
}

bool container_name_check(const char *container, struct status *status)
{
    return check("container", container, status);
}

bool resource_name_check(const char *name, struct status *status)
{
    return check("resource", name, status);
}

bool model_metadata_check(const char *metadata, struct status *status)
{
    return strlen(metadata) <= MAX_MODEL_METADATA ||
           over_limit(status, "a model's metadata has at most %d bytes", MAX_MODEL_METADATA);
}

struct status resource_full_name(const char *container, const char *name, const char *device)
{
    struct status full;
    status_set(&full, CODE_OK, REASON_NONE,
               strcmp(container, DEFAULT_CONTAINER) == 0 ? "'%s' on %s"
                                                         : "'%s' on %s in container '%s'",
               name, device, container);
    return full;
}

bool resource_refuse_taken(const char *container, const char *name, const char *device,
                           struct status *status)
{
    if (!name)
        return fail(status, CODE_ALREADY_EXISTS, "container '%s' on %s already has tensors",
                    container, device);
    return fail(status, CODE_ALREADY_EXISTS, "a tensor %s already exists",
                resource_full_name(container, name, device).message);
}
