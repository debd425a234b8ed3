// What the server, which is compiled apart, shares with the templates that read and write each type.
#pragma once
#include <cstddef>

namespace sagkit {

using Write = void (*)(const void* value);
using Visit = void (*)(const char* name, const void* value, Write);
using Fields = void (*)(const void* object, Visit);

// A parameter's or a receiver's type. One that no input can be made for has only `describe`.
struct Type {
    void (*describe)();
    void* (*read)();
    Write write;
    Fields fields;
};

// A function that requests can name. `parameters` ends with a null.
struct Callee {
    int address, unit;
    const Type* receiver;
    const Type* const* parameters;
    void (*call)(void* receiver, void** arguments);
    Callee* next;
    Callee(int address, int unit, const Type*, const Type* const*, void (*)(void*, void**));
};

// A global variable or a static field.
struct Global {
    int unit;
    void (*visit)(Visit);
    Global* next;
    Global(int unit, void (*)(Visit));
};

// The request's values.
long double read_number();
size_t read_count();
// Memory with nothing valid near it. The sanitizer's own margins are so narrow that an index can reach over them.
void* guarded(size_t size);
void forbid(const void* start, size_t size);
// How many items an argument's array was given. It is -1 for any other pointer.
void set_length(const void* items, size_t item_size, size_t length);
long length_of(const void* items, size_t item_size);

// The reply's JSON. A comma before a closing bracket is dropped.
void put(const char* json);
void put_integer(__int128);
void put_decimal(double);
void put_string(const char* text, size_t size);
void put_c_string(const char* text);
void put_field(const char* name, const void* value, Write);
void put_object(const void* object, Fields);
void put_opaque();
void close(const char* brackets);
// Whether this many more items fit. If not, the value is too long.
bool has_room(size_t items);
bool is_readable(const void* start, size_t size);

// Fills the unused stack with a byte that depends on the run, so that a result which reads it varies.
void soil_stack();
void returned(const void* result, Write);
[[noreturn]] void fail(const char* why);

}  // namespace sagkit
