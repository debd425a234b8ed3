// Calls C++ functions for sagkit. `sagkit.execution.differential.calls.protocol` describes the requests and the replies.
//
// A child process serves requests until it crashes or its state cannot be restored, and then another takes over.
#include <cxxabi.h>
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/time.h>
#include <sys/wait.h>

#include <cerrno>
#include <exception>
#include <new>
#include <typeinfo>

#include "sagkit_coverage.hpp"
#include "sagkit_memory.hpp"
#include "sagkit_replacements.hpp"

namespace sagkit {

constexpr int MAX_CALLS = 256, MAX_PARAMETERS = 64, MAX_VARIABLES = 1024;
constexpr size_t MAX_VARIABLE_TEXT = 2000, MAX_REPLY = 1 << 23;
constexpr char UNDEFINED[] = "it overflows or has undefined behaviour";

Callee* callees;
Global* globals;

Callee::Callee(int address, int unit, const Type* receiver, const Type* const* parameters, void (*call)(void*, void**))
    : address(address), unit(unit), receiver(receiver), parameters(parameters), call(call), next(callees) {
    callees = this;
}

Global::Global(int unit, void (*visit)(Visit)) : unit(unit), visit(visit), next(globals) { globals = this; }

struct Progress {
    char* request;
    bool is_waiting;
    jmp_buf next_request;
}* progress;     // Shared with the parent.
size_t* hashes;  // Of the variables before the last call.
char *words, *printed;
int replies, variable_count;
bool is_last_call;

long double read_number() { return strtold(words, &words); }
size_t read_count() { return strtoul(words, &words, 10); }

void start_reply(size_t limit) {
    out.size = out.depth = out.is_too_long = 0, out.limit = limit;
    put("\nsagkit{");
}

void send_reply() {
    close("}\n");
    for (long sent = 0, count = 0; sent < long(out.size) && count >= 0; sent += count)
        count = write(replies, out.text + sent, out.size - sent);
    progress->is_waiting = false;
}

// With no reason, it is an overrun.
void send_failure(const char* why) {
    if (!coverage) _exit(1);
    start_reply(MAX_REPLY);
    why ? (put("\"error\":"), put_c_string(why), put(",")) : put("\"overrun\":true,");
    if (is_last_call) put_coverage();
    send_reply();
}

void fail(const char* why) { send_failure(why), _longjmp(progress->next_request, 1); }
void fail_and_exit(const char* why) { send_failure(why), _exit(0); }
void overrun() { fail(nullptr); }

void on_signal(int number, siginfo_t* details, void*) {
    if (number == SIGABRT) fail("an assertion fails, or it aborts");
    if (number != SIGSEGV) fail(UNDEFINED);
    fail_and_exit(details->si_addr ? "it crashes or runs out of stack"
                                   : "it uses something that is defined in another file");
}

void returned(const void* result, Write write) {
    if (is_last_call) put_field("result", result, write);
}

// Writes a variable at the end of the reply. The result is the hash of its JSON, or 0 if that is too long.
size_t put_variable(const char* name, const void* value, Write write) {
    size_t start = out.size, limit = out.limit, hash = 14695981039346656037u;
    out.limit = start + MAX_VARIABLE_TEXT;
    put_field(name, value, write);
    for (size_t at = start; at < out.size; at++) hash = (hash ^ out.text[at]) * 1099511628211u;
    hash = out.is_too_long ? 0 : hash | 1;
    out.limit = limit, out.is_too_long = false;
    return hash;
}

void remember_variable(const char* name, const void* value, Write write) {
    size_t start = out.size;
    if (variable_count < MAX_VARIABLES) hashes[variable_count++] = put_variable(name, value, write);
    out.size = start;
}

void put_if_changed(const char* name, const void* value, Write write) {
    size_t start = out.size, hash = variable_count < MAX_VARIABLES ? put_variable(name, value, write) : 0;
    if (!hash || hash == hashes[variable_count]) out.size = start;
    variable_count++;
}

void visit_variables(const Callee& callee, const void* receiver, Visit visit) {
    variable_count = 0;
    for (Global* global = globals; global; global = global->next)
        if (global->unit == callee.unit) global->visit(visit);
    if (callee.receiver) callee.receiver->fields(receiver, visit);
}

// What has been printed since this was last called.
size_t take_printed() {
    fflush(stdout);
    off_t size = lseek(1, 0, SEEK_CUR);
    if (size < 0) fail_and_exit("it closes its standard output");
    if (size > 0) pread(1, printed, MAX_TEXT, 0), ftruncate(1, 0), lseek(1, 0, SEEK_SET);
    return size;
}

void put_thrown(const char* message) {
    char text[400];
    const char* name = abi::__cxa_demangle(abi::__cxa_current_exception_type()->name(), nullptr, nullptr, nullptr);
    int skipped = 0;
    sscanf(name = name ? name : "exception", "unit_%*d::%n", &skipped);
    snprintf(text, sizeof text, *message ? "%s: %s" : "%s", name + skipped, message);
    put("\"thrown\":"), put_c_string(text), put(",");
}

void read_arguments(const Callee& callee, void** arguments) {
    for (int at = 0; callee.parameters[at]; at++) {
        if (at == MAX_PARAMETERS) fail("it has too many parameters");
        start_counting();
        arguments[at] = callee.parameters[at]->read();
    }
    start_counting();
}

void make_last_call(const Callee& callee, void* receiver) {
    void* arguments[MAX_PARAMETERS];
    read_arguments(callee, arguments);
    visit_variables(callee, receiver, remember_variable);
    take_printed(), start_counting();
    is_last_call = true;
    bool lacks_memory = false;
    try {
        callee.call(receiver, arguments);
    } catch (const std::bad_alloc&) {
        lacks_memory = true;
    } catch (const std::exception& error) {
        put_thrown(error.what());
    } catch (const char* message) {
        put_thrown(message ? message : "");
    } catch (...) {
        put_thrown("");
    }
    if (lacks_memory) fail("it runs out of memory");
    put("\"after\":[");
    for (int at = 0; callee.parameters[at]; at++) callee.parameters[at]->write(arguments[at]), put(",");
    close("],\"printed\":"), put_string(printed, take_printed());
    if (out.is_too_long) fail("its output is too long");
    out.limit = MAX_REPLY;
    put(",\"changes\":{"), visit_variables(callee, receiver, put_if_changed), close("},"), put_coverage();
}

void make_calls(Callee** called, size_t count) {
    const Callee& last = *called[count - 1];
    try {
        start_counting();
        void* receiver = last.receiver ? last.receiver->read() : nullptr;
        for (size_t at = 0; at + 1 < count; at++) {
            void* arguments[MAX_PARAMETERS];
            if (called[at]->receiver && called[at]->receiver != last.receiver)
                fail("an earlier call is of another class");
            read_arguments(*called[at], arguments);
            called[at]->call(receiver, arguments);
        }
        return make_last_call(last, receiver);
    } catch (...) {}
    fail("a constructor or an earlier call throws");
}

void put_signature(const Callee& callee) {
    put("\"parameters\":[");
    for (int at = 0; callee.parameters[at]; at++) callee.parameters[at]->describe(), put(",");
    close("],\"receiver\":");
    callee.receiver ? callee.receiver->describe() : put("null");
}

void answer(char* request) {
    restore_state();
    words = request;
    int run = read_count();
    max_steps = read_count();
    long microseconds = read_number() * 1e6;
    size_t count = read_count();
    Callee* called[MAX_CALLS];
    if (count > MAX_CALLS) fail("there are too many calls");
    for (size_t at = 0; at < count; at++) {
        int address = read_count();
        for (called[at] = callees; called[at] && called[at]->address != address;) called[at] = called[at]->next;
        if (!called[at]) fail("it is under an #if that is false here");
    }
    itimerval limit{{}, {microseconds / 1000000, microseconds % 1000000}};
    setitimer(ITIMER_PROF, &limit, nullptr);
    garbage = run == 1 ? 0 : 0x5b;
    srand(run), srand48(run), errno = 0;
    start_reply(MAX_TEXT);
    run ? make_calls(called, count) : put_signature(*called[0]);
    send_reply();
}

[[noreturn]] void serve() {
    stack_t spare{mapped<char>(1 << 18), 0, 1 << 18};
    sigaltstack(&spare, nullptr);
    for (int number : (int[]) {SIGILL, SIGTRAP, SIGFPE, SIGABRT, SIGSEGV}) {
        struct sigaction action = {};
        action.sa_sigaction = on_signal, action.sa_flags = SA_SIGINFO | (number == SIGSEGV ? SA_ONSTACK : SA_NODEFER);
        sigaction(number, &action, nullptr);
    }
    _setjmp(progress->next_request);
    while (*progress->request && can_restore_state()) {
        char* request = progress->request;
        progress->request += strlen(request) + 1, progress->is_waiting = true;
        answer(request);
    }
    _exit(0);
}

// The requests, each ending in a zero, and then an empty one.
char* read_requests() {
    char* text = mapped<char>(size_t(1) << 31);
    long size = 0;
    for (long count; (count = read(0, text + size, 1 << 20)) > 0;) size += count;
    for (char* end = text; (end = (char*) memchr(end, '\n', text + size - end));) *end = 0;
    return text;
}

}  // namespace sagkit

int main() {
    using namespace sagkit;
    progress = mapped<Progress>(1, MAP_SHARED), progress->request = read_requests();
    out.text = mapped<char>(MAX_REPLY + MAX_VARIABLE_TEXT), printed = mapped<char>(MAX_TEXT);
    coverage = mapped<Coverage>(), hashes = mapped<size_t>(MAX_VARIABLES);
    fflush(stdout);
    replies = dup(1);
    dup2(fileno(tmpfile()), 1), dup2(openat(AT_FDCWD, "/dev/null", O_WRONLY), 2);
    save_state();
    for (int status = 0; *progress->request && !(WIFSIGNALED(status) && WTERMSIG(status) == SIGPROF);) {
        pid_t child = fork();
        if (!child) serve();
        if (child < 0 || waitpid(child, &status, 0) < 0) _exit(1);
        if (progress->is_waiting)
            send_failure(WIFSIGNALED(status) && WTERMSIG(status) == SIGPROF ? nullptr : "it crashes or exits");
    }
    _exit(0);
}
