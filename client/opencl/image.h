/* Images. All but a launch treats one as the buffer that has its pixels. */
#pragma once

#include "client/opencl/memory.h"

/* As memory_check_buffer. Like the next four, it needs no lock. */
cl_int image_check(cl_command_queue queue, cl_mem memory);

/* Those pixels' bytes. It has no width if `memory` is no image, or does not have them. */
struct box image_box(cl_mem memory, const size_t *origin, const size_t *region);

/* Where a box of the image lies in the program's memory. It has no width if the pitches are wrong.
 */
struct box image_host_box(cl_mem memory, const struct box *box, size_t row_pitch,
                          size_t slice_pitch);

/* As the program is told it: 0 unless the image has slices or layers. */
size_t image_slice_pitch(const struct image *image);

/* False if the name is that of another type of image. */
bool image_fits_type(const struct image *image, const char *type_name);

/* Its wire handle on that member, or 0. Waits only the first time. */
uint64_t image_handle_on(cl_mem memory, int member, struct status *status);
