#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "graph/operations/reduction.h"
#include "kernels/scalar_ops.h"

namespace trainer {

/// Element-wise operations and reductions that run as one pass over memory. It is a scalar program
/// for each position of `domain`, whose last axis is the columns; all other axes make the rows.
///
/// A group has reductions along its rows, or down its columns, or none, but never both kinds.
/// An output with a value for each position may lie where such an input of its type's size does.
/// So whoever runs a group finishes a position's loads before it stores there.
struct FusedGroup {
  static constexpr Traits kTraits{.name = "fused_group", .in_place = true};
  static constexpr std::size_t kMaxAxes = 8, kMaxArrays = 24, kMaxSteps = 96;
  /// Longer rows are reduced as one column, so that many threads can share them.
  static constexpr std::int64_t kLongestReducedRow = 4096;

  /// A bit for each axis of the domain. An array is dense on these axes, and repeated on the rest.
  using AxisSet = std::uint32_t;

  struct Input {
    DataType type;
    AxisSet axes;
    bool operator==(const Input&) const = default;
  };

  /// One fp32 value. Arguments are earlier steps, and -1 beyond an operation's arity.
  struct Step {
    enum class Kind {
      load,        ///< Of `input`.
      constant,    ///< `value`.
      apply,       ///< `op` of the arguments.
      reduce_row,  ///< `reduction` of the first argument over the columns.
    };
    Kind kind;
    int input = -1;
    float value = 0;
    kernels::ScalarOp op = kernels::ScalarOp::copy;
    Reduction reduction = Reduction::sum;
    std::array<int, 3> arguments{-1, -1, -1};
    AxisSet axes = 0;  ///< Those along which it varies.
    bool operator==(const Step&) const = default;
  };

  /// Has a value for each position, or one for each row, or is a reduction down the columns. That
  /// is fp32, and runs over `reduced_axes()`.
  struct Output {
    int step;
    DataType type;
    AxisSet axes;
    std::optional<Reduction> reduction;
    bool operator==(const Output&) const = default;
  };

  Shape domain;  ///< One axis or more, and never empty.
  /// Reductions down the columns run over this many axes, which come just before the last one.
  std::size_t reduced_axis_count = 0;
  std::vector<Input> inputs;
  std::vector<Step> steps;
  std::vector<Output> outputs;

  std::int64_t columns() const { return domain.back(); }
  AxisSet all_axes() const { return (1U << domain.size()) - 1; }
  AxisSet column_axis() const { return 1U << (domain.size() - 1); }
  AxisSet reduced_axes() const { return column_axis() - (column_axis() >> reduced_axis_count); }

  /// For each axis of the domain; zero where the array is repeated.
  Shape strides(AxisSet axes) const {
    Shape all(domain.size(), 0);
    std::int64_t stride = 1;
    for (std::size_t a = domain.size(); a-- > 0;) {
      if ((axes >> a & 1U) == 0) continue;
      all[a] = stride;
      stride *= domain[a];
    }
    return all;
  }

  bool operator==(const FusedGroup&) const = default;
};

}  // namespace trainer
