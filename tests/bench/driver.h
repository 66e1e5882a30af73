/*
 * One way to reach a device: through devmux, or directly on a vendor's API. A direct driver is the
 * baseline, so it does each thing as a good program that owned the device would.
 */
#pragma once

#include "client/examples/train/model.h"
#include "proto/base/status.h"

enum {
    SESSION_KERNELS = MODEL_KERNELS,
    SESSION_TENSORS = MODEL_TENSORS,
    SESSION_SLOTS = 2 /* also the most host buffers */
};

/* An open device, with tables of kernels and tensors. Each driver has its own. */
struct session;

/* A batch on its way to `tensor`, from a host buffer. */
struct upload {
    int slot, tensor;
    const void *data;
    size_t size;
};

struct driver {
    bool (*open)(const devmux_device_info *info, struct session **session, struct status *status);

    /* Waits for the session's work, and frees all that was made in it. */
    void (*close)(struct session *session);

    /* Once in a session. The source is portable, and kernel i is the one called names[i]. */
    bool (*compile)(struct session *session, const char *source, const char *const *names,
                    int count, struct status *status);

    bool (*tensor_create)(struct session *session, int tensor, struct layout layout,
                          struct status *status);

    void (*tensor_destroy)(struct session *session, int tensor);

    /* The host memory that the device copies fastest. */
    bool (*buffer_create)(struct session *session, size_t size, void **data, struct status *status);

    /* Each returns when the copy is done. No other work is in flight. */
    bool (*write)(struct session *session, int tensor, const void *data, size_t size,
                  struct status *status);
    bool (*read)(struct session *session, int tensor, void *data, size_t size,
                 struct status *status);

    /* Queues it on the compute stream. */
    bool (*launch)(struct session *session, const struct launch *launch, struct status *status);

    /*
     * Only devmux has these. The launches between the first two are recorded and not run, once in a
     * session. A replay queues them on the compute stream.
     */
    bool (*record_begin)(struct session *session, struct status *status);
    bool (*record_end)(struct session *session, struct status *status);
    bool (*replay)(struct session *session, struct status *status);

    /* Waits for the compute stream. */
    bool (*sync)(struct session *session, struct status *status);

    /*
     * Queues an upload on a stream of its own, and the launches that read it on the compute stream.
     * The upload waits for the slot's previous step, and may overlap the other slot's.
     */
    bool (*step)(struct session *session, const struct upload *upload, const struct step *step,
                 struct status *status);

    /* Waits for the slot's latest upload, if it has had one. */
    bool (*slot_wait)(struct session *session, int slot, struct status *status);
};

extern const struct driver devmux_driver, gpu_driver, opencl_driver, icd_driver, peer_driver;

/* NULL for a platform that has no baseline. */
const struct driver *direct_driver_for(const devmux_device_info *info);

/* As devmux_driver's `open`, but on a new executor of its own. */
bool session_open_private(const devmux_device_info *info, struct session **session,
                          struct status *status);

/* Of a session of devmux_driver's. */
devmux_device *session_device(const struct session *session);

/*
 * On a session of devmux_driver's: a trace listener for its platform. Stopping gives the number of
 * launches that it heard, plus the events that it lost.
 */
bool session_listen(struct session *session, struct status *status);
uint64_t session_stop_listening(struct session *session);

/* True for DEVMUX_OK; otherwise the status gets devmux_last_error(). */
bool devmux_check(devmux_code code, struct status *status);
