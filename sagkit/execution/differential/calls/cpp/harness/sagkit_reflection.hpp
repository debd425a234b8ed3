// What the code of `reflection.py` uses. Every translation unit starts with this, so it includes little.
#pragma once
#include "sagkit_probes.hpp"
#include "sagkit_runtime.hpp"

namespace sagkit {

template <class...> struct Tag {};

using Number = long long;
struct Constant {
    const char* name;
    Number value;
};
struct Enum {
    const char* name;
    const Constant* constants;
    size_t count;
};
void put_enum(const Enum&, Number value);

// A way to build an object: the parameters' names as a JSON array, and a function type that has their types.
template <size_t Size> struct Names {
    char json[Size];
    constexpr Names(const char (&text)[Size]) {
        for (size_t at = 0; at < Size; at++) json[at] = text[at];
    }
};
template <Names, class Signature> struct Constructor;

template <class T> void visit_field(Visit, const char* name, const T& value);
template <class Base, class T> void visit_base(Visit, const T& object);

}  // namespace sagkit
