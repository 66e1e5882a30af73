/* Gathering the pieces of large plugin calls. The executor's loop. */
#include "daemon/executor/objects/call_head.h"

#include <sys/param.h>

#include "proto/base/heap.h"

static void destroy(struct object *object)
{
    struct call_head *head = (struct call_head *)object;
    object->tenant->attachment->call_head_bytes -= head->size;
    free(head->bytes);
    free(head);
}

static const struct object_type head_type = {.name = "start of a call", .destroy = destroy};

bool call_head_extend(struct attachment *attachment, const Devmux__Request *request,
                      struct status *status)
{
    const Devmux__CallPiece *piece = request->call_piece;
    struct call_head *head =
        (struct call_head *)object_find(attachment, piece->head, &head_type, status);
    if (!head) {
        head = NEW(struct call_head);
        object_init(&head->object, &head_type, attachment->tenants);
        if (!object_publish(&head->object, piece->head, status))
            return false;
    }
    if (!piece->bytes.len)
        return true;
    if (piece->bytes.len > MAX_CALL_BYTES - head->size ||
        piece->bytes.len > MAX_CALL_BACKLOG - attachment->call_head_bytes)
        return over_limit(status,
                          "a plugin call has at most %d MiB, and all unfinished ones %d MiB",
                          MAX_CALL_BYTES >> 20, MAX_CALL_BACKLOG >> 20);
    if (piece->bytes.len > head->capacity - head->size) {
        head->capacity = MIN(2 * (head->size + piece->bytes.len), MAX_CALL_BYTES);
        head->bytes = must(realloc(head->bytes, head->capacity));
    }
    memcpy(head->bytes + head->size, piece->bytes.data, piece->bytes.len);
    head->size += piece->bytes.len;
    attachment->call_head_bytes += piece->bytes.len;
    return true;
}

struct call_head *call_head_take(struct attachment *attachment, uint64_t handle,
                                 struct status *status)
{
    struct object *object = object_find(attachment, handle, &head_type, status);
    if (object)
        object_withdraw(object_hold(object));
    return (struct call_head *)object;
}

struct object *call_head_empty(struct call_head *head)
{
    free(head->bytes);
    head->bytes = NULL;
    return &head->object;
}
