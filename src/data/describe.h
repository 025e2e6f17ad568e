#pragma once

#include "data/columns.h"
#include "data/description.h"

namespace trainer {

/// From the model, its loss, the files and the job. What a training run has learnt from its data,
/// such as statistics and classes, is taken from `trained` where that has it.
Descriptions describe(const Columns& columns, const Descriptions& trained = {});

/// Whether a target of nothing but 0 and 255 stands for 0 and 1.
bool may_be_white(const TargetRule& rule, const Column& column);

}  // namespace trainer
