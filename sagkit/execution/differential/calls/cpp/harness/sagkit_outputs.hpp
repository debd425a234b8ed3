// Writing values as JSON, in the forms of `value_types.Kind`.
#pragma once
#include <bits/stdc++.h>

#include "sagkit_reflection.hpp"

namespace sagkit {

template <class T, template <class...> class Template> constexpr bool is_a = false;
template <class... A, template <class...> class Template> constexpr bool is_a<Template<A...>, Template> = true;

// A class's reflection is inherited, and then describes only its base.
template <class T> concept Reflected = std::is_same_v<typename T::sagkit_class, T>;
template <class T> concept ReflectedEnum = std::is_enum_v<T> && requires { sagkit_enum(Tag<T>()); };

template <class T> concept Character =
    std::is_same_v<T, char> || std::is_same_v<T, wchar_t> || std::is_same_v<T, char16_t> || std::is_same_v<T, char32_t>;
template <class T> concept Text = std::is_same_v<T, std::string> || std::is_same_v<T, std::string_view>;
template <class T> concept Range = requires(const T& range) {
    range.begin();
    range.size();
    typename T::value_type;
};
template <class T> concept Set = Range<T> && requires { typename T::key_type; };
template <class T> concept Map =
    Set<T> && is_a<typename T::value_type, std::pair> && requires { typename T::mapped_type; };
template <class T> concept Tuple = is_a<T, std::pair> || is_a<T, std::tuple>;
template <class T> concept Owner = is_a<T, std::unique_ptr> || is_a<T, std::shared_ptr>;

template <class T> void write(const T& value);
template <class T> void write_at(const void* value) { ::sagkit::write(*static_cast<const T*>(value)); }

template <class T> void visit_field(Visit visit, const char* name, const T& value) {
    visit(name, (const void*) std::addressof(value), write_at<std::remove_cv_t<T>>);
}

template <class T> void fields_at(const void* object, Visit visit) {
    if constexpr (Reflected<T>) T::sagkit_fields(*static_cast<const T*>(object), visit);
}

template <class Base, class T> void visit_base(Visit visit, const T& object) {
    if constexpr (Reflected<Base>) Base::sagkit_fields((const Base&) object, visit);
    else if constexpr (!std::is_empty_v<Base>) visit_field(visit, "base", (const Base&) object);
}

template <class T> void write_items(const T* items, size_t count) {
    put("[");
    for (size_t at = 0; at < count && has_room(count - at); at++)
        ::sagkit::write<std::remove_cv_t<T>>(items[at]), put(",");
    close("]");
}

template <class T> void write_range(const T& range, const char* opening, const char* closing) {
    put(opening);
    if (has_room(range.size()))
        for (const typename T::value_type& item : range) ::sagkit::write(item), put(",");
    close(closing);
}

template <class T> void write_pointer(const T* pointer) {
    if (!pointer) return put("null");
    if constexpr (requires { sizeof(T); }) {
        long length = length_of(pointer, sizeof(T));
        if constexpr (std::is_same_v<T, char>) return put_c_string(pointer);
        else if (length >= 0) return write_items(pointer, length);
        else if constexpr (std::is_class_v<T>)
            if (is_readable(pointer, sizeof(T))) return ::sagkit::write(*pointer);
    }
    put_opaque();
}

// A field that nothing has set is written as it is, though loading it is undefined.
template <class T> __attribute__((no_sanitize("undefined"))) void write(const T& value) {
    if constexpr (std::is_same_v<T, bool>) put(value ? "true" : "false");
    else if constexpr (std::is_same_v<T, char>) put_string(&value, 1);
    else if constexpr (Character<T>) {
        char escape[16];
        std::snprintf(escape, sizeof escape, "\"\\u%04x\"", unsigned(value));
        unsigned(value) > 0xffff ? put_integer(value) : put(escape);
    } else if constexpr (std::is_integral_v<T>) put_integer(value);
    else if constexpr (std::is_floating_point_v<T>) put_decimal(value);
    else if constexpr (std::is_null_pointer_v<T> || std::is_same_v<T, std::nullopt_t>) put("null");
    else if constexpr (ReflectedEnum<T>) put_enum(sagkit_enum(Tag<T>()), Number(value));
    else if constexpr (std::is_enum_v<T>) put_integer((long long) value);
    else if constexpr (std::is_bounded_array_v<T>) {
        long length = length_of(value, sizeof value[0]);
        if constexpr (std::is_same_v<std::remove_extent_t<T>, char>)
            put_string(value, length < 0 ? strnlen(value, sizeof value) : length);
        else write_items(value, length < 0 ? std::extent_v<T> : length);
    } else if constexpr (requires {
                             requires std::is_pointer_v<T>;
                             requires std::is_convertible_v<T, const void*>;
                         })
        write_pointer(value);
    else if constexpr (!std::is_class_v<T> || !requires { sizeof(T); }) put_opaque();
    else if constexpr (Reflected<T>) put_object(std::addressof(value), fields_at<T>);
    else if constexpr (Text<T>) put_string(value.data(), value.size());
    else if constexpr (Map<T>) write_range(value, "{\"map\":[", "]}");
    else if constexpr (Set<T> && !is_a<T, std::multiset>) write_range(value, "{\"set\":[", "]}");
    else if constexpr (Range<T>) write_range(value, "[", "]");
    else if constexpr (is_a<T, std::stack> || is_a<T, std::queue>) ::sagkit::write(value.c);
    else if constexpr (is_a<T, std::priority_queue>) write_range(value.c, "{\"set\":[", "]}");
    else if constexpr (Tuple<T>)
        put("["), std::apply([](const auto&... items) { ((::sagkit::write(items), put(",")), ...); }, value),
            close("]");
    else if constexpr (is_a<T, std::optional>) value ? ::sagkit::write(*value) : put("null");
    else if constexpr (is_a<T, std::variant>) std::visit([](const auto& held) { ::sagkit::write(held); }, value);
    else if constexpr (Owner<T>) write_pointer(value.get());
    else if constexpr (is_a<T, std::atomic>) ::sagkit::write(value.load());
    else if constexpr (std::is_same_v<T, std::_Bit_reference>) put(value ? "true" : "false");
    else if constexpr (is_a<T, std::basic_ostringstream> || is_a<T, std::basic_stringstream>)
        ::sagkit::write(value.str());
    else put_opaque();
}

}  // namespace sagkit
