#pragma once

// One binary serves every x86-64 processor: a loop is compiled once for each instruction set, by
// inlining all of it into a function that may use that set.

#include <type_traits>

namespace trainer {

template <int N>
using LaneCount = std::integral_constant<int, N>;

inline constexpr int kWidestLanes = 16;

/// Each includes those before it.
enum class InstructionSet { baseline, avx2, avx512, avx512_bf16 };

inline InstructionSet best_instruction_set() {
#ifdef __x86_64__
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw")) {
    return __builtin_cpu_supports("avx512bf16") ? InstructionSet::avx512_bf16
                                                : InstructionSet::avx512;
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return InstructionSet::avx2;
#endif
  return InstructionSet::baseline;
}

/// Tests lower it, while no device is open, to run the code that other processors run.
inline InstructionSet instruction_set = best_instruction_set();

/// Loop::run<N> as a function that may use the instruction set whose vectors hold N floats.
template <int N>
struct Vectorized {
  template <class Loop, class... Arguments>
  [[gnu::flatten]] static void run(Arguments... arguments) {
    Loop::template run<N>(arguments...);
  }
};

#ifdef __x86_64__

template <>
struct Vectorized<8> {
  template <class Loop, class... Arguments>
  [[gnu::flatten, gnu::target("avx2,fma,bmi2")]] static void run(Arguments... arguments) {
    Loop::template run<8>(arguments...);
  }
};

template <>
struct Vectorized<kWidestLanes> {
  template <class Loop, class... Arguments>
  [[gnu::flatten, gnu::target("avx512f,avx512bw,avx512dq,avx512vl,fma,bmi2")]] static void run(
      Arguments... arguments) {
    Loop::template run<kWidestLanes>(arguments...);
  }
};

#endif

struct CallWithLanes {
  template <int N, class Loop>
  static void run(const Loop* loop) {
    (*loop)(LaneCount<N>{});
  }
};

template <int N, class Loop>
void vectorize_for(const Loop& loop) {
  Vectorized<N>::template run<CallWithLanes>(&loop);
}

/// Calls loop(LaneCount<N>), where N floats fill one of this processor's vectors.
template <class Loop>
void vectorize(const Loop& loop) {
#ifdef __x86_64__
  if (instruction_set >= InstructionSet::avx512) return vectorize_for<kWidestLanes>(loop);
  if (instruction_set == InstructionSet::avx2) return vectorize_for<8>(loop);
#endif
  vectorize_for<4>(loop);
}

/// For a caller that chooses once and calls often.
template <class Loop, class... Arguments>
void choose_vectorized(void (*&chosen)(Arguments...)) {
  vectorize([&](auto widest) { chosen = Vectorized<widest>::template run<Loop, Arguments...>; });
}

/// The N that `vectorize` gives.
inline int vector_lanes() {
  if (instruction_set >= InstructionSet::avx512) return kWidestLanes;
  return instruction_set == InstructionSet::avx2 ? 8 : 4;
}

}  // namespace trainer
