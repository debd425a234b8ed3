// The server's buffer for a reply, and the JSON of scalars.
#pragma once
#include <sanitizer/asan_interface.h>
#include <sys/mman.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "sagkit_reflection.hpp"

namespace sagkit {

constexpr size_t MAX_TEXT = 1 << 16;
constexpr int MAX_WRITTEN_DEPTH = 40;

// Zeroed memory that is no part of the state which `restore_state` resets.
template <class T> T* mapped(size_t count = 1, int sharing = MAP_PRIVATE) {
    return (T*) mmap(nullptr, count * sizeof(T), PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS | MAP_NORESERVE, -1,
                     0);
}

struct {
    char* text;
    size_t size, limit;
    bool is_too_long;
    struct {
        const void* object;
        Fields fields;
    } open_objects[MAX_WRITTEN_DEPTH];
    int depth;
} out;

bool has_room(size_t items) { return !(out.is_too_long |= items > out.limit || out.size + items > out.limit); }

SAGKIT_HOT void put(const char* json) {
    for (; *json && !(out.is_too_long |= out.size >= out.limit); json++) out.text[out.size++] = *json;
}

void close(const char* brackets) {
    out.size -= out.text[out.size - 1] == ',';
    put(brackets);
}

SAGKIT_HOT void put_integer(__int128 value) {
    char digits[42], *start = digits + sizeof digits;
    unsigned __int128 rest = value < 0 ? -(unsigned __int128) value : value;
    *--start = 0;
    do *--start = '0' + rest % 10;
    while (rest /= 10);
    if (value < 0) *--start = '-';
    put(start);
}

void put_decimal(double value) {
    if (value != value) return put("NaN");
    if (__builtin_isinf(value)) return put(value < 0 ? "-Infinity" : "Infinity");
    char digits[32];
    snprintf(digits, sizeof digits, "%.16e", value);
    put(digits);
}

bool is_utf8(const unsigned char* text, size_t size) {
    for (size_t at = 0; at < size;) {
        int first = text[at++], more = first < 0x80 ? 0 : first < 0xe0 ? 1 : first < 0xf0 ? 2 : 3;
        if (more && (first < 0xc2 || first > 0xf4 || at + more > size)) return false;
        int low = first == 0xe0   ? 0xa0
                  : first == 0xf0 ? 0x90
                                  : 0x80,
            high = first == 0xed   ? 0x9f
                   : first == 0xf4 ? 0x8f
                                   : 0xbf;
        for (; more--; at++, low = 0x80, high = 0xbf)
            if (text[at] < low || text[at] > high) return false;
    }
    return true;
}

// Text that is not UTF-8 has a character for each byte.
void put_string(const char* text, size_t size) {
    if (!has_room(size)) return;
    if (size && !is_readable(text, size)) fail("it leaves a string whose memory is not there");
    bool is_binary = !is_utf8((const unsigned char*) text, size);
    put("\"");
    for (size_t at = 0; at < size; at++) {
        unsigned char code = text[at];
        char piece[8] = {text[at]};
        if (code < 32 || code == '"' || code == '\\' || (code > 127 && is_binary)) snprintf(piece, 8, "\\u%04x", code);
        put(piece);
    }
    put("\"");
}

bool is_readable(const void* start, size_t size) {
    size_t address = (size_t) start;
    return address >= 4096 && address + size > address && !__asan_region_is_poisoned((void*) start, size);
}

// A pointer into a buffer need not be followed by a zero.
void put_c_string(const char* text) {
    if (long length = length_of(text, 1); length >= 0) return put_string(text, length);
    size_t size = 0;
    while (is_readable(text + size, 1) && text[size]) size++;
    size || is_readable(text, 1) ? put_string(text, size) : put_opaque();
}

void put_opaque() { put("{\"opaque\":true}"); }

void put_enum(const Enum& type, Number value) {
    for (size_t at = 0; at < type.count; at++)
        if (type.constants[at].value == value) {
            put("{\"enum\":\""), put(type.constants[at].name), put("\",\"type\":\""), put(type.name);
            return put("\",\"value\":"), put_integer(value), put("}");
        }
    put_integer(value);  // Flags that were combined.
}

void put_field(const char* name, const void* value, Write write) {
    put("\""), put(name), put("\":"), write(value), put(",");
}

void put_object(const void* object, Fields fields) {
    bool is_cut = out.depth == MAX_WRITTEN_DEPTH || out.is_too_long;
    for (int at = 0; at < out.depth; at++)
        is_cut |= out.open_objects[at].object == object && out.open_objects[at].fields == fields;
    if (is_cut) return put_opaque();
    out.open_objects[out.depth++] = {object, fields};
    put("{\"object\":{"), fields(object, put_field), close("}}");
    out.depth--;
}

void describe_integer(const char* kind, __int128 low, __int128 high) {
    put("{\"kind\":\""), put(kind), put("\",\"low\":"), put_integer(low), put(",\"high\":"), put_integer(high),
        put("}");
}

// The type is in the compiler's name for a function, as in `describe_unknown() [with T = std::ostream]`.
void describe_unknown(const char* function_of_type) {
    const char* name = strstr(function_of_type, "T = ") + 4;
    char plain[256];
    size_t size = 0;
    while (name[1] && size < sizeof plain) {
        int skipped = 0;
        for (const char* noise : (const char*[]) {"unit_%*d::%n", "{anonymous}::%n", "__cxx11::%n"})
            if (!skipped) sscanf(name, noise, &skipped);
        skipped ? void(name += skipped) : void(plain[size++] = *name++);
    }
    put("{\"kind\":\"unknown\",\"name\":"), put_string(plain, size), put("}");
}

}  // namespace sagkit
