/* Making and finding images. The executor's loop, except `list`, `make` and `release`. */
#include "daemon/executor/objects/image.h"

#include <inttypes.h>

#include "proto/base/heap.h"
#include "proto/base/units.h"

static void release(struct task *task)
{
    struct image *image = CONTAINER_OF(task, struct image, release);
    image->device->backend->images->destroy(image->vendor);
}

static void released(struct task *task)
{
    free(CONTAINER_OF(task, struct image, release));
}

static void destroy(struct object *object)
{
    struct image *image = (struct image *)object;
    meter_refund(&image->charge);
    image->release = (struct task){.run = image->vendor ? release : NULL, .done = released};
    worker_push(&image->device->executor->workers.releaser, &image->release);
}

static const struct object_type image_type = {.name = "image", .destroy = destroy};

static bool check_support(const struct device *device, struct status *status)
{
    return device->backend->images ||
           refuse(status, CODE_UNIMPLEMENTED, "%s has no images or samplers", device->info->id);
}

static bool check_kind(const struct device *device, const Devmux__ImageKind *kind,
                       struct status *status)
{
    return check_support(device, status) &&
           ((kind && kind->access && kind->access <= ACCESS_READ_WRITE) ||
            invalid(status, "an image's access is 1, 2 or 3"));
}

struct listing {
    struct task task;
    struct call call;
    Devmux__ImageKind kind;
    Devmux__ImageFormats formats;
};

static void list(struct task *task)
{
    struct listing *listing = (struct listing *)task;
    const struct device *device = listing->call.tenant->device;
    device->backend->images->list_formats(device->vendor, &listing->kind, &listing->formats);
}

static void listed(struct task *task)
{
    AUTO_FREE struct listing *listing = (struct listing *)task;
    call_answer(listing->call, &REPLY(IMAGE_FORMATS, image_formats, &listing->formats), NULL);
    free(listing->formats.channel_orders);
    free(listing->formats.channel_types);
}

bool image_list_formats(struct call call, const Devmux__Request *request, int fd,
                        struct status *status)
{
    (void)fd;
    if (!check_kind(call.tenant->device, request->list_image_formats, status))
        return false;
    struct listing *listing = NEW(struct listing);
    *listing = (struct listing){{.run = list, .done = listed},
                                call,
                                *request->list_image_formats,
                                DEVMUX__IMAGE_FORMATS__INIT};
    worker_push(&call.attachment->executor->workers.housekeeper, &listing->task);
    return true;
}

/* A CreateImage request, until it is answered. */
struct creation {
    struct task task;
    struct call call;
    Devmux__CreateImage wanted;
    Devmux__ImageKind kind; /* of `wanted` */
    struct image *image;
    struct charge charge;
    struct status failure;
};

static void make(struct task *task)
{
    struct creation *creation = (struct creation *)task;
    const struct device *device = creation->image->device;
    (void)device->backend->images->create(device->vendor, &creation->wanted,
                                          &creation->image->vendor, &creation->failure);
}

static void finish(struct task *task)
{
    AUTO_FREE struct creation *creation = (struct creation *)task;
    struct image *image = creation->image;
    bool ok = image->vendor;
    if (ok)
        ok = object_publish(&image->object, creation->wanted.handle, &creation->failure);
    else
        object_release(&image->object);
    call_answer(creation->call, NULL, ok ? NULL : &creation->failure);
}

static void charged(struct charge *charge, const struct status *refusal)
{
    struct creation *creation = CONTAINER_OF(charge, struct creation, charge);
    creation->image->charge = *charge;
    if (!refusal) {
        worker_push(&creation->call.attachment->executor->workers.housekeeper, &creation->task);
        return;
    }
    creation->failure = *refusal;
    status_prefix(&creation->failure, "the driver's own copy of an image");
    finish(&creation->task);
}

bool image_create(struct call call, const Devmux__Request *request, int fd, struct status *status)
{
    (void)fd;
    const Devmux__CreateImage *wanted = request->create_image;
    struct device *device = call.tenant->device;
    uint64_t bytes = 0;
    if (!check_kind(device, wanted->kind, status))
        return false;
    if (__builtin_mul_overflow(wanted->width, wanted->pixel_bytes, &bytes) ||
        __builtin_mul_overflow(bytes, wanted->height, &bytes) ||
        __builtin_mul_overflow(bytes, wanted->depth, &bytes) || !bytes ||
        bytes > device->info->max_tensor_bytes)
        return invalid(status, "an image has from 1 byte to %s",
                       format_size(device->info->max_tensor_bytes).text);

    struct image *image = NEW(struct image);
    *image = (struct image){.bytes = bytes, .device = device};
    object_init(&image->object, &image_type, call.tenant);
    struct creation *creation = NEW(struct creation);
    *creation =
        (struct creation){{.run = make, .done = finish}, call, *wanted, *wanted->kind, image};
    creation->wanted.kind = &creation->kind;
    meter_charge_overhead(call.tenant, &creation->charge,
                          device->backend->images->are_copies(device->vendor) ? bytes : 0, charged);
    return true;
}

/* The back end gives an image one set of pixels at a time. */
static bool check_repeats(const struct argument *arguments, size_t last, struct status *status)
{
    const struct argument *again = &arguments[last];
    for (const struct argument *each = arguments; each < again; each++)
        if (each->image == again->image &&
            (each->handle != again->handle || each->offset != again->offset))
            return invalid(status, "argument %zu has the image of an earlier one, with other bytes",
                           last + 1);
    return true;
}

bool images_find(struct tenant *tenant, const struct argument *arguments, size_t count,
                 struct launch_images *images, struct status *status)
{
    images->count = 0;
    for (size_t i = 0; i < count; i++) {
        if (arguments[i].kind == ARGUMENT_SAMPLER && !check_support(tenant->device, status))
            return false;
        if (arguments[i].kind != ARGUMENT_IMAGE)
            continue;
        struct image *image =
            (struct image *)object_find_on(tenant, arguments[i].image, &image_type, status);
        if (!image || !check_repeats(arguments, i, status))
            return false;
        if (image->bytes != arguments[i].size)
            return invalid(status, "argument %zu has %" PRIu64 " bytes, and its image has %" PRIu64,
                           i + 1, arguments[i].size, image->bytes);
        images->each[images->count++] = image;
    }
    return true;
}
