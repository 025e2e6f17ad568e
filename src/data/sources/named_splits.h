#pragma once

// Arrays whose names say which part of the data they are: train_images, x_val, test/labels.

#include "data/sources/source.h"

namespace trainer {

std::optional<Purpose> part_named_by(std::string_view name);

/// In lower case, and without the word for its part: "images" for "Train_Images".
std::string name_within_part(std::string_view name);

/// The arrays of the part that serves `purpose`; all of them if there is no such part.
std::vector<ArrayEntry> arrays_for(const Source& source, Purpose purpose);

bool has_validation_part(const Source& source);

}  // namespace trainer
