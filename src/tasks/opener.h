#pragma once

#include <optional>

#include "base/log.h"
#include "comm/world.h"
#include "data/array_dataset.h"
#include "data/splits/exposure.h"
#include "data/survey.h"
#include "job/job.h"

namespace trainer {

// All ranks call these together. Each rank opens the files itself, and looks through a part.

struct Datasets {
  ArrayDataset training;
  std::optional<ArrayDataset> validation;
  std::string fingerprint;  ///< Of both.
  Exposures exposures;      ///< On rank 0.
};

Datasets open_datasets(const Job& job, World& world, Log& log);

/// With targets, if the job has an objective.
ArrayDataset open_test_dataset(const Job& job, World& world, Log& log);

/// A pretrained backbone takes white for 255, unless its line says otherwise.
void require_backbone_pixels(const Job& job, const ModelInput& input, const Probes& probes);

/// Hosts may hold different files under one path, and the ranks would then fall out of step.
void require_same_data(const std::string& fingerprint, World& world);

/// This rank's part of a scan. One that takes long shows its progress.
Part part_of(const World& world, Log& log);

/// This rank's share of the cores that it may use.
int loader_threads(const DataSettings& data, World& world);

/// Says how many samples were skipped, and why the first few were.
void report_skipped(const Names& causes, Log& log);

}  // namespace trainer
