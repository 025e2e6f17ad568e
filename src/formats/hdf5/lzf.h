#pragma once

namespace trainer {

/// Teaches the HDF5 library to read h5py's LZF compression, for which it otherwise needs a
/// plug-in. The caller holds an Hdf5Lock.
void register_lzf_filter();

}  // namespace trainer
