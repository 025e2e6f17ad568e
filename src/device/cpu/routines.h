#pragma once

#include <memory>

#include "device/cpu/onednn.h"
#include "device/device.h"

namespace trainer {

/// Where the CPU's routines come from: the project's own where one suits, and else oneDNN.
struct CpuLibrary {
  OneDnn onednn;
  int threads = 1;
  bool has_own_routines = true;
};

/// Null where oneDNN is to serve, and for an epilogue that is not one for this pass.
std::unique_ptr<Routine> make_own_routine(const CpuLibrary& library, const Convolution& p,
                                          const Epilogue& epilogue);
/// The values that the project's LSTM keeps for each sample and step; 0 where oneDNN is to serve.
std::int64_t own_lstm_reserve(const Recurrent& p);

std::unique_ptr<Routine> make_routine(const CpuLibrary& library, const Convolution& convolution,
                                      const Epilogue& epilogue);
std::unique_ptr<Routine> make_routine(const CpuLibrary& library, const Matmul& matmul,
                                      const Epilogue& epilogue);
std::unique_ptr<Routine> make_routine(const CpuLibrary& library, const Recurrent& recurrent);
std::unique_ptr<Routine> make_routine(const CpuLibrary& library, const Attention& attention);
std::unique_ptr<Routine> make_routine(const CpuLibrary& library, const FusedGroup& group);

}  // namespace trainer
