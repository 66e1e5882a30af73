/*
 * The interface between an executor and a loadable plugin: a shared library that runs a job's calls
 * on devmux's memory and streams. It includes nothing of devmux, and is C or C++.
 *
 * A plugin is a folder with a library for each platform that it runs on: host.so, cuda.so, hip.so.
 * Each defines devmux_plugin_open.
 *
 * Later releases may add members at the end of devmux_plugin_services, and together with those at
 * the end of devmux_plugin_call, so the services' `size` tells which the executor has of both. What
 * else a plugin may offer will be further functions that it exports. Any other change, to any of
 * these structs, takes a new DEVMUX_PLUGIN_ABI.
 */
#ifndef DEVMUX_PLUGIN_H
#define DEVMUX_PLUGIN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define DEVMUX_PLUGIN_ABI 1

/*
 * Bytes that the job has declared. The plugin must touch no others of the job's. Where the call has
 * a stream, earlier work on them may still be under way, even on those of the host: only what is
 * queued on that stream comes after it.
 */
typedef struct devmux_plugin_use {
    void *address; /* the device's own kind of pointer, unless `is_on_host` */
    uint64_t size;
    bool is_writable, is_on_host;
} devmux_plugin_use;

/* It lasts, with all that it points to, until `run` returns. The job has chosen all of its data. */
typedef struct devmux_plugin_call {
    const char *operation;
    const devmux_plugin_use *uses;
    size_t use_count;
    const void *data; /* aligned to 8 bytes */
    size_t data_size;
    uint32_t ordinal; /* of the device, as the vendor's library numbers it */
    void *stream;     /* the vendor's, on which the work is to be queued; NULL on the host */
    bool wants_reply;
} devmux_plugin_call;

/*
 * Device memory that a plugin has taken for itself. It is charged to the job whose call took it.
 * Use it only within calls, since between them that job may be suspended.
 */
typedef struct devmux_plugin_block {
    void *address;
    uint64_t size;
    bool is_dirty; /* it may hold another job's data, and must be overwritten before it is read */
} devmux_plugin_block;

/* Why something failed. */
typedef struct devmux_plugin_error {
    int code; /* a devmux_code */
    char message[1024];
} devmux_plugin_error;

/* What the executor does for a plugin. Any thread may call these, while `call` is running. */
typedef struct devmux_plugin_services {
    uint32_t abi;
    uint32_t size; /* of the executor's struct, which may be older and lack the last members */

    /*
     * Waits for the memory, but not for queued work to free some. NULL if the job's quota or the
     * device has no room.
     */
    devmux_plugin_block *(*acquire)(const devmux_plugin_call *call, uint64_t size,
                                    devmux_plugin_error *error);

    /* At any time, once the device has finished with the block. */
    void (*release)(devmux_plugin_block *block);

    /*
     * Only if the call wants a reply. `hand_over` makes the block the next of the reply's tensors,
     * in place of `release`; the job can then read all of it, so a dirty one must be overwritten.
     * `reply` copies the reply's bytes. Each is false past its limit.
     */
    bool (*hand_over)(const devmux_plugin_call *call, devmux_plugin_block *block);
    bool (*reply)(const devmux_plugin_call *call, const void *data, size_t size);

    /*
     * As `acquire`, for a call that is at rest: its stream has finished all that was queued on it,
     * and no thread of the plugin's touches device memory until this returns. On a full device it
     * then waits for the job's turn, and the job may be suspended meanwhile.
     */
    devmux_plugin_block *(*acquire_at_rest)(const devmux_plugin_call *call, uint64_t size,
                                            devmux_plugin_error *error);
} devmux_plugin_services;

typedef struct devmux_plugin {
    uint32_t abi;
    const char *identity; /* for the job to compare with what it expects */

    /*
     * Does the call's work, or queues it on the call's stream. It may block. An executor makes one
     * call at a time, from a thread of the stream's, in each stream's order. On a GPU, that thread
     * has the device current, with its primary context.
     */
    bool (*run)(const devmux_plugin_call *call, devmux_plugin_error *error);
} devmux_plugin;

/* Called once, and may block. Both structs last as long as the process. NULL on failure. */
__attribute__((visibility("default"))) const devmux_plugin *
devmux_plugin_open(const devmux_plugin_services *services, devmux_plugin_error *error);

#ifdef __cplusplus
}
#endif

#endif
