// The server's record of the branches, comparisons and steps of a call.
#pragma once
#include "sagkit_json.hpp"

namespace sagkit {

constexpr int MAX_PROBES = 1 << 18;
enum Relation { BELOW = 1, EQUAL = 2, ABOVE = 4, ONE_BELOW = 8, ONE_ABOVE = 16 };

struct Comparison {
    long double pending, left, right, distance;
    int pending_slot, relations;  // `pending_slot` is one more than the slot of an operand that waits for the other.
    bool is_listed;
};

struct Coverage {
    bool is_hit[MAX_PROBES];
    Comparison comparisons[MAX_PROBES];
    int hits[MAX_PROBES], compared[MAX_PROBES], hit_count, compared_count;
};

Coverage* coverage;  // Null while global constructors run, which have no limit.
long steps, most_steps, max_steps;
[[noreturn]] void overrun();

SAGKIT_HOT void note_hit(int branch) {
    if (!coverage) return;
    if (branch < MAX_PROBES && !coverage->is_hit[branch])
        coverage->is_hit[branch] = true, coverage->hits[coverage->hit_count++] = branch;
    if (++steps > max_steps) overrun();
}

SAGKIT_HOT __attribute__((always_inline)) inline Comparison* listed_comparison(int slot) {
    if (!coverage || slot / 2 >= MAX_PROBES) return nullptr;
    Comparison* own = coverage->comparisons + slot / 2;
    if (!own->is_listed) own->is_listed = true, coverage->compared[coverage->compared_count++] = slot / 2;
    return own;
}

SAGKIT_HOT void note_operands(int slot, long double value, long double other) {
    Comparison* own = listed_comparison(slot);
    long double left = slot % 2 ? other : value, right = slot % 2 ? value : other, gap = left - right;
    if (!own || gap - gap != 0) return;  // An infinity or a NaN.
    long double distance = gap < 0 ? -gap : gap;
    if (!own->relations || (distance && (!own->distance || distance < own->distance)))
        own->left = left, own->right = right, own->distance = distance;
    own->relations |= (gap < 0 ? BELOW : gap > 0 ? ABOVE : EQUAL) | (gap == -1) * ONE_BELOW | (gap == 1) * ONE_ABOVE;
}

// Either operand may be evaluated first.
SAGKIT_HOT void note_operand(int slot, long double value) {
    Comparison* own = listed_comparison(slot);
    if (!own) return;
    if (own->pending_slot == (slot ^ 1) + 1) own->pending_slot = 0, note_operands(slot, value, own->pending);
    else own->pending_slot = slot + 1, own->pending = value;
}

void start_counting() {
    while (coverage->hit_count) coverage->is_hit[coverage->hits[--coverage->hit_count]] = false;
    while (coverage->compared_count) coverage->comparisons[coverage->compared[--coverage->compared_count]] = {};
    most_steps = steps > most_steps ? steps : most_steps;
    steps = 0;
}

void put_operand(long double value) {
    value > -1e30 && value < 1e30 && value == (__int128) value ? put_integer(value) : put_decimal(value);
}

void put_coverage() {
    put("\"steps\":"), put_integer(steps > most_steps ? steps : most_steps), put(",\"hits\":[");
    for (int at = 0; at < coverage->hit_count; at++) put_integer(coverage->hits[at]), put(",");
    close("],\"compared\":[");
    for (int at = 0; at < coverage->compared_count; at++) {
        Comparison& own = coverage->comparisons[coverage->compared[at]];
        if (!own.relations) continue;
        put("["), put_integer(coverage->compared[at]), put(","), put_integer(own.relations), put(",");
        put_operand(own.left), put(","), put_operand(own.right), put("],");
    }
    close("]");
}

}  // namespace sagkit
