#pragma once

#include "data/sources/files/file_tree.h"

namespace trainer {

/// What one array of files is for.
struct FileUse {
  /// For name `index` of those that are given for the model's inputs, or for its outputs.
  static FileUse input(const SourceOptions& options, std::size_t index = 0);
  static FileUse target(const SourceOptions& options, const std::string& name,
                        std::size_t index = 0);
  static FileUse weights(const SourceOptions& options);

  Content content = Content::images;
  Shape shape;  ///< The model's, which tells the axes of a .npy file. Empty without a model.
};

/// An array of images, volumes or .npy files. A sample's masks are laid over each other. `leaders`
/// are the files of the first input.
ArrayEntry file_entry(const std::string& name, const FileGroups& files, const FileUse& use,
                      const FileList& leaders);

/// What the summary, --split-by and predictions need to know of the first array's `files`.
void describe_samples(const FileList& files, const SourceOptions& options, Source& source);

/// One number for each sample.
ArrayEntry number_entry(const std::string& name, std::vector<float> numbers);

/// Whether each of the model's outputs has a value for each position, or none has.
bool wants_dense_targets(const SourceOptions& options);
bool wants_flat_targets(const SourceOptions& options);

}  // namespace trainer
