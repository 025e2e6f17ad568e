#pragma once

#include "base/log.h"
#include "data/loader/loader_memory.h"
#include "report/plan_report.h"
#include "step/planner.h"

namespace trainer {

/// The ranks that a job would run on, all with devices of one kind.
struct Site {
  Machine machine;
  std::string device_name;
  Precision precision = Precision::fp32;
  int ranks = 1;
  std::optional<std::size_t> usable_bytes;  ///< For each rank, where the device is at hand.
};

/// The samples that a job would read.
struct DataOutline {
  BatchLayout training;
  std::optional<BatchLayout> validation;
  std::int64_t samples = INT64_MAX;
  LoaderMemory loader;
  bool validates_on_all = false;
};

/// The layers alone, with free sizes as they are.
PlanReport outline_model(const Model& model);

/// With the memory that a run would plan. Nothing is allocated.
PlanReport report_plan(const StepSpec& spec, const DataOutline& data, const Site& site, Log& log);

}  // namespace trainer
