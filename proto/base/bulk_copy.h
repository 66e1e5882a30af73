/* Copying a piece of something that is too large for the caches. */
#pragma once

#include <stddef.h>

/* As memcpy, but writes past the caches, as that does only when it is given the whole. */
void *bulk_copy(void *target, const void *source, size_t size);
