#pragma once

// A GPU's libraries take weights in the type of the data, and filters in a layout of their own.
// The variables stay fp32 in Keras's layout, so a step converts them, in very few launches.

#include "graph/fusion.h"

namespace trainer {

/// `fuse`, for a device with `Abilities::packs_weights`.
///
/// - One node at the start packs every filter and matrix, and the biases of epilogues.
/// - An input with a few 16-bit channels gets zeros up to the eight that tensor cores take.
/// - Gradients are unpacked many at a time, but before anything needs them. That also adds up the
///   uses of a shared weight, the slices of a filter, and micro-batches.
Graph pack_and_fuse(Graph graph, const FusionTarget& target);

}  // namespace trainer
