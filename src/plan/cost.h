#pragma once

// A rough model of time. It only has to rank the ways of fitting a step into memory.

#include "graph/graph.h"

namespace trainer {

struct Speeds {
  double flops = 0;  ///< A second, as the next two.
  double memory_bytes = 0;
  double link_bytes = 0;     ///< Between device and host.
  double start_seconds = 0;  ///< What any operation costs, however small.

  static Speeds of_cpu(int threads) { return {50e9 * threads, 10e9 * threads, 10e9, 2e-6}; }
  /// A desktop card on PCIe 3.
  static Speeds of_gpu() { return {12e12, 400e9, 12e9, 8e-6}; }
};

/// A multiply-add counts as two. Zero for whatever is not a convolution or a product.
double flop_count(const Node& node);

double seconds_for(const Graph& graph, const Node& node, const Speeds& speeds);
double seconds_for(const Graph& graph, const Speeds& speeds);

}  // namespace trainer
