// What the generated call of a function uses. All of it is shared by the functions that have the same types.
// Its names are long, because they must not be those of a unit's macros.
#pragma once
#include "sagkit_inputs.hpp"

namespace sagkit {

template <class T> void* read_erased() { return (void*) read_new<T, 0>(); }

template <class T> void write_pointee(const void* pointer) {
    T* pointee = *static_cast<T* const*>(pointer);
    pointee ? ::sagkit::write(*pointee) : put("null");
}

template <class T> constexpr Write writer = write_at<T>;
template <class T> constexpr Write writer<Array<T*>> = write_at<T*>;
template <class T> constexpr Write writer<Single<T*>> = write_pointee<T>;
template <class T> constexpr Write writer<Nullable<T*>> = write_pointee<T>;

template <class T> constexpr Type type_of{Input<T, 0>::describe};
template <class T> requires Readable<T, 0>
constexpr Type type_of<T>{Input<T, 0>::describe, read_erased<T>, writer<T>, fields_at<T>};

// What a function's body shows of a parameter that is a pointer.
enum class Use { IS_PASSED, IS_INDEXED, IS_DEREFERENCED, IS_TESTED, IS_END };

template <class T, Use use> auto shaped() {
    using Pointee = std::remove_pointer_t<T>;
    if constexpr (!std::is_pointer_v<T>) return std::type_identity<T>();
    else if constexpr (use == Use::IS_END && !std::is_class_v<Pointee>) return std::type_identity<EndPointer>();
    else if constexpr (std::is_same_v<Pointee, const void>) return std::type_identity<Array<const unsigned char*>>();
    else if constexpr (std::is_same_v<const Pointee, const char>) return std::type_identity<T>();
    else if constexpr (use == Use::IS_INDEXED) return std::type_identity<Array<T>>();
    else if constexpr (use == Use::IS_TESTED) return std::type_identity<Nullable<T>>();
    else if constexpr (use == Use::IS_DEREFERENCED || Range<Pointee>) return std::type_identity<Single<T>>();
    else return std::type_identity<T>();
}

struct Soiling {
    __attribute__((always_inline)) ~Soiling() { soil_stack(); }
};

// The type is given as a function's, which turns an array into a pointer and drops `const`.
template <class Signature, Use> struct Parameter;
template <class T, Use use> struct Parameter<void(T), use> {
    using Value = std::remove_cvref_t<T>;
    static constexpr const Type* described_type = &type_of<typename decltype(shaped<Value, use>())::type>;

    // Inlined, since a frame of its own would stay on the stack where the function's variables will be.
    __attribute__((always_inline, no_sanitize("address", "undefined"))) static T passed_from(void* value) {
        if constexpr (std::is_reference_v<T> || std::is_scalar_v<T>) return static_cast<T>(*static_cast<Value*>(value));
        else if constexpr (!Readable<T, 0>) __builtin_trap();
        else {
            Soiling after_copying;
            if constexpr (std::is_copy_constructible_v<T>) return T(*static_cast<Value*>(value));
            else return T(std::move(*static_cast<Value*>(value)));
        }
    }
};

struct Abstract {
    template <class... Arguments> Abstract(Arguments&&...) { fail("its class is abstract"); }
};
template <class T> using Concrete = std::conditional_t<std::is_abstract_v<T>, Abstract, T>;

// `f(), Result()` writes the result of `f`. If that is void, this is the built-in comma, and nothing is written.
struct Result {};
template <class T> void operator,(T&& value, Result) {
    returned((const void*) std::addressof(value), write_at<std::remove_cvref_t<T>>);
}

template <class T> void visit_global(Visit visit, const char* name, T& value) {
    if constexpr (!std::is_const_v<T> && !std::is_function_v<T>) visit_field(visit, name, value);
}

}  // namespace sagkit
