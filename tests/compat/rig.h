/*
 * Being an OpenCL program in a test. The whole test program runs under `devctl exec`, and each
 * test's process starts the loader afresh. Each helper fails the test if its call does.
 */
#pragma once

#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>

#include "tests/harness/process.h"
#include "tests/harness/test.h"

#define ck_cl(call) ck_assert_int_eq(call, CL_SUCCESS)
#define NO_EVENTS 0, NULL, NULL

/* The call, whose last argument is `&error`, makes nothing and sets that error. */
#define ck_refused(call, wanted)         \
    do {                                 \
        cl_int error = CL_SUCCESS;       \
        ck_assert_ptr_null(call);        \
        ck_assert_int_eq(error, wanted); \
    } while (0)

/* The answer of a clGet...Info call, whose arguments up to the query's name follow. */
#define INFO(type, function, ...)                                       \
    ({                                                                  \
        type answer_;                                                   \
        size_t size_ = 0;                                               \
        ck_cl(function(__VA_ARGS__, sizeof answer_, &answer_, &size_)); \
        ck_assert_uint_eq(size_, sizeof answer_);                       \
        answer_;                                                        \
    })
#define TEXT(function, ...)                                      \
    ({                                                           \
        char room_[4096];                                        \
        ck_cl(function(__VA_ARGS__, sizeof room_, room_, NULL)); \
        text_of("%s", room_);                                    \
    })

#define ONLY_OPENCL WITHOUT("cuda") WITHOUT("hip") WITHOUT("host")

/* Set by rig_open: a context over all devices, and a queue on the first. */
extern cl_device_id devices[2];
extern cl_context context;
extern cl_command_queue queue;
void rig_open(void);

/* What is made by these lasts until the test ends, unless the test releases it. */
cl_command_queue make_queue(cl_device_id device, cl_command_queue_properties properties);
cl_mem rig_buffer(cl_mem_flags flags, size_t size, void *host);
cl_mem rig_image(cl_mem_flags flags, cl_image_format format, cl_image_desc shape, void *host);
cl_mem make_part(cl_mem parent, size_t origin, size_t size);
cl_event make_user_event(void);
cl_program make_program(const char *source);
cl_kernel kernel_in(cl_program program, const char *name);

/* For another object that is to last as long. It fails the test for NULL. */
void *rig_keep(void *object);

/* From kernels.cl. */
cl_kernel rig_kernel(const char *name);

/* The numbers from 0. */
int *count_up(size_t count);
cl_mem make_counted(size_t count);
int read_int(cl_command_queue on, cl_mem buffer, size_t index);

/* Queues x = (x + add) * scale over the first `count` numbers, after `wait` unless that is NULL. */
cl_event queue_change(cl_command_queue on, cl_mem buffer, size_t count, int add, float scale,
                      cl_event wait);

cl_int state_of(cl_event event);
