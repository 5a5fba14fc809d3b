/* Switches stacks with the compiler's own setjmp, since swapcontext makes a system call each time. */
#include <emulator/emulator.h>
#include <emulator/fiber.h>

#include <sys/mman.h>
#include <ucontext.h>
#include <utility>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#else
static void __sanitizer_start_switch_fiber(void **, const void *, size_t) {
}
static void __sanitizer_finish_switch_fiber(void *, const void **, size_t *) {
}
#endif

namespace emulator {

constexpr size_t STACK_BYTES = 256 << 10;
static Fiber *leaving, *arriving;

Fiber::Fiber(void (*entry)()) : entry_(entry), stack_bytes_(STACK_BYTES) {
    stack_ = mmap(nullptr, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    REQUIRE(stack_ != MAP_FAILED, "the host has no memory for a thread's stack");
}

void Fiber::start() {
    __sanitizer_finish_switch_fiber(nullptr, &leaving->stack_, &leaving->stack_bytes_);
    std::exchange(arriving->entry_, nullptr)();
}

/* AddressSanitizer would take these jumps for the unwinding of a stack. */
__attribute__((noinline, no_sanitize_address)) void Fiber::resume() {
    if (entry_) {
        static ucontext_t context;
        getcontext(&context);
        context.uc_stack.ss_sp = const_cast<void *>(stack_);
        context.uc_stack.ss_size = stack_bytes_;
        makecontext(&context, start, 0);
        setcontext(&context);
    }
    __builtin_longjmp(registers_, 1);
}

__attribute__((noinline, no_sanitize_address)) void Fiber::switch_to(Fiber &next) {
    void *sanitizer_state = nullptr;
    leaving = this;
    arriving = &next;
    __sanitizer_start_switch_fiber(&sanitizer_state, next.stack_, next.stack_bytes_);
    if (!__builtin_setjmp(registers_))
        next.resume();
    __sanitizer_finish_switch_fiber(sanitizer_state, &leaving->stack_, &leaving->stack_bytes_);
}

} // namespace emulator
