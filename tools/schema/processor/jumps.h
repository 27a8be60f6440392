// What the simulator's loader needs of the processor: system calls with no C library, and jumps to write over code.
#pragma once

#include <cstddef>
#include <cstdint>

namespace devguard::processor {

inline void put_bytes(unsigned char*& code, std::uint64_t value, int count) {
  for (; count > 0; --count, value >>= 8) *code++ = static_cast<unsigned char>(value);
}

#if defined(__x86_64__)

inline long system_call(long number, long a, long b = 0, long c = 0, long d = 0, long e = 0) {
  register long fourth asm("r10") = d, fifth asm("r8") = e, sixth asm("r9") = 0;
  asm volatile("syscall"
               : "+a"(number)
               : "D"(a), "S"(b), "d"(c), "r"(fourth), "r"(fifth), "r"(sixth)
               : "rcx", "r11", "memory");
  return number;
}

inline constexpr std::size_t kSlotJumpSize = 13, kNearJumpSize = 5;

// Jumps to the address that `slot` holds, with the slot's own address in a register that holds no argument.
inline void write_slot_jump(unsigned char* code, const void* slot) {
  put_bytes(code, 0xba49, 2);  // movabs $slot, %r10
  put_bytes(code, reinterpret_cast<std::uintptr_t>(slot), 8);
  put_bytes(code, 0x22ff41, 3);  // jmp *(%r10)
}

inline void write_near_jump(unsigned char* code, const unsigned char* target) {
  const std::ptrdiff_t distance = target - code - static_cast<std::ptrdiff_t>(kNearJumpSize);
  put_bytes(code, 0xe9, 1);
  put_bytes(code, distance, 4);
}

// The body of a slot's first target. It calls `chooser` with the slot, and jumps to what that returns. It keeps the
// registers for whole numbers and addresses, since no function of the runtime takes others.
#define DEVGUARD_JUMP_TO_CHOICE_FOR_SLOT(chooser)                                                                \
  ".irp register, rdi, rsi, rdx, rcx, r8, r9, r9\n pushq %\\register\n .endr\n movq %r10, %rdi\n call " #chooser \
  "\n .irp register, r9, r9, r8, rcx, rdx, rsi, rdi\n popq %\\register\n .endr\n jmp *%rax\n"

#else

inline long system_call(long number, long a, long b = 0, long c = 0, long d = 0, long e = 0) {
  register long call asm("x8") = number, x0 asm("x0") = a, x1 asm("x1") = b, x2 asm("x2") = c, x3 asm("x3") = d,
                     x4 asm("x4") = e, x5 asm("x5") = 0;
  asm volatile("svc 0" : "+r"(x0) : "r"(call), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5) : "memory");
  return x0;
}

inline constexpr std::size_t kSlotJumpSize = 24, kNearJumpSize = 4;

inline void write_slot_jump(unsigned char* code, const void* slot) {
  put_bytes(code, 0xd503245f, 4);  // bti c
  put_bytes(code, 0x58000070, 4);  // ldr x16, the slot's address below
  put_bytes(code, 0xf9400211, 4);  // ldr x17, [x16]
  put_bytes(code, 0xd61f0220, 4);  // br x17
  put_bytes(code, reinterpret_cast<std::uintptr_t>(slot), 8);
}

inline void write_near_jump(unsigned char* code, const unsigned char* target) {
  put_bytes(code, 0x14000000 | ((target - code) / 4 & 0x3ffffff), 4);
}

#define DEVGUARD_JUMP_TO_CHOICE_FOR_SLOT(chooser)                                                                \
  "hint 34\n stp x8, x30, [sp, -80]!\n stp x0, x1, [sp, 16]\n stp x2, x3, [sp, 32]\n stp x4, x5, [sp, 48]\n"     \
  "stp x6, x7, [sp, 64]\n mov x0, x16\n bl " #chooser                                                            \
  "\n mov x17, x0\n ldp x0, x1, [sp, 16]\n ldp x2, x3, [sp, 32]\n ldp x4, x5, [sp, 48]\n ldp x6, x7, [sp, 64]\n" \
  "ldp x8, x30, [sp], 80\n br x17\n"

#endif

}  // namespace devguard::processor
