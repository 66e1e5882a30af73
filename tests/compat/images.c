/* Images and samplers, both in place and as a GPU has them: copied for each launch. */
#include "tests/compat/rig.h"

#define COPIED ONLY_OPENCL "[opencl]\nin_place = no\n"
#define AT(...) ((size_t[3]){__VA_ARGS__})

static const char kernels[] = {
#include "tests/compat/images.cl.inc"
};

static const cl_image_format ints = {CL_RGBA, CL_SIGNED_INT32};

static cl_kernel image_kernel(const char *name)
{
    cl_program program = make_program(kernels);
    ck_cl(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
    return kernel_in(program, name);
}

static cl_mem make_2d(size_t width, size_t height, int *first)
{
    return rig_image(first ? CL_MEM_COPY_HOST_PTR : 0, ints,
                     (cl_image_desc){CL_MEM_OBJECT_IMAGE2D, width, height}, first);
}

static int *read_pixels(cl_mem image, const size_t *region)
{
    int *numbers = count_up(4 * region[0] * region[1] * region[2]);
    ck_cl(clEnqueueReadImage(queue, image, CL_TRUE, AT(0), region, 0, 0, numbers, NO_EVENTS));
    return numbers;
}

static cl_event queue_doubling(cl_command_queue on, const char *type, cl_mem from, cl_mem to,
                               const size_t *region, cl_event wait)
{
    cl_event event = NULL;
    cl_kernel kernel = image_kernel(text_of("double_%s", type));
    ck_cl(clSetKernelArg(kernel, 0, sizeof(cl_mem), &from) |
          clSetKernelArg(kernel, 1, sizeof(cl_mem), &to));
    ck_cl(clEnqueueNDRangeKernel(on, kernel, 3, NULL, region, AT(1, 1, 1), wait != NULL,
                                 wait ? &wait : NULL, &event));
    return rig_keep(event);
}

/* The kernel leaves out the last column, which must keep its pixels. */
static void check_type(const char *name, cl_image_desc shape, const size_t *extent)
{
    size_t count = 4 * extent[0] * extent[1] * extent[2];
    cl_mem images[2];
    for (size_t i = 0; i < LENGTH(images); i++) {
        if (shape.image_type == CL_MEM_OBJECT_IMAGE1D_BUFFER)
            shape.buffer = make_part(rig_buffer(0, 8192, NULL), 4096, 4096);
        images[i] = rig_image(0, ints, shape, NULL);
        ck_cl(clEnqueueWriteImage(queue, images[i], CL_FALSE, AT(0), extent, 0, 0, count_up(count),
                                  NO_EVENTS));
    }
    queue_doubling(queue, name, images[0], images[1], AT(extent[0] - 1, extent[1], extent[2]),
                   NULL);
    ck_cl(clReleaseMemObject(images[0]));
    const int *got = read_pixels(images[1], extent);
    for (size_t i = 0; i < count; i++)
        ck_assert_msg(got[i] == (int)(i / 4 % extent[0] == extent[0] - 1 ? i : 2 * i),
                      "%s has %d at %zu", name, got[i], i);
    if (shape.buffer)
        ck_assert_int_eq(read_int(queue, shape.buffer, 3), 6);
    ck_assert_uint_eq(INFO(cl_mem_object_type, clGetMemObjectInfo, images[1], CL_MEM_TYPE),
                      shape.image_type);
    ck_assert_ptr_eq(INFO(cl_mem, clGetImageInfo, images[1], CL_IMAGE_BUFFER), shape.buffer);
    ck_assert_uint_eq(INFO(size_t, clGetImageInfo, images[1], CL_IMAGE_HEIGHT), shape.image_height);
    ck_assert_uint_eq(INFO(size_t, clGetImageInfo, images[1], CL_IMAGE_DEPTH), shape.image_depth);
    ck_assert_uint_eq(INFO(size_t, clGetImageInfo, images[1], CL_IMAGE_ARRAY_SIZE),
                      shape.image_array_size);
}

static void check_all_types(void)
{
    rig_open();
    check_type("image1d", (cl_image_desc){CL_MEM_OBJECT_IMAGE1D, 5}, AT(5, 1, 1));
    check_type("image1d_buffer", (cl_image_desc){CL_MEM_OBJECT_IMAGE1D_BUFFER, 5}, AT(5, 1, 1));
    check_type("image1d_array", (cl_image_desc){CL_MEM_OBJECT_IMAGE1D_ARRAY, 5, 0, 0, 3},
               AT(5, 3, 1));
    check_type("image2d", (cl_image_desc){CL_MEM_OBJECT_IMAGE2D, 5, 3}, AT(5, 3, 1));
    check_type("image2d_array", (cl_image_desc){CL_MEM_OBJECT_IMAGE2D_ARRAY, 5, 3, 0, 2},
               AT(5, 3, 2));
    check_type("image3d", (cl_image_desc){CL_MEM_OBJECT_IMAGE3D, 5, 3, 2}, AT(5, 3, 2));
}

LONG_TEST(kernels_read_and_write_each_type_of_image, 120)
{
    check_all_types();
}

LONG_TEST(kernels_read_and_write_each_type_of_copied_image, 120)
{
    daemon_start(COPIED);
    check_all_types();
}

static float sample_at(cl_mem image, float x, cl_bool normalized, cl_addressing_mode addressing,
                       cl_filter_mode filter)
{
    cl_kernel kernel = image_kernel("sample");
    cl_mem result = rig_buffer(0, 4 * sizeof(float), NULL);
    cl_sampler sampler = clCreateSampler(context, normalized, addressing, filter, NULL);
    ck_assert_uint_eq(
        INFO(cl_addressing_mode, clGetSamplerInfo, sampler, CL_SAMPLER_ADDRESSING_MODE),
        addressing);
    ck_cl(clSetKernelArg(kernel, 0, sizeof(cl_mem), &image) |
          clSetKernelArg(kernel, 1, sizeof(cl_sampler), &sampler) |
          clSetKernelArg(kernel, 2, sizeof x, &x) |
          clSetKernelArg(kernel, 3, sizeof(cl_mem), &result));
    ck_cl(clEnqueueTask(queue, kernel, NO_EVENTS) | clReleaseSampler(sampler));
    ck_cl(clEnqueueReadBuffer(queue, result, CL_TRUE, 0, sizeof x, &x, NO_EVENTS));
    return x;
}

TEST(each_of_a_samplers_settings_reaches_the_kernel)
{
    rig_open();
    float pixels[][4] = {{1}, {2}, {4}, {8}};
    cl_mem image =
        rig_image(CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, (cl_image_format){CL_RGBA, CL_FLOAT},
                  (cl_image_desc){CL_MEM_OBJECT_IMAGE2D, 4, 1}, pixels);
    ck_assert_float_eq(sample_at(image, 2, CL_FALSE, CL_ADDRESS_NONE, CL_FILTER_NEAREST), 4);
    ck_assert_float_eq(sample_at(image, 2, CL_FALSE, CL_ADDRESS_CLAMP_TO_EDGE, CL_FILTER_LINEAR),
                       3);
    ck_assert_float_eq(sample_at(image, 1.3F, CL_TRUE, CL_ADDRESS_CLAMP_TO_EDGE, CL_FILTER_NEAREST),
                       8);
    ck_assert_float_eq(sample_at(image, 1.3F, CL_TRUE, CL_ADDRESS_CLAMP, CL_FILTER_NEAREST), 0);
    ck_assert_float_eq(sample_at(image, 1.3F, CL_TRUE, CL_ADDRESS_REPEAT, CL_FILTER_NEAREST), 2);
    ck_assert_float_eq(
        sample_at(image, 1.3F, CL_TRUE, CL_ADDRESS_MIRRORED_REPEAT, CL_FILTER_NEAREST), 4);
}

TEST(a_fill_of_an_image_changes_only_its_box)
{
    rig_open();
    size_t count = 4UL * 4 * 7 * 5;
    cl_mem image = rig_image(CL_MEM_COPY_HOST_PTR, ints,
                             (cl_image_desc){CL_MEM_OBJECT_IMAGE3D, 4, 7, 5}, count_up(count));
    ck_cl(clEnqueueFillImage(queue, image, (int[]){-1, -2, -3, -4}, AT(1, 2, 1), AT(2, 5, 3),
                             NO_EVENTS));
    const int *got = read_pixels(image, AT(4, 7, 5));
    for (int i = 0; i < (int)count; i++) {
        int x = i / 4 % 4, y = i / 16 % 7, z = i / 112;
        ck_assert_int_eq(got[i], x >= 1 && x < 3 && y >= 2 && z >= 1 && z < 4 ? -1 - i % 4 : i);
    }
}

TEST(a_fill_converts_its_color_to_the_images_format)
{
    static const float real[] = {0.5F, -2, 2, 0.25F};
    static const int whole[] = {1, -300, 70000, 4};
    static const struct {
        cl_image_format format;
        const void *color;
        const char *pixel;
    } cases[] = {
        {{CL_RGBA, CL_UNORM_INT8}, real, "\x80\0\xFF\x40"},
        {{CL_BGRA, CL_UNORM_INT8}, real, "\xFF\0\x80\x40"},
        {{CL_ARGB, CL_SNORM_INT8}, real, "\x20\x40\x81\x7F"},
        {{CL_A, CL_UNORM_INT16}, real, "\0\x40"},
        {{CL_RGBA, CL_HALF_FLOAT}, real, "\0\x38\0\xC0\0\x40\0\x34"},
        {{CL_RGBA, CL_SIGNED_INT8}, whole, "\1\x80\x7F\4"},
        {{CL_RGBA, CL_UNSIGNED_INT16}, whole, "\1\0\xFF\xFF\xFF\xFF\4\0"},
    };
    rig_open();
    for (size_t i = 0; i < LENGTH(cases); i++) {
        char pixel[16];
        cl_mem image =
            rig_image(0, cases[i].format, (cl_image_desc){CL_MEM_OBJECT_IMAGE1D, 3}, NULL);
        ck_cl(clEnqueueFillImage(queue, image, cases[i].color, AT(1), AT(2, 1, 1), NO_EVENTS));
        ck_cl(
            clEnqueueReadImage(queue, image, CL_TRUE, AT(2), AT(1, 1, 1), 0, 0, pixel, NO_EVENTS));
        size_t size = INFO(size_t, clGetImageInfo, image, CL_IMAGE_ELEMENT_SIZE);
        ck_assert_mem_eq(pixel, cases[i].pixel, size);
    }
}

TEST(pixels_are_copied_between_images_buffers_and_memory_with_pitches)
{
    rig_open();
    cl_mem image = make_2d(4, 4, count_up(64));
    cl_mem layers =
        rig_image(0, ints, (cl_image_desc){CL_MEM_OBJECT_IMAGE1D_ARRAY, 3, 0, 0, 3}, NULL);
    cl_mem buffer = make_counted(64);
    ck_cl(clEnqueueCopyImage(queue, image, image, AT(2, 1), AT(0, 0), AT(2, 2, 1), NO_EVENTS));
    ck_cl(clEnqueueCopyImageToBuffer(queue, image, buffer, AT(0), AT(2, 2, 1), 4, NO_EVENTS));
    ck_assert(read_int(queue, buffer, 0) == 0 && read_int(queue, buffer, 1) == 24 &&
              read_int(queue, buffer, 9) == 40 && read_int(queue, buffer, 17) == 17);
    ck_cl(clEnqueueCopyBufferToImage(queue, buffer, layers, 4, AT(1, 1), AT(2, 2, 1), NO_EVENTS));
    int *got = count_up(32);
    ck_cl(clEnqueueReadImage(queue, layers, CL_TRUE, AT(1, 1), AT(2, 2, 1), 0, 40, got, NO_EVENTS));
    ck_assert(got[0] == 24 && got[7] == 31 && got[8] == 8 && got[10] == 40 && got[18] == 18);
}

TEST(a_map_of_an_image_points_into_the_programs_memory_and_spares_its_gaps)
{
    rig_open();
    int *host = count_up(80);
    size_t row = 0, slice = 0;
    cl_mem image = rig_image(CL_MEM_USE_HOST_PTR, ints,
                             (cl_image_desc){CL_MEM_OBJECT_IMAGE3D, 2, 2, 2, 0, 48, 144}, host);
    ck_assert_int_eq(read_pixels(image, AT(2, 2, 2))[24], 48);
    ck_cl(clEnqueueFillImage(queue, image, (int[]){-1, -1, -1, -1}, AT(0), AT(2, 2, 2), NO_EVENTS));
    int *mapped = clEnqueueMapImage(queue, image, CL_TRUE, CL_MAP_WRITE, AT(1, 0, 1), AT(1, 2, 1),
                                    &row, &slice, NO_EVENTS, NULL);
    ck_assert(mapped == host + 40 && row == 48 && slice == 144);
    ck_assert(mapped[0] == -1 && mapped[4] == 44 && mapped[12] == -1);
    mapped[12] = 7;
    ck_cl(clEnqueueUnmapMemObject(queue, image, mapped, NO_EVENTS));
    const int *got = read_pixels(image, AT(2, 2, 2));
    ck_assert(got[24] == -1 && got[28] == 7);

    cl_mem own = make_2d(4, 4, count_up(64));
    mapped = clEnqueueMapImage(queue, own, CL_TRUE, CL_MAP_READ, AT(1, 1), AT(2, 2, 1), &row, NULL,
                               NO_EVENTS, NULL);
    ck_assert(mapped && mapped[0] == 20 && mapped[row / sizeof(int)] == 36);
}

TEST(wrong_images_and_wrong_uses_of_them_get_the_specifications_errors)
{
    rig_open();
    cl_mem image = make_2d(4, 4, NULL), buffer = make_counted(64);
    cl_image_desc shape = {CL_MEM_OBJECT_IMAGE2D, 4, 4};
    cl_mem bytes =
        rig_image(CL_MEM_WRITE_ONLY, (cl_image_format){CL_RGBA, CL_UNORM_INT8}, shape, NULL);
    cl_mem line = rig_image(0, ints, (cl_image_desc){CL_MEM_OBJECT_IMAGE1D, 4}, NULL);
    const size_t *one = AT(1, 1, 1);
    int *host = count_up(64);
    ck_refused(
        clCreateImage(context, 0, &(cl_image_format){CL_RGB, CL_FLOAT}, &shape, NULL, &error),
        CL_INVALID_IMAGE_FORMAT_DESCRIPTOR);
    ck_refused(clCreateImage(context, 0, &(cl_image_format){CL_RGBx, CL_UNORM_INT_101010}, &shape,
                             NULL, &error),
               CL_IMAGE_FORMAT_NOT_SUPPORTED);
    ck_refused(clCreateImage2D(context, 0, &ints, SIZE_MAX, 2, 0, NULL, &error),
               CL_INVALID_IMAGE_SIZE);
    ck_refused(clCreateImage2D(context, CL_MEM_COPY_HOST_PTR, &ints, 4, 4, 48, host, &error),
               CL_INVALID_IMAGE_SIZE);
    ck_refused(clCreateImage(context, 0, &ints,
                             &(cl_image_desc){CL_MEM_OBJECT_IMAGE1D_BUFFER, 17, .buffer = buffer},
                             NULL, &error),
               CL_INVALID_IMAGE_DESCRIPTOR);
    ck_refused(
        clCreateSampler(context, CL_TRUE, CL_ADDRESS_MIRRORED_REPEAT + 1, CL_FILTER_LINEAR, &error),
        CL_INVALID_VALUE);
    ck_assert_int_eq(clEnqueueReadImage(queue, image, CL_TRUE, AT(4), one, 0, 0, host, NO_EVENTS),
                     CL_INVALID_VALUE);
    ck_assert_int_eq(clEnqueueReadImage(queue, buffer, CL_TRUE, AT(0), one, 0, 0, host, NO_EVENTS),
                     CL_INVALID_MEM_OBJECT);
    ck_assert_int_eq(clEnqueueReadBuffer(queue, image, CL_TRUE, 0, 4, host, NO_EVENTS),
                     CL_INVALID_MEM_OBJECT);
    ck_assert_int_eq(clEnqueueCopyImage(queue, image, bytes, AT(0), AT(0), one, NO_EVENTS),
                     CL_IMAGE_FORMAT_MISMATCH);
    ck_assert_int_eq(
        clEnqueueCopyImage(queue, image, image, AT(0), AT(1, 1), AT(2, 2, 1), NO_EVENTS),
        CL_MEM_COPY_OVERLAP);
    ck_assert_int_eq(
        clEnqueueCopyImageToBuffer(queue, image, buffer, AT(0), one, SIZE_MAX, NO_EVENTS),
        CL_INVALID_VALUE);

    cl_kernel kernel = image_kernel("sample");
    ck_assert_int_eq(clSetKernelArg(kernel, 0, sizeof(cl_mem), &buffer), CL_INVALID_MEM_OBJECT);
    ck_assert_int_eq(clSetKernelArg(kernel, 0, sizeof(cl_mem), &line), CL_INVALID_MEM_OBJECT);
    ck_assert_int_eq(clSetKernelArg(kernel, 0, sizeof(cl_mem), &bytes), CL_INVALID_ARG_VALUE);
    ck_assert_int_eq(clSetKernelArg(kernel, 1, sizeof(cl_mem), &image), CL_INVALID_SAMPLER);
    ck_assert_int_eq(clSetKernelArg(kernel, 3, sizeof(cl_mem), &image), CL_INVALID_MEM_OBJECT);
}

TEST(every_listed_format_makes_an_image)
{
    cl_image_format formats[256];
    cl_uint count = 0;
    rig_open();
    ck_cl(clGetSupportedImageFormats(context, 0, CL_MEM_OBJECT_IMAGE2D, LENGTH(formats), formats,
                                     &count));
    ck_assert_uint_ge(count, 11); /* what the specification asks for */
    for (cl_uint i = 0; i < count; i++)
        rig_image(0, formats[i], (cl_image_desc){CL_MEM_OBJECT_IMAGE2D, 1, 1}, NULL);
}

static void CL_CALLBACK note_message(const char *message, const void *details, size_t size,
                                     void *latest)
{
    (void)details;
    (void)size;
    *(const char **)latest = text_of("%s", message);
}

TEST(an_image_counts_against_the_quota_and_a_copied_one_twice)
{
    setenv("DEVMUX_MEMORY", "7MiB", true);
    for (size_t copies = 1; copies <= 2; copies++) {
        const char *message = "";
        daemon_start(copies == 1 ? ONLY_OPENCL : COPIED);
        rig_open();
        context = rig_keep(clCreateContext(NULL, 1, devices, note_message, &message, NULL));
        for (int round = 0; round < 3; round++) {
            cl_mem first = make_2d(512, 512 / copies, NULL);
            ck_refused(clCreateImage2D(context, 0, &ints, 512, 512 / copies, 0, NULL, &error),
                       CL_MEM_OBJECT_ALLOCATION_FAILURE);
            ck_assert_contains(message, "is 7.0 MiB");
            ck_cl(clReleaseMemObject(first));
        }
        daemon_stop_latest();
    }
}

TEST(a_new_image_has_none_of_another_jobs_pixels)
{
    daemon_start(COPIED);
    rig_open();
    cl_mem secret = make_2d(64, 64, count_up(4UL * 64 * 64));
    cl_event used = queue_doubling(queue, "image2d", secret, secret, AT(1, 1, 1), NULL);
    ck_cl(clWaitForEvents(1, &used) | clReleaseMemObject(secret));
    rig_open();
    cl_mem fresh = make_2d(64, 64, NULL), seen = make_2d(64, 64, NULL);
    queue_doubling(queue, "image2d", fresh, seen, AT(64, 32, 1), NULL);
    const int *got = read_pixels(seen, AT(64, 64, 1));
    int any = 0;
    for (size_t i = 0; i < 4UL * 64 * 64; i++)
        any |= got[i];
    ck_assert_int_eq(any, 0);
}

TEST(images_keep_their_pixels_through_a_suspension)
{
    for (int is_copied = 0; is_copied <= 1; is_copied++) {
        daemon_start(is_copied ? COPIED : ONLY_OPENCL);
        rig_open();
        cl_mem first = make_2d(2, 2, count_up(16)), second = make_2d(2, 2, NULL);
        queue_doubling(queue, "image2d", first, second, AT(2, 2, 1), NULL);
        ck_cl(clFinish(queue));
        const char *self = text_of("%d", (int)getpid());
        ck_assert_int_eq(process_run(ARGV(built("bin/devctl"), "suspend", self)).status, 0);
        ck_assert_contains(process_run(ARGV(built("bin/devctl"), "ps")).out, "suspended");
        queue_doubling(queue, "image2d", second, first, AT(2, 2, 1), NULL);
        ck_assert_int_eq(process_run(ARGV(built("bin/devctl"), "wake", self)).status, 0);
        ck_assert_int_eq(read_pixels(first, AT(2, 2, 1))[15], 60);
        daemon_stop_latest();
    }
}

TEST(an_image_follows_its_commands_between_devices_and_outlasts_its_release)
{
    setenv("POCL_DEVICES", "pthread pthread", true);
    daemon_start(ONLY_OPENCL);
    rig_open();
    cl_mem first = make_2d(2, 2, count_up(16)), second = make_2d(2, 2, NULL),
           third = make_2d(2, 2, NULL);
    cl_event gate = make_user_event();
    cl_event done =
        queue_doubling(make_queue(devices[1], 0), "image2d", first, second, AT(2, 2, 1), gate);
    queue_doubling(queue, "image2d", second, third, AT(2, 2, 1), done);
    ck_cl(clReleaseMemObject(first) | clReleaseMemObject(second));
    ck_cl(clSetUserEventStatus(gate, CL_COMPLETE));
    ck_assert_int_eq(read_pixels(third, AT(2, 2, 1))[15], 60);
}

TEST(a_device_without_images_says_so)
{
    setenv("OPENCL_LAYERS", built("tests/no_images.so"), true);
    daemon_start(ONLY_OPENCL);
    unsetenv("OPENCL_LAYERS");
    rig_open();
    cl_uint count = 1;
    ck_assert(!INFO(cl_bool, clGetDeviceInfo, devices[0], CL_DEVICE_IMAGE_SUPPORT));
    ck_cl(clGetSupportedImageFormats(context, 0, CL_MEM_OBJECT_IMAGE2D, 0, NULL, &count));
    ck_assert_uint_eq(count, 0);
    ck_refused(clCreateImage2D(context, 0, &ints, 4, 4, 0, NULL, &error), CL_INVALID_OPERATION);
    ck_refused(clCreateSampler(context, CL_FALSE, CL_ADDRESS_NONE, CL_FILTER_NEAREST, &error),
               CL_INVALID_OPERATION);
}
