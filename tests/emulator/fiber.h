/* Stacks that take turns on one host thread. */
#ifndef TESTS_EMULATOR_FIBER_H
#define TESTS_EMULATOR_FIBER_H

#include <cstddef>

namespace emulator {

class Fiber {
  public:
    /* Stands for the stack of whoever first switches away from it. */
    Fiber() = default;
    /* Has a stack of its own, and starts in `entry`, which must not return. */
    explicit Fiber(void (*entry)());

    /* Leaves this fiber, which must be the running one, until another switches back to it. */
    void switch_to(Fiber &next);

  private:
    static void start();
    [[noreturn]] void resume();

    void *registers_[5] = {};
    void (*entry_)() = nullptr; /* null once started */
    const void *stack_ = nullptr;
    size_t stack_bytes_ = 0;
};

} // namespace emulator

#endif
