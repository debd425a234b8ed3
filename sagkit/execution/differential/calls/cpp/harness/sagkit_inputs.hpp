// Describing each type that inputs can be made for, and reading its values from a request.
#pragma once
#include "sagkit_outputs.hpp"

namespace sagkit {

constexpr int MAX_OBJECT_DEPTH = 3;

// Pointers to one value. Any other pointer is an array, unless it is to a class.
template <class Pointer> struct Single {
    using sagkit_pointer = Pointer;
};
template <class Pointer> struct Nullable {
    using sagkit_pointer = Pointer;
};
template <class Pointer> struct Array {
    using sagkit_pointer = Pointer;
};
struct EndPointer;

void describe_unknown(const char* function_of_type);
template <class T> void describe_unknown() {
    if constexpr (std::is_same_v<T, EndPointer>) put(R"({"kind":"unknown","name":"a pointer into another argument"})");
    else if constexpr (requires { typename T::sagkit_pointer; }) describe_unknown<typename T::sagkit_pointer>();
    else describe_unknown(__PRETTY_FUNCTION__);
}

void describe_integer(const char* kind, __int128 low, __int128 high);

// `Depth` counts the objects around the value. Nothing that is read is destroyed, as objects may point into it.
template <class T, int Depth> struct Input {
    static constexpr bool exists = false;
    static void describe() { describe_unknown<T>(); }
};
template <class T, int Depth> using InputOf = Input<std::remove_cvref_t<T>, Depth>;
template <class T, int Depth> concept Readable = InputOf<T, Depth>::exists;

template <int Depth, class... Parts> void describe_parts(const char* kind) {
    put("{\"kind\":\""), put(kind), put("\",\"parts\":[");
    ((InputOf<Parts, Depth>::describe(), put(",")), ...);
    close("]");
}

template <class T, int Depth> auto* read_new() {
    using Value = decltype(InputOf<T, Depth>::read());
    return ::new Value(InputOf<T, Depth>::read());
}

template <class T, int Depth> requires std::is_arithmetic_v<T> struct Input<T, Depth> {
    static constexpr bool exists = true;
    static void describe() {
        using Limits = std::numeric_limits<std::conditional_t<(sizeof(T) > 8), long long, T>>;
        if constexpr (std::is_floating_point_v<T>) put("{\"kind\":\"float\"}");
        else if constexpr (std::is_same_v<T, bool>) describe_integer("bool", 0, 1);
        else if constexpr (Character<T>) describe_integer("char", 0, 127);
        else describe_integer("int", std::is_signed_v<T> ? (Limits::min) () : 0, (Limits::max) ());
    }
    static T read() { return T(read_number()); }
};

template <class T, int Depth> requires(Text<T> || std::is_same_v<T, const char*>) struct Input<T, Depth> {
    static constexpr bool exists = true;
    static void describe() { describe_integer("string", 0, 127); }
    static T read() {
        size_t length = read_count();
        char* text = static_cast<char*>(guarded(length + std::is_pointer_v<T>));
        for (size_t at = 0; at < length; at++) text[at] = char(read_count());
        if constexpr (std::is_pointer_v<T>) return set_length(text, 1, length), text;
        else return T(text, length);
    }
};

template <class T, int Depth> requires ReflectedEnum<T> struct Input<T, Depth> {
    static constexpr bool exists = true;
    static void describe() {
        Enum type = sagkit_enum(Tag<T>());
        put("{\"kind\":\"enum\",\"name\":\""), put(type.name), put("\",\"names\":[");
        for (size_t at = 0; at < type.count; at++) put_c_string(type.constants[at].name), put(",");
        close("]}");
    }
    static T read() { return T(sagkit_enum(Tag<T>()).constants[read_count()].value); }
};

template <class T> concept Container = Range<T> && !Text<T> && !Reflected<T> && requires(T& range) { range.clear(); };

template <Container T, int Depth> requires(!Map<T> && Readable<typename T::value_type, Depth>) struct Input<T, Depth> {
    static constexpr bool exists = true;
    static void describe() {
        describe_parts<Depth, typename T::value_type>(Set<T> && !is_a<T, std::multiset> ? "set" : "list"), put("}");
    }
    static T read() {
        T items;
        for (size_t left = read_count(); left--;)
            if constexpr (Set<T>) items.insert(InputOf<typename T::value_type, Depth>::read());
            else items.push_back(InputOf<typename T::value_type, Depth>::read());
        return items;
    }
};

template <Container T, int Depth> requires(Map<T> && Readable<typename T::value_type, Depth>) struct Input<T, Depth> {
    static constexpr bool exists = true;
    static void describe() { describe_parts<Depth, typename T::key_type, typename T::mapped_type>("map"), put("}"); }
    static T read() {
        T items;
        for (size_t left = read_count(); left--;) items.insert(InputOf<typename T::value_type, Depth>::read());
        return items;
    }
};

template <class T, int Depth>
requires((is_a<T, std::stack> || is_a<T, std::queue>) && Readable<typename T::container_type, Depth>)
struct Input<T, Depth> : Input<typename T::container_type, Depth> {
    static T read() { return T(Input<typename T::container_type, Depth>::read()); }
};

template <class T, int Depth> requires Readable<std::vector<std::remove_cv_t<T>>, Depth>
struct Input<std::span<T>, Depth> : Input<std::vector<std::remove_cv_t<T>>, Depth> {
    static std::span<T> read() { return *read_new<std::vector<std::remove_cv_t<T>>, Depth>(); }
};

template <class T, size_t Size, int Depth> requires(Readable<T, Depth> && std::is_default_constructible_v<T>)
struct Input<std::array<T, Size>, Depth> {
    static constexpr bool exists = true;
    static void describe() {
        describe_parts<Depth, T>("list"), put(",\"low\":"), put_integer(Size), put(",\"size\":"), put_integer(Size),
            put("}");
    }
    static std::array<T, Size> read() {
        std::array<T, Size> items;
        if (read_count() != Size) fail("an argument does not fit");
        for (T& item : items) item = InputOf<T, Depth>::read();
        return items;
    }
};

template <template <class...> class T, class... Items, int Depth>
requires(Tuple<T<Items...>> && ((Readable<Items, Depth> && !std::is_reference_v<Items>) && ...))
struct Input<T<Items...>, Depth> {
    static constexpr bool exists = true;
    static void describe() { describe_parts<Depth, Items...>("tuple"), put("}"); }
    static T<Items...> read() { return T<Items...>{InputOf<Items, Depth>::read()...}; }
};

template <class T, int Depth> requires Readable<T, Depth> struct Input<std::optional<T>, Depth> {
    static constexpr bool exists = true;
    static void describe() { describe_parts<Depth, T>("optional"), put("}"); }
    static std::optional<T> read() { return read_count() ? std::optional<T>(InputOf<T, Depth>::read()) : std::nullopt; }
};

template <class T, int Depth> requires Readable<T, Depth> struct Input<Single<T*>, Depth> : InputOf<T, Depth> {
    static T* read() { return read_new<T, Depth>(); }
};

template <class T, int Depth> requires Readable<T, Depth> struct Input<Nullable<T*>, Depth> {
    static constexpr bool exists = true;
    static void describe() { describe_parts<Depth, T>("nullable"), put("}"); }
    static T* read() { return read_count() ? read_new<T, Depth>() : nullptr; }
};

template <Owner T, int Depth> requires(Readable<typename T::element_type, Depth> && !requires(T& owner) { owner[0]; })
struct Input<T, Depth> : Input<Nullable<typename T::element_type*>, Depth> {
    static T read() { return T(Input<Nullable<typename T::element_type*>, Depth>::read()); }
};

// The items of a row such as that of `int m[][100]`, whose unused end may not be read.
template <class T, int Depth> void read_into(T& place) {
    if constexpr (std::is_array_v<T>) {
        size_t length = read_count(), used = length + std::is_same_v<std::remove_extent_t<T>, char>;
        if (used > std::extent_v<T>) fail("an argument does not fit");
        for (size_t at = 0; at < length; at++) read_into<std::remove_extent_t<T>, Depth>(place[at]);
        forbid(place + used, (std::extent_v<T> - used) * sizeof place[0]);
        set_length(place, sizeof place[0], length);
    } else ::new (static_cast<void*>(std::addressof(place))) T(Input<T, Depth>::read());
}

template <class T, int Depth> void describe_items() {
    put("{\"kind\":\"list\",\"size\":"), put_integer(std::extent_v<T>), put(",\"parts\":[");
    if constexpr (std::rank_v<T> > 1) describe_items<std::remove_extent_t<T>, Depth>();
    else InputOf<std::remove_extent_t<T>, Depth>::describe();
    put("]}");
}

template <class T, int Depth> requires Readable<std::remove_all_extents_t<T>, Depth> struct Input<Array<T*>, Depth> {
    using Item = std::remove_cv_t<T>;
    static constexpr bool exists = true;
    static void describe() { describe_items<Item[], Depth>(); }
    static T* read() {
        size_t length = read_count();
        Item* items = static_cast<Item*>(guarded((length + std::is_same_v<Item, char>) *sizeof(Item)));
        for (size_t at = 0; at < length; at++) read_into<Item, Depth>(items[at]);
        return set_length(items, sizeof(Item), length), items;
    }
};

template <class T, int Depth> requires(!std::is_same_v<T, const char> && Readable<std::remove_all_extents_t<T>, Depth>)
struct Input<T*, Depth> : Input<std::conditional_t<std::is_class_v<T>, Nullable<T*>, Array<T*>>, Depth> {};

// How a stored value is given for a parameter of the type `T`.
template <class T> using Passed = std::conditional_t<std::is_lvalue_reference_v<T>, T, T&&>;

// A constructor's parameter that points to its own class. Following it adds no depth, as the request says where it ends.
template <class T, class Pointer> struct Link {};
template <class T, class Pointer, int Depth> struct Input<Link<T, Pointer>, Depth> {
    static constexpr bool exists = true;
    static void describe() { put("{\"kind\":\"link\"}"); }
    static Pointer read() { return Pointer(read_count() ? ::new T(Input<T, Depth - 1>::read()) : nullptr); }
};
template <class T, class A> constexpr bool is_link = std::is_same_v<A, T*> || std::is_same_v<A, const T*>
    || std::is_same_v<A, std::unique_ptr<T>> || std::is_same_v<A, std::shared_ptr<T>>;
template <class T, class A> using Linked = std::conditional_t<is_link<T, std::remove_cvref_t<A>>, Link<T, std::remove_cvref_t<A>>, A>;

template <class T, int Depth, class Constructors> struct Construction {
    static constexpr bool exists = false;
    static void describe() { describe_unknown<T>(); }
};

template <class T, int Depth, Names names, class... A, class... Others>
struct Construction<T, Depth, Tag<Constructor<names, void(A...)>, Others...>> : Construction<T, Depth, Tag<Others...>> {
};

template <class T, int Depth, Names names, class... A, class... Others>
requires((Readable<Linked<T, A>, Depth + 1> && ...) && requires { ::new T(std::declval<Passed<A>>()...); })
struct Construction<T, Depth, Tag<Constructor<names, void(A...)>, Others...>> {
    static constexpr bool exists = true;
    static void describe() {
        describe_parts<Depth + 1, Linked<T, A>...>("object"), put(",\"name\":\""), put(T::sagkit_name());
        put("\",\"names\":"), put(names.json), put("}");
    }
    template <size_t... At> static T built(void** values, std::index_sequence<At...>) {
        return T(static_cast<Passed<A>>(*static_cast<std::remove_cvref_t<A>*>(values[At]))...);
    }
    static T read() {
        void* values[] = {read_new<Linked<T, A>, Depth + 1>()..., nullptr};
        soil_stack();
        return built(values, std::index_sequence_for<A...>());
    }
};

template <class T, int Depth> requires(Reflected<T> && Depth < MAX_OBJECT_DEPTH)
struct Input<T, Depth> : Construction<T, Depth, typename T::sagkit_constructors> {};

}  // namespace sagkit
