#pragma once

#include "data/loader/batch_layout.h"
#include "data/needs.h"
#include "data/sources/source.h"
#include "tasks/task.h"

namespace trainer {

/// What a job asks of its data. It refers to the job's model.
DataNeeds needs_of(const TaskSpec& spec);

SourceOptions source_options(const DataSettings& data, Purpose purpose);
/// Adds what a source must know of the model.
void describe_model(const DataNeeds& needs, SourceOptions& options);
/// After that, adds how training has numbered the text of a table.
void describe_categories(const Descriptions& trained, SourceOptions& options);

/// The fields of a training batch, from the model and the settings alone. The inputs count as
/// floats, so no data needs more memory. Refuses free sizes that no crop or Resizing fills.
BatchLayout plain_fields(const TaskSpec& spec);

}  // namespace trainer
