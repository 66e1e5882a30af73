/* What the executor has said of each signature: the promise that later calls can make. */
#pragma once

#include <memory>
#include <vector>

#include "proto/torch/words.h"

namespace devmux
{

struct Known {
    std::vector<Word> signature, promise;
    size_t scratch_bytes;
};

uint64_t hash_signature(Span signature, int device);

/* NULL if it is new, or has been forgotten. */
std::shared_ptr<const Known> find_signature(uint64_t hash, Span signature);
void remember_signature(uint64_t hash, std::shared_ptr<const Known> known);

/* Of all that it holds. */
size_t signature_cache_bytes();

} // namespace devmux
