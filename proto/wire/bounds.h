/* The protocol's version, and the limits that both of its sides check. */
#pragma once

#define DEVMUX_RELEASE "0.2.0"
#define SYSTEM_SOCKET "/run/devmux/devmux.sock"
#define SYSTEM_ADMIN_SOCKET "/run/devmux-admin/devmux.sock"
#define ADMIN_SUFFIX ".admin" /* of the administrators' socket beside any other */

enum {
    PROTOCOL_VERSION = 1,
    FEATURE_RING = 1 << 0,
    DEFAULT_TIMEOUT_SECONDS = 60, /* for a silent supervisor: enough for it to be started again */

    MAX_CONTROL_FRAME = 64 << 10, /* a request to the supervisor */
    MAX_FRAME = 80 << 20,         /* any other frame on a socket */
    MAX_RING_FRAME = 32 << 10,

    MAX_NAME = 255, /* of a device, group, header, source or label */
    MAX_KERNEL_NAME = 4095,
    MAX_RANK = 254,
    MAX_STREAMS = 256,      /* per attachment */
    MAX_QUEUE_DEPTH = 2048, /* unfinished commands per stream */
    MAX_OBJECTS = 1 << 22,  /* per attachment */
    MAX_BUFFERS = 4096,     /* per attachment */
    MAX_CALLS = 1024,       /* unanswered, per connection */

    MAX_EXECUTOR_DEVICES = 16,
    MAX_WEIGHT = 10000,
    MAX_KEPT_EVENTS = 1024,
    MAX_GRANTS = 4096,
    MAX_GRANT_NAME = 63,
    MAX_GRANT_SHARES = 64,
    WHOLE_DEVICE = 1000000,  /* device time is counted in millionths */
    MAX_RESOURCES = 1 << 16, /* per device of an executor */
    MAX_MODEL_METADATA = 1 << 20,
    MAX_PACKED_BYTES = 1 << 20, /* of a sealed tensor that shares a slab with others */

    MAX_GRAPH_NODES = 1 << 16,
    MAX_KEPT_GRAPH_NODES = 1 << 20, /* per attachment */
    MAX_GRAPH_VARIABLES = 1024,
    MAX_GRAPH_LANES = 4,
    /* A stream below MAX_QUEUE_DEPTH takes a whole replay, and then still the resets that renew
     * it and give it up. */
    MAX_RESET_DEPTH = MAX_QUEUE_DEPTH + MAX_GRAPH_NODES + 4,
    /* A replay needs fewer unfinished commands than this on all the attachment's streams. */
    MAX_REPLAY_BACKLOG = 4 * MAX_GRAPH_NODES,

    MAX_ARGUMENTS = 256,
    MAX_VALUE_BYTES = 4096, /* by-value arguments of one launch, in all */
    MAX_PATTERN = 128,

    MAX_PLUGIN_PATH = 1023,
    MAX_CALL_USES = 1 << 16,     /* of a plugin call, and the tensors of its reply */
    MAX_CALL_BYTES = 16 << 20,   /* with its uses */
    MAX_CALL_BACKLOG = 64 << 20, /* per attachment, of unfinished calls past one frame */
    MAX_CALL_REPLY = 8 << 20,

    MAX_SOURCE_BYTES = 64 << 20, /* with its headers */
    MAX_SOURCE_ITEMS = 4096,     /* headers, defines, flags or instantiations, each */
    MAX_BUILD_LOG = 1 << 20,
    MAX_WAITING_SOURCE_BYTES = 4 * MAX_SOURCE_BYTES, /* per device of an attachment */
    DEFAULT_COMPILE_SECONDS = 600,
};

/* TensorFlow's DeviceOptions word. */
enum {
    DRIVER_KEEP_STACK = 0x1,
    DRIVER_WAIT_SPIN = 0x2,
    DRIVER_WAIT_YIELD = 0x4,
    DRIVER_WAIT_BLOCK = 0x8,
    DRIVER_FLAGS_ALL = 0xF,
};
