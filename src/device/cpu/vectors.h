#pragma once

// The compiler's own vector types, for loops inside `vectorize` whose registers must be placed
// exactly. All others are clearer with kernels::Lanes.

#include <cstddef>
#include <cstdint>

#include "device/cpu/vectorize.h"
#include "kernels/values.h"

/// Before a short loop over an array that must stay in registers. No lambda may capture that array.
#define TRAINER_UNROLL _Pragma("GCC unroll 16")

namespace trainer {

template <class Element, int N>
struct VectorTypes {
  using InRegister [[gnu::vector_size(N * sizeof(Element))]] = Element;
  using InMemory [[gnu::vector_size(N * sizeof(Element)), gnu::aligned(sizeof(Element))]] = Element;
};

template <class Element>
struct VectorTypes<Element, 1> {
  using InRegister = Element;
  using InMemory = Element;
};

template <int N, class Element = float>
using Vector = typename VectorTypes<Element, N>::InRegister;

/// The bits of a bf16.
using Bf16 = std::uint16_t;

template <int N>
using Words = Vector<N, std::uint32_t>;

template <int N, class Element>
Vector<N, Element> load(const Element* from) {
  return *reinterpret_cast<const typename VectorTypes<Element, N>::InMemory*>(from);
}

template <int N, class Element>
void store(Element* to, Vector<N, Element> values) {
  *reinterpret_cast<typename VectorTypes<Element, N>::InMemory*>(to) = values;
}

/// The same address, but the compiler cannot tell. So it keeps it in a register and indexes from
/// it, where it would otherwise prepare more addresses than there are registers.
template <class Element>
Element* as_base(Element* address) {
  asm volatile("" : "+r"(address));
  return address;
}

/// Each bf16 in the low half of a word.
template <int N>
Words<N> extend(Vector<N, Bf16> bits) {
  if constexpr (N == 1) {
    return bits;
  } else {
    return __builtin_convertvector(bits, Words<N>);
  }
}

/// As kernels::to_bf16.
template <int N>
Vector<N, Bf16> round_in_integers(Vector<N> values) {
  if constexpr (N == 1) {
    return kernels::to_bf16(values);
  } else {
    const auto bits = __builtin_bit_cast(Words<N>, values);
    return __builtin_convertvector(kernels::rounded_to_bf16(bits), Vector<N, Bf16>);
  }
}

template <int N>
Vector<N, Bf16> round_to_bf16(Vector<N> values) {
  return round_in_integers<N>(values);
}

#ifdef __x86_64__

/// GCC would take four instructions for it.
template <>
[[gnu::target("avx512f")]] inline Words<16> extend<16>(Vector<16, Bf16> bits) {
  Words<16> words;
  asm("vpmovzxwd %1, %0" : "=v"(words) : "vm"(bits));
  return words;
}

/// With an intrinsic, every loop would have to be compiled for a fourth instruction set.
template <>
[[gnu::target("avx512f")]] inline Vector<16, Bf16> round_to_bf16<16>(Vector<16> values) {
  if (instruction_set != InstructionSet::avx512_bf16) return round_in_integers<16>(values);
  Vector<16, Bf16> bits;
  asm volatile("vcvtneps2bf16 %1, %0" : "=v"(bits) : "v"(values));
  return bits;
}

#endif

template <int N>
Vector<N> load_floats(const float* from) {
  return load<N>(from);
}

template <int N>
Vector<N> load_floats(const Bf16* from) {
  return __builtin_bit_cast(Vector<N>, extend<N>(load<N>(from)) << 16U);
}

template <int N>
void store_floats(float* to, Vector<N> values) {
  store<N>(to, values);
}

template <int N>
void store_floats(Bf16* to, Vector<N> values) {
  store<N>(to, round_to_bf16<N>(values));
}

/// Reads and writes all lanes of a vector.
template <int N>
struct AllLanes {
  template <class Element>
  Vector<N> read(const Element* from) const {
    return load_floats<N>(from);
  }
  template <class Element>
  void write(Element* to, Vector<N> values) const {
    store_floats<N>(to, values);
  }
};

#ifdef __x86_64__

/// The same for the first few lanes of AVX-512, which leaves the memory behind them alone.
class FirstLanes {
 public:
  explicit FirstLanes(std::int64_t count) : mask_((1U << static_cast<unsigned>(count)) - 1) {}

  [[gnu::target("avx512f")]] Vector<16> read(const float* from) const {
    Vector<16> values;
    asm("vmovups %1, %0%{%2%}%{z%}" : "=v"(values) : "m"(whole(from)), "Yk"(mask_));
    return values;
  }
  [[gnu::target("avx512f")]] Vector<16> read(const Bf16* from) const {
    Words<16> words;
    asm("vpmovzxwd %1, %0%{%2%}%{z%}" : "=v"(words) : "m"(whole(from)), "Yk"(mask_));
    return __builtin_bit_cast(Vector<16>, words << 16U);
  }
  [[gnu::target("avx512f")]] void write(float* to, Vector<16> values) const {
    asm("vmovups %1, %0%{%2%}" : "+m"(whole(to)) : "v"(values), "Yk"(mask_));
  }
  [[gnu::target("avx512f")]] void write(Bf16* to, Vector<16> values) const {
    asm("vmovdqu16 %1, %0%{%2%}" : "+m"(whole(to)) : "v"(round_to_bf16<16>(values)), "Yk"(mask_));
  }

 private:
  template <class Element>
  static auto whole(Element* first) -> Element (&)[16] {
    return *reinterpret_cast<Element(*)[16]>(first);
  }

  std::uint16_t mask_;
};

#endif

/// Calls use(elements) with the address of an fp32 or bf16 tensor, in its type.
template <class Use>
auto with_elements(kernels::Values tensor, const Use& use) {
  if (tensor.type == DataType::f32) return use(static_cast<float*>(tensor.data));
  return use(static_cast<Bf16*>(tensor.data));
}

template <int N>
Vector<N> load_floats(kernels::Values tensor, std::int64_t index) {
  if (tensor.type == DataType::f32) return load<N>(static_cast<const float*>(tensor.data) + index);
  return load_floats<N>(static_cast<const Bf16*>(tensor.data) + index);
}

/// Calls step(lanes, first) until `count` columns are covered, with the widest vectors that fit.
template <int N, class Step>
void in_vectors(std::int64_t count, const Step& step, std::int64_t first = 0) {
  for (; first + N <= count; first += N) step(LaneCount<N>{}, first);
  if constexpr (N > 1) in_vectors<(N > 4 ? N / 2 : 1)>(count, step, first);
}

}  // namespace trainer
