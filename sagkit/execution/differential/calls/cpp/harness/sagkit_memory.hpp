// The server's memory: fresh state for each request, guarded arrays, and the contents of memory that nothing has set.
//
// A fork for each request would take far longer than most calls. So the program's variables, and the blocks that its
// global constructors allocated, are saved once and copied back.
#pragma once
#include <link.h>
#include <unistd.h>

#include "sagkit_json.hpp"

extern "C" {
extern char __data_start[], __bss_start[], _end[];
int __sanitizer_install_malloc_and_free_hooks(void (*)(const volatile void*, size_t), void (*)(const volatile void*));
int __sanitizer_get_ownership(const volatile void*);
size_t __sanitizer_get_allocated_size(const volatile void*);
}

namespace sagkit {

constexpr size_t MAX_REGIONS = 1 << 22, MAX_ARRAYS = 1 << 16, GUARDED_BYTES = 1 << 24;
constexpr size_t MOAT = size_t(1) << 35;  // Addresses that are mapped to nothing, on each side of the guarded memory.
constexpr long MAX_LEAKED = 32 << 20, MAX_ALLOCATED = 160 << 20;

struct Region {
    char* start;
    size_t size;
    char* saved;
};  // Nothing is saved of pages that are all zeros.
struct Heap {
    Region regions[MAX_REGIONS];  // The blocks come first, in order of address.
    size_t region_count, block_count;
    long allocated;
    bool is_saved, has_lost_block;
}* heap;
struct Length {
    const void* items;
    size_t item_size, length;
}* lengths;
size_t length_count, guarded_size;
char* guarded_memory;
int garbage;
[[noreturn]] void fail_and_exit(const char* why);

SAGKIT_HOT void on_allocation(const volatile void* block, size_t size) {
    if (!heap->is_saved) {
        if (heap->region_count < MAX_REGIONS / 2) heap->regions[heap->region_count++] = {(char*) block};
        return;
    }
    if ((heap->allocated += size) > MAX_ALLOCATED) fail_and_exit("it runs out of memory");
    if (size <= 1 << 16) memset((void*) block, garbage, size);  // `calloc` relies on larger blocks being untouched.
}

SAGKIT_HOT int by_start(const void* ours, const void* theirs) {
    char *left = ((const Region*) ours)->start, *right = ((const Region*) theirs)->start;
    return (left > right) - (left < right);
}

SAGKIT_HOT void on_release(const volatile void* block) {
    if (!heap->is_saved || !__sanitizer_get_ownership(block)) return;
    Region sought{(char*) block};
    heap->allocated -= __sanitizer_get_allocated_size(block);
    heap->has_lost_block |= bsearch(&sought, heap->regions, heap->block_count, sizeof sought, by_start) != nullptr;
}

__attribute__((constructor(101))) void watch_allocations() {
    heap = mapped<Heap>();
    __sanitizer_install_malloc_and_free_hooks(on_allocation, on_release);
}

// The sanitizer would stop `memcpy` at the margins between variables.
SAGKIT_HOT void copy_unchecked(char* to, const char* from, size_t size) {
    typedef long Chunk __attribute__((vector_size(16), aligned(1), may_alias));
    size_t at = 0;
    for (; at + sizeof(Chunk) <= size; at += sizeof(Chunk))
        *(volatile Chunk*) (to + at) = from ? *(Chunk*) (from + at) : Chunk{};
    for (; at < size; at++) *(volatile char*) (to + at) = from ? from[at] : 0;
}

SAGKIT_HOT bool is_zero(const char* start, size_t size) {
    long any = 0;
    for (size_t at = 0; at < size; at += sizeof any) any |= *(const long*) (start + at);
    return !any;
}

void list_blocks() {
    Region* regions = heap->regions;
    size_t count = heap->region_count, kept = 0;
    qsort(regions, count, sizeof(Region), by_start);
    for (size_t at = 0; at < count; at++)
        if (char* start = regions[at].start;
            __sanitizer_get_ownership(start) && !(kept && regions[kept - 1].start == start))
            regions[kept++] = {start, __sanitizer_get_allocated_size(start), start};
    heap->region_count = heap->block_count = kept;
}

void list_variables() {
    size_t page = getpagesize();
    char *start = __data_start, *at = (char*) (((size_t) __bss_start + page - 1) / page * page);
    while (at + page <= _end) {
        char* zeros = at;
        while (at + page <= _end && is_zero(at, page)) at += page;
        if (at - zeros >= 1 << 16) {
            heap->regions[heap->region_count++] = {start, size_t(zeros - start), start};
            heap->regions[heap->region_count++] = {zeros, size_t(at - zeros), nullptr};
            start = at;
        }
        at += page;
    }
    heap->regions[heap->region_count++] = {start, size_t(_end - start), start};
    dl_iterate_phdr(
        [](dl_phdr_info* program, size_t, void*) {
            for (int at = 0; at < program->dlpi_phnum; at++)
                if (char* locals = (char*) program->dlpi_tls_data; program->dlpi_phdr[at].p_type == PT_TLS)
                    heap->regions[heap->region_count++] = {locals, program->dlpi_phdr[at].p_memsz, locals};
            return 1;
        },
        nullptr);
}

void forbid(const void* start, size_t size) { __asan_poison_memory_region(start, size); }

void reserve_guarded_memory() {
    void* moat = mmap(nullptr, 2 * MOAT + GUARDED_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    guarded_memory = moat == MAP_FAILED ? mapped<char>(GUARDED_BYTES) : (char*) moat + MOAT;
    mprotect(guarded_memory, GUARDED_BYTES, PROT_READ | PROT_WRITE);
    forbid(guarded_memory, GUARDED_BYTES);
}

void save_state() {
    lengths = mapped<Length>(MAX_ARRAYS), reserve_guarded_memory();
    heap->is_saved = true;
    list_blocks(), list_variables();
    size_t total = 0;
    for (size_t at = 0; at < heap->region_count; at++) total += heap->regions[at].saved ? heap->regions[at].size : 0;
    char* room = mapped<char>(total);
    for (size_t at = 0; at < heap->region_count; at++)
        if (Region& region = heap->regions[at]; region.saved)
            copy_unchecked(region.saved = room, region.start, region.size), room += region.size;
}

bool can_restore_state() { return !heap->has_lost_block && heap->allocated < MAX_LEAKED; }

SAGKIT_HOT void restore_state() {
    forbid(guarded_memory, (guarded_size + 63) / 64 * 64);
    for (Region *region = heap->regions, *end = region + heap->region_count; region < end; region++)
        if (region->saved || madvise(region->start, region->size, MADV_DONTNEED))
            copy_unchecked(region->start, region->saved, region->size);
}

// The gaps differ between runs, so an index that reaches another array in one run does not in the other.
void* guarded(size_t size) {
    size_t offset = (guarded_size + 63) / 64 * 64 + (garbage ? 2368 : 1984);
    if (size > GUARDED_BYTES || offset + size + 64 > GUARDED_BYTES) fail("an argument does not fit");
    guarded_size = offset + size;
    __asan_unpoison_memory_region(guarded_memory + offset, size);
    return memset(guarded_memory + offset, 0, size);
}

void set_length(const void* items, size_t item_size, size_t length) {
    if (length_count == MAX_ARRAYS) fail("an argument does not fit");
    lengths[length_count++] = {items, item_size, length};
}

SAGKIT_HOT long length_of(const void* items, size_t item_size) {
    for (size_t at = 0; at < length_count; at++)
        if (lengths[at].items == items && lengths[at].item_size == item_size) return lengths[at].length;
    return -1;
}

SAGKIT_HOT void soil_stack() {
    char room[1 << 15];
    memset(room, garbage, sizeof room);
    asm volatile("" : : "r"(room) : "memory");
}

}  // namespace sagkit

void* operator new[](size_t size) { return memset(operator new(size), sagkit::garbage, size); }
