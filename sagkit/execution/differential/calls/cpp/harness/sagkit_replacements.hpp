// The functions of the sanitizer and of the libraries that the server replaces.
#pragma once
#include <ctime>

#include "sagkit_coverage.hpp"
#include "sagkit_memory.hpp"

extern "C" const char* __asan_default_options() {
    return "detect_leaks=0:symbolize=0:handle_segv=0:handle_sigfpe=0:malloc_context_size=0:alloc_dealloc_mismatch=0"
           ":detect_stack_use_after_return=0:max_allocation_size_mb=64:quarantine_size_mb=8:detect_odr_violation=0"
           ":new_delete_type_mismatch=0:max_malloc_fill_size=0";
}
extern "C" void __asan_on_error() { sagkit::fail_and_exit("it misuses memory, or asks for too much"); }

// Compiled code calls these at a bad access. Unlike the sanitizer's own, they let the process go on.
#define SAGKIT_REPORT(size) \
    extern "C" void __asan_report_load##size(void*) { sagkit::fail("it reads memory that is not its own"); } \
    extern "C" void __asan_report_store##size(void*) { sagkit::fail("it writes memory that is not its own"); }
SAGKIT_REPORT(1);
SAGKIT_REPORT(2);
SAGKIT_REPORT(4);
SAGKIT_REPORT(8);
SAGKIT_REPORT(16);

// A result that depends on the clock must vary, though both of its runs are in one second.
extern "C" time_t time(time_t* place) noexcept {
    time_t now = 1'700'000'000 + 1'000'003L * sagkit::garbage;
    return place ? *place = now : now;
}

// Only the sign is defined, and the library's magnitude depends on the addresses. The sanitizer's `strcmp` is like
// this.
extern "C" int __interceptor_memcmp(const void*, const void*, size_t);
extern "C" int memcmp(const void* left, const void* right, size_t size) noexcept {
    int order = __interceptor_memcmp(left, right, size);
    return (order > 0) - (order < 0);
}

// `std::ios_base::sync_with_stdio` would give `cout` a buffer that is neither flushed nor restored.
extern "C" bool _ZNSt8ios_base15sync_with_stdioEb(bool) { return true; }

// Files would outlast a request, and no input describes them. A global constructor just fails to open one.
#define SAGKIT_REFUSE(name, failure) \
    long sagkit_##name() asm(#name); \
    long sagkit_##name() { return sagkit::coverage ? (sagkit::fail("it uses files or other programs"), 0) : failure; }
SAGKIT_REFUSE(fopen, 0);
SAGKIT_REFUSE(fopen64, 0);
SAGKIT_REFUSE(freopen, 0);
SAGKIT_REFUSE(opendir, 0);
SAGKIT_REFUSE(popen, 0);
SAGKIT_REFUSE(open, -1);
SAGKIT_REFUSE(open64, -1);
SAGKIT_REFUSE(creat, -1);
SAGKIT_REFUSE(mkstemp, -1);
SAGKIT_REFUSE(mkdir, -1);
SAGKIT_REFUSE(stat, -1);
SAGKIT_REFUSE(lstat, -1);
SAGKIT_REFUSE(access, -1);
SAGKIT_REFUSE(getcwd, 0);
SAGKIT_REFUSE(chdir, -1);
SAGKIT_REFUSE(remove, -1);
SAGKIT_REFUSE(rename, -1);
SAGKIT_REFUSE(unlink, -1);
SAGKIT_REFUSE(rmdir, -1);
SAGKIT_REFUSE(system, -1);
