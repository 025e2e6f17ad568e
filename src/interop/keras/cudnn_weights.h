#pragma once

#include "interop/keras/saved_weights.h"

namespace trainer::keras {

/// CuDNNLSTM and CuDNNGRU keep cuDNN's layout, which shows in a bias of twice the usual length.
/// Where the arrays of a recurrent layer are theirs, this makes them read as LSTM's and GRU's.
void convert_from_cudnn(const std::string& type, const Variables& variables, SavedLayer& layer);

}  // namespace trainer::keras
