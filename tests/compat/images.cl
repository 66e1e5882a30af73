#pragma OPENCL EXTENSION cl_khr_3d_image_writes : enable

#define X get_global_id(0)
#define XY (int2)(X, get_global_id(1))
#define XYZ (int4)(XY, get_global_id(2), 0)
#define DOUBLER(type, at) \
    kernel void double_##type(read_only type##_t from, write_only type##_t to) \
    { \
        write_imagei(to, at, 2 * read_imagei(from, at)); \
    }
DOUBLER(image1d, (int)X)
DOUBLER(image1d_buffer, (int)X)
DOUBLER(image1d_array, XY)
DOUBLER(image2d, XY)
DOUBLER(image2d_array, XYZ)
DOUBLER(image3d, XYZ)

kernel void sample(read_only image2d_t from, sampler_t how, float x, global float4 *to)
{
    *to = read_imagef(from, how, (float2)(x, 0.5f));
}
