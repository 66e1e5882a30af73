/* Copying with non-temporal stores. Any thread. */
#include "proto/base/bulk_copy.h"

#include <stdint.h>
#include <string.h>

#ifdef __SSE2__
#include <emmintrin.h>

enum {
    LINE = 64,
    PAGE = 4096
};

static void copy_line(__m128i *to, const __m128i *from)
{
    __m128i a = _mm_loadu_si128(from);
    __m128i b = _mm_loadu_si128(from + 1);
    __m128i c = _mm_loadu_si128(from + 2);
    __m128i d = _mm_loadu_si128(from + 3);
    _mm_stream_si128(to, a);
    _mm_stream_si128(to + 1, b);
    _mm_stream_si128(to + 2, c);
    _mm_stream_si128(to + 3, d);
}

void *bulk_copy(void *target, const void *source, size_t size)
{
    char *to = target;
    const char *from = source;
    /* Four pages by turns keep four of a Xeon's prefetch streams going, and slow an EPYC down. */
    const size_t block = __builtin_cpu_is("intel") ? 4 * PAGE : PAGE;
    size_t done = size < block ? 0 : -(uintptr_t)to % LINE;
    memcpy(to, from, done);
    for (; size - done >= block; done += block)
        for (size_t line = done; line < done + PAGE; line += LINE)
            for (size_t at = line; at < line + block; at += PAGE)
                copy_line((void *)(to + at), (const void *)(from + at));
    _mm_sfence();
    memcpy(to + done, from + done, size - done);
    return target;
}
#else
void *bulk_copy(void *target, const void *source, size_t size)
{
    return memcpy(target, source, size);
}
#endif
