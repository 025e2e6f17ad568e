#pragma once

// Convolutions, products and recurrent cells, which a library or a tuned routine serves. Those pick
// their code by the shape, so the shapes are drawn, and the judge is none of them.

#include "check/case_runner.h"
#include "graph/window.h"

namespace trainer {

struct LibraryCase : Case {
  /// Its output and gradients by the plain definition.
  std::function<CaseRunner::Results(const Arrays& inputs, const std::vector<float>& cotangent,
                                    Device& cpu)>
      plainly;
};

struct ConvolutionSizes {
  std::int64_t batch, channels, filters, groups;
  Window window;  ///< Empty for a product.
  bool is_transposed = false;
};
LibraryCase library_case(const ConvolutionSizes& sizes);

/// A function of the seed. Most sizes are small and odd.
LibraryCase library_case(unsigned seed);

/// The shapes that a library is known to get wrong, and then those of the first seeds.
std::vector<LibraryCase> library_cases(unsigned seeds);

/// On a device that was opened for `precision`, with guarded memory. Nothing is fused, so a GPU
/// compiles nothing.
double plain_error(const LibraryCase& problem, Device& device, Precision precision, Device& cpu);

/// For one rounding of the result, in the narrow precisions.
double plain_tolerance(Precision precision);

}  // namespace trainer
