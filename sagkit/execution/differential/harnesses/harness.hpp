// Calls C++ functions for sagkit. `sagkit.execution.differential.calling` describes the requests and the replies.
#include <bits/stdc++.h>
#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>
using namespace std;

extern "C" const char* __asan_default_options() {
    return "detect_leaks=0:symbolize=0:handle_segv=0:handle_sigfpe=0:malloc_context_size=0:alloc_dealloc_mismatch=0"
           ":detect_stack_use_after_return=0:max_allocation_size_mb=256:quarantine_size_mb=16";
}
extern "C" void __asan_on_error() { _exit(1); }

namespace sagkit {

// Memory that nothing has set holds this. It changes between a call's two runs, so a result that reads it varies.
int garbage = 0;
constexpr int REPLIED = 77, MOST_PRINTED = 1 << 16;

template <class T> concept Text = is_same_v<T, string> || is_same_v<T, string_view>;
template <class T> concept Range = !Text<T> && !is_array_v<T> && requires(T& v) { v.begin(); typename T::value_type; };
template <class T> concept Tuple = !Range<T> && requires { tuple_size<T>::value; };
template <class T> using Item = remove_cv_t<remove_reference_t<decltype(declval<T&>()[0])>>;

template <class T> constexpr bool readable() {
    if constexpr (is_arithmetic_v<T> || is_same_v<T, string>) return true;
    else if constexpr (!requires(T& v) { v[0]; }) return false;
    else if constexpr (is_pointer_v<T> || is_array_v<T>) return readable<Item<T>>();
    else if constexpr (Range<T> && requires(T& v) { v.resize(1); }) return readable<typename T::value_type>();
    else return false;
}

template <class T> string kind() {
    if constexpr (!readable<T>()) return "?";
    else if constexpr (is_same_v<T, bool>) return "b";
    else if constexpr (is_same_v<T, char>) return "c";
    else if constexpr (is_arithmetic_v<T>) return is_integral_v<T> ? "i" : "d";
    else if constexpr (Text<T>) return "s";
    else if constexpr (Range<T>) return "[" + kind<typename T::value_type>();
    else return "[" + (is_array_v<T> ? to_string(extent_v<T>) : "") + kind<Item<T>>();
}

template <class T> map<const void*, size_t> lengths;

// The sanitizer's own margin is so narrow that an index can reach over it, into other memory.
template <class T> T* guarded(size_t count) {
    size_t margin = 1 << 15, size = count * sizeof(T);
    char* block = (char*) malloc(size + 2 * margin);
    __asan_poison_memory_region(block, margin);
    __asan_poison_memory_region(block + margin + size, margin);
    return (T*) memset(block + margin, 0, size);
}

size_t count(istream& in) { size_t n; in >> n; return n; }

template <class T> void read(istream& in, T& value) {
    if constexpr (is_floating_point_v<T>) in >> value;
    else if constexpr (is_integral_v<T>) {
        long long given;
        in >> given;
        value = given;
        if ((long long) value != given || (given < 0 && is_unsigned_v<T>)) throw range_error("an argument does not fit");
    } else if constexpr (Text<T> || Range<T>) {
        for (size_t n = count(in); n--;) { typename T::value_type item; read(in, item); value.push_back(item); }
    } else {
        using I = Item<T>;
        size_t n = count(in), room = n + is_same_v<I, char>;
        I* items;
        if constexpr (is_pointer_v<T>) value = items = guarded<I>(room);
        else if (items = value; room > extent_v<T>) throw range_error("an argument does not fit");
        for (size_t at = 0; at < n; at++) read(in, items[at]);
        if constexpr (is_array_v<T>) __asan_poison_memory_region(items + room, (extent_v<T> - room) * sizeof(I));
        lengths<I>[items] = n;
    }
}

string as_text(string_view text) {
    string out = "\"";
    char escape[8];
    for (unsigned char one : text)
        if (one < 32 || one == '"' || one == '\\') snprintf(escape, 8, "\\u%04x", one), out += escape;
        else out += one;
    return out + '"';
}

string listed(const vector<string>& items) {
    string out;
    for (auto& item : items) out += (out.empty() ? "" : ",") + item;
    return "[" + out + "]";
}

template <class T> string json(const T& value) {
    vector<string> items;
    if constexpr (is_same_v<T, bool>) return value ? "true" : "false";
    else if constexpr (is_same_v<T, char>) return as_text(string(1, value));
    else if constexpr (is_integral_v<T> && sizeof(T) <= 8) return to_string(value);
    else if constexpr (is_floating_point_v<T>) {
        char digits[40];
        snprintf(digits, 40, "%.17e", (double) value);
        return isfinite((double) value) ? digits : "NaN";
    } else if constexpr (Text<T>) return as_text(value);
    else if constexpr (Range<T>) {
        for (const typename T::value_type& item : value) items.push_back(json(item));
        return requires { typename T::key_type; } ? "{\"unordered\":" + listed(items) + "}" : listed(items);
    } else if constexpr (Tuple<T>) return apply([](auto&... item) { return listed({json(item)...}); }, value);
    else if constexpr (is_convertible_v<T, const char*>) return value ? as_text((const char*) value) : "null";
    else if constexpr (readable<T>()) {
        if (!lengths<Item<T>>.contains(value)) return "{\"opaque\":true}";
        for (size_t at = 0; at < lengths<Item<T>>[value]; at++) items.push_back(json(value[at]));
        return listed(items);
    } else return "{\"opaque\":true}";
}

__attribute__((noinline, no_sanitize("address"))) void dirty_stack() {
    volatile char room[1 << 16];
    memset((void*) room, garbage, sizeof room);
}

struct Callee { string description; bool has_state; string (*call)(istream&); };
map<string, Callee> callees;

template <class Call, class... A> string called(istream& in) {
    tuple<A...> arguments;
    apply([&](auto&... one) { (read(in, one), ...); }, arguments);
    string result = "null";
    dirty_stack();
    if constexpr (is_void_v<invoke_result_t<Call, A&...>>) apply(Call(), arguments);
    else result = json(apply(Call(), arguments));
    return "\"result\":" + result + ",\"after\":" + json(arguments);
}

template <class Call, class... A> bool add(const char* address, bool has_state, void (*)(A...), Call) {
    Callee& callee = callees[address];
    callee.has_state = has_state;
    callee.description = "\"types\":" + listed({as_text(kind<remove_cvref_t<A>>())...});
    if constexpr ((readable<remove_cvref_t<A>>() && ...)) {
        using R = remove_cvref_t<invoke_result_t<Call, remove_cvref_t<A>&...>>;
        if constexpr (is_integral_v<R> && sizeof(R) <= 8)
            callee.description += ",\"bounds\":" + listed({to_string(numeric_limits<R>::min()), to_string(numeric_limits<R>::max())});
        callee.call = called<Call, remove_cvref_t<A>...>;
    }
    return true;
}

int replies;
void reply(const string& fields) { dprintf(replies, "\nsagkit{%s}\n", fields.c_str()); }

void call(Callee& callee, istream& in, int run, double seconds) {
    garbage = run == 1 ? 0 : 0x5b;
    srand(run);
    cout.copyfmt(ios(nullptr));
    ftruncate(1, 0), lseek(1, 0, SEEK_SET);
    itimerval limit{{}, {(time_t) seconds, (suseconds_t) (fmod(seconds, 1) * 1e6)}};
    setitimer(ITIMER_PROF, &limit, nullptr);
    auto began = chrono::steady_clock::now();
    try {
        string fields = callee.call(in);
        double took = chrono::duration<double>(chrono::steady_clock::now() - began).count();
        cout.flush(), fflush(stdout);
        string printed(min<off_t>(lseek(1, 0, SEEK_CUR), MOST_PRINTED), 0);
        pread(1, printed.data(), printed.size(), 0);
        bool is_long = printed.size() == MOST_PRINTED || fields.size() >= MOST_PRINTED;
        reply(is_long ? "\"error\":\"its output is too long\"" : fields + ",\"printed\":" + as_text(printed) + ",\"seconds\":" + json(took));
    } catch (const exception& error) {
        reply("\"error\":" + as_text(error.what()));
    }
}

// A fork is slow, so one child takes a function's calls until it crashes, unless the function may keep some state.
[[noreturn]] void serve(const vector<string>& requests, size_t& next) {
    for (string address, before; next < requests.size(); before = address) {
        istringstream in(requests[next]);
        int run;
        double seconds;
        in >> address >> run >> seconds;
        Callee& callee = callees[address];
        if (run && !before.empty() && (callee.has_state || address != before)) break;
        next++;
        run ? call(callee, in, run, seconds) : reply(callee.description);
    }
    _exit(REPLIED);
}

}  // namespace sagkit

void* operator new[](size_t size) { return memset(operator new(size), sagkit::garbage, size); }

int main() {
    using namespace sagkit;
    vector<string> requests;
    for (string line; getline(cin, line);) requests.push_back(line);
    cout.flush(), fflush(stdout);
    replies = dup(1);
    dup2(fileno(tmpfile()), 1);
    size_t& next = *(size_t*) mmap(nullptr, sizeof(size_t), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    while (next < requests.size()) {
        int status;
        pid_t child = fork();
        if (!child) serve(requests, next);
        waitpid(child, &status, 0);
        if (WIFSIGNALED(status) && WTERMSIG(status) == SIGPROF) { reply("\"overrun\":true"); break; }
        if (!WIFEXITED(status) || WEXITSTATUS(status) != REPLIED)
            reply("\"error\":\"it crashes, exits, overflows or has undefined behaviour\"");
    }
    _exit(0);
}
