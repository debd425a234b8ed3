// The probes that `probes.py` inserts into C++ code. They may be evaluated at compile time, and then do nothing.
#pragma once
#include <type_traits>

// Optimised code keeps its values in registers, and so leaves the stack as `soil_stack` made it.
#define SAGKIT_HOT __attribute__((optimize("O2"), no_sanitize("address", "undefined")))

namespace sagkit {

void note_hit(int branch);
void note_operand(int slot, long double value);
void note_operands(int slot, long double value, long double other);

SAGKIT_HOT constexpr void hit(int branch) {
    if (!__builtin_is_constant_evaluated()) note_hit(branch);
}

SAGKIT_HOT constexpr bool pick(int branch, bool condition) {
    if (!__builtin_is_constant_evaluated()) note_hit(branch + !condition);
    return condition;
}

// These are passed by value, as a bit-field or a constant with no definition must be.
template <class T> concept Scalar = std::is_scalar_v<std::decay_t<T>>;

template <Scalar T> SAGKIT_HOT constexpr T seen(int slot, T value) {
    if constexpr (std::is_arithmetic_v<T>)
        if (!__builtin_is_constant_evaluated()) note_operand(slot, value);
    return value;
}

template <Scalar T, class Literal> SAGKIT_HOT constexpr T versus(int slot, T value, Literal literal) {
    if constexpr (std::is_arithmetic_v<T> && std::is_arithmetic_v<Literal>)
        if (!__builtin_is_constant_evaluated()) note_operands(slot, value, literal);
    return value;
}

template <class T> requires(!Scalar<T>) constexpr T&& seen(int, T&& value) { return static_cast<T&&>(value); }

template <class T, class Literal> requires(!Scalar<T>) constexpr T&& versus(int, T&& value, Literal) {
    return static_cast<T&&>(value);
}

}  // namespace sagkit
