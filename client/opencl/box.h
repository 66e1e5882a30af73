/* The geometry of OpenCL's rectangular copies. A plain copy is a box of one row. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct box {
    size_t width, rows, slices; /* the width in bytes */
    size_t offset, row_pitch, slice_pitch;
};

static inline struct box box_of_run(size_t offset, size_t size)
{
    return (struct box){size, 1, 1, offset, size, size};
}

/* From a call's parameters. It has no width if they make no box, or one that ends past SIZE_MAX. */
struct box box_read(const size_t *origin, const size_t *region, size_t row_pitch,
                    size_t slice_pitch);

/* Of the same extents, with nothing between its rows. */
static inline struct box box_packed(const struct box *like, size_t offset)
{
    return (struct box){like->width, like->rows,  like->slices,
                        offset,      like->width, like->width * like->rows};
}

/* Whether its rows are one run of bytes. */
bool box_is_run(const struct box *box);

/* Makes the two sides of a copy one row each, if both are runs. */
void boxes_join_rows(struct box *a, struct box *b);

/* From its first byte to its last. */
size_t box_span(const struct box *box);

/* Whether it has bytes, and all lie below `size`. */
bool box_fits(const struct box *box, size_t size);

/* Where a row starts. Rows are counted through all slices. */
size_t box_row(const struct box *box, size_t row);

/* Whether they have a byte in common. */
bool boxes_overlap(const struct box *a, const struct box *b);
