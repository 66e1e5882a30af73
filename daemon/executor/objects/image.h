/* Images: how kernels are to see a tensor's bytes as pixels. The bytes stay the tensor's. */
#pragma once

#include "daemon/executor/core/object.h"
#include "daemon/executor/core/reply.h"
#include "daemon/executor/objects/meter.h"

struct image {
    struct object object;
    struct backend_image *vendor;
    uint64_t bytes;       /* of its pixels */
    struct charge charge; /* for the driver's copy of them, if it needs one */
    struct device *device;
    struct task release;
};

bool image_create(struct call call, const Devmux__Request *request, int fd, struct status *status);
bool image_list_formats(struct call call, const Devmux__Request *request, int fd,
                        struct status *status);

struct launch_images {
    size_t count;
    struct image *each[MAX_ARGUMENTS];
};

/* Checks a launch's images and samplers, and gives the images in order, without holding them. */
bool images_find(struct tenant *tenant, const struct argument *arguments, size_t count,
                 struct launch_images *images, struct status *status);
