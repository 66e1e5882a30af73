/* Boxes. Any thread. */
#include "client/opencl/box.h"

/* x + y * row_pitch + z * slice_pitch. */
static bool locate(const struct box *box, size_t x, size_t y, size_t z, size_t *offset)
{
    return !__builtin_mul_overflow(y, box->row_pitch, &y) &&
           !__builtin_mul_overflow(z, box->slice_pitch, &z) && !__builtin_add_overflow(x, y, &x) &&
           !__builtin_add_overflow(x, z, offset);
}

struct box box_read(const size_t *origin, const size_t *region, size_t row_pitch,
                    size_t slice_pitch)
{
    if (!origin || !region || !region[0] || !region[1] || !region[2])
        return (struct box){0};
    struct box box = {region[0], region[1], region[2], 0, row_pitch ? row_pitch : region[0]};
    size_t slice = 0;
    size_t span = 0;
    if (box.row_pitch < box.width || __builtin_mul_overflow(box.rows, box.row_pitch, &slice))
        return (struct box){0};
    box.slice_pitch = slice_pitch ? slice_pitch : slice;
    bool is_sound = box.slice_pitch >= slice && box.slice_pitch % box.row_pitch == 0 &&
                    locate(&box, origin[0], origin[1], origin[2], &box.offset) &&
                    locate(&box, box.width, box.rows - 1, box.slices - 1, &span) &&
                    box.offset + span >= span;
    return is_sound ? box : (struct box){0};
}

size_t box_span(const struct box *box)
{
    return (box->slices - 1) * box->slice_pitch + (box->rows - 1) * box->row_pitch + box->width;
}

bool box_is_run(const struct box *box)
{
    return box_span(box) == box->width * box->rows * box->slices;
}

void boxes_join_rows(struct box *a, struct box *b)
{
    if (box_is_run(a) && box_is_run(b)) {
        *a = box_of_run(a->offset, box_span(a));
        *b = box_of_run(b->offset, box_span(b));
    }
}

bool box_fits(const struct box *box, size_t size)
{
    return box->width && box->offset <= size && box_span(box) <= size - box->offset;
}

size_t box_row(const struct box *box, size_t row)
{
    return box->offset + row / box->rows * box->slice_pitch + row % box->rows * box->row_pitch;
}

/* Each box's rows are in ascending order, so one pass over both finds any pair that meets. */
bool boxes_overlap(const struct box *a, const struct box *b)
{
    size_t i = 0;
    size_t j = 0;
    while (i < a->rows * a->slices && j < b->rows * b->slices) {
        if (box_row(a, i) + a->width <= box_row(b, j))
            i++;
        else if (box_row(b, j) + b->width <= box_row(a, i))
            j++;
        else
            return true;
    }
    return false;
}
