/* Writing and reading the 64-bit words that a torch job and its plugin exchange. */
#pragma once

#include <c10/util/ArrayRef.h>
#include <c10/util/Exception.h>
#include <c10/util/SmallVector.h>

#include <cstring>
#include <string_view>

namespace devmux
{

using Word = int64_t;
using Words = c10::SmallVector<Word, 96>; /* most messages need no allocation */
using Span = c10::ArrayRef<Word>;

inline void append(Words &words, Span more)
{
    size_t start = words.size();
    words.resize_for_overwrite(start + more.size());
    /* Most are a few words, for which a call of memcpy takes longer. */
    for (Word *to = &words.data()[start]; Word word : more)
        *to++ = word;
}

inline void append_bytes(Words &words, const void *bytes, size_t size)
{
    words.push_back(static_cast<Word>(size));
    size_t start = words.size();
    words.resize(start + (size + sizeof(Word) - 1) / sizeof(Word));
    if (size)
        std::memcpy(&words[start], bytes, size);
}

/* It throws at the end of its words, so a reader needs no checks of its own. */
class Reader
{
  public:
    explicit Reader(Span words) : rest(words)
    {
    }

    Span span(uint64_t count)
    {
        TORCH_CHECK(count <= rest.size(), "the message is cut short");
        Span taken(rest.data(), count);
        rest = Span(rest.data() + count, rest.size() - count);
        return taken;
    }

    Word word()
    {
        return span(1)[0];
    }

    /* Of things that each take a word at least. */
    size_t count()
    {
        auto value = static_cast<uint64_t>(word());
        TORCH_CHECK(value <= rest.size(), "the message is cut short");
        return value;
    }

    std::string_view bytes()
    {
        auto size = static_cast<uint64_t>(word());
        Span words = span(size / sizeof(Word) + (size % sizeof(Word) != 0));
        return {reinterpret_cast<const char *>(words.data()), size};
    }

    Span rest;
};

} // namespace devmux
