#include "step/memory_advice.h"

#include <fmt/format.h>

#include <algorithm>

#include "plan/kept.h"

namespace trainer {
namespace {

std::string costliest_layers(const StepPlanner& planner, const BatchLayout& fields,
                             LocalBatch local_batch, std::int64_t micro_batch) {
  const StepCompiler& compiler = planner.compiler();
  local_batch.size = std::min(local_batch.size, micro_batch);
  Graph graph = compiler.training(with_capacity(fields, local_batch.size), local_batch);
  graph.prune();
  std::map<std::string, std::size_t> by_layer = kept_by_layer(graph);
  by_layer.erase("");
  const std::size_t copies = 2 + compiler.spec.groups[0].optimizer.slot_names().size();
  for (const Variable& variable : compiler.spec.model.variables()) {
    by_layer[variable.path.substr(0, variable.path.rfind('/'))] +=
        TensorSpec{variable.shape}.bytes() *
        (variable.role == Variable::Role::trainable ? copies : 1);
  }
  std::vector<std::pair<std::string, std::size_t>> largest(by_layer.begin(), by_layer.end());
  std::ranges::stable_sort(largest, std::greater{}, [](const auto& layer) { return layer.second; });
  largest.resize(std::min<std::size_t>(largest.size(), 3));
  Names named;
  for (const auto& [layer, bytes] : largest) {
    named.push_back(fmt::format("{} ({})", in_quotes(layer), format_bytes(bytes)));
  }
  return join(named);
}

/// The largest batch-norm group that would fit, or zero.
std::int64_t group_that_fits(const StepPlanner& planner, const BatchLayout& fields,
                             const LocalBatch& local_batch) {
  const StepSpec& spec = planner.compiler().spec;
  if (!spec.model.has_batch_statistics() || spec.couples_samples()) return 0;
  const std::int64_t now = planner.compiler().batch_norm.group;
  return largest_that((now > 0 ? std::min(now, local_batch.size) : local_batch.size) - 1,
                      [&](std::int64_t group) {
                        StepCompiler compiler = planner.compiler();
                        compiler.batch_norm = {true, group};
                        StepPlanner grouped(compiler, planner.machine(), planner.limit());
                        grouped.reserve(planner.reserved());
                        return grouped.choose(fields, local_batch).has_value();
                      });
}

Names forbidden_savings(const StepPlanner& planner) {
  const MemorySettings& settings = planner.compiler().spec.memory;
  Names flags;
  if (planner.can_split_batches() && (!settings.allows_micro_batches || settings.micro_batch > 1)) {
    flags.emplace_back("--micro-batch");
  }
  if (settings.sharding == Use::never) flags.emplace_back("--shard-optimizer");
  if (settings.savings.recompute == Use::never) flags.emplace_back("--recompute");
  if (planner.machine().is_gpu) {
    if (settings.savings.offload == Use::never) flags.emplace_back("--offload");
    if (settings.savings.small_workspaces == Use::never) flags.emplace_back("--small-workspaces");
  }
  return flags;
}

std::string shortage(const StepPlanner& planner, std::size_t needed, const std::string& what,
                     int rank) {
  return fmt::format(
      "{} does not fit the {} that rank {} may use. The smallest limit that works is {}.", what,
      format_bytes(planner.limit()), rank, as_limit(needed));
}

}  // namespace

std::string describe_savings(const StepPlanner& planner, const PlannedStep& step,
                             const BatchLayout& fields, const LocalBatch& local_batch) {
  Names parts;
  if (const std::int64_t size = step.method.micro_batch; size < local_batch.size) {
    parts.push_back(fmt::format("{} micro-batches of {}{}", (local_batch.size + size - 1) / size,
                                local_batch.size % size == 0 ? "" : "up to ", size));
  }
  if (step.recomputed_bytes > 0) {
    parts.push_back(
        fmt::format("recomputing {} of activations", format_bytes(step.recomputed_bytes)));
  }
  if (step.bytes[Region::host] > 0) {
    parts.push_back(
        fmt::format("offloading {} to the host", format_bytes(step.bytes[Region::host])));
  }
  if (step.method.small_workspaces.value_or(false) && planner.machine().is_gpu) {
    parts.emplace_back("small cuDNN workspaces");
  }
  const bool is_slower = !parts.empty();
  if (const int shards = planner.compiler().map.shard.count; shards > 1) {
    parts.insert(parts.begin(), fmt::format("the optimizer's state sharded over {} ranks", shards));
  }
  if (!is_slower) return join(parts);
  return fmt::format("{}; an estimated {:.0f}% slower", join(parts),
                     100 * planner.slowdown(step, fields, local_batch));
}

std::map<std::string, std::size_t> kept_by_layer(const Graph& graph) {
  std::map<std::string, std::size_t> bytes;
  for (const Kept& kept : kept_tensors(graph)) bytes[graph.nodes()[kept.made].layer] += kept.bytes;
  return bytes;
}

std::string as_limit(std::size_t bytes) {
  constexpr std::size_t kKibi = 1024;
  const std::size_t unit = bytes < 64 * kKibi * kKibi ? kKibi : kKibi * kKibi;
  return fmt::format("{}{}", (bytes + unit - 1) / unit, unit == kKibi ? "KiB" : "MiB");
}

InputError refuse_training(const StepPlanner& planner, const BatchLayout& fields,
                           const LocalBatch& local_batch, int rank) {
  const PlannedStep least = planner.smallest(fields, local_batch);
  const std::string cause =
      shortage(planner, planner.total(least.bytes),
               "a step of " + counted(local_batch.size, "sample"), rank) +
      "\nThe layers that cost most are " +
      costliest_layers(planner, fields, local_batch, least.method.micro_batch) + ".";

  Names ways{"Raise --memory-limit or free some memory, or make those layers smaller."};
  if (const std::int64_t fewer =
          planner.largest_local_batch(fields, local_batch, local_batch.size - 1, true)) {
    ways.push_back(fmt::format("{} a rank would fit: lower --batch-size, or use more ranks.",
                               counted(fewer, "sample")));
  }
  if (const Names flags = forbidden_savings(planner); !flags.empty()) {
    ways.push_back("Leaving out " + join(flags) + " gives the planner more ways to fit.");
  }
  if (const std::int64_t group = group_that_fits(planner, fields, local_batch)) {
    ways.push_back(
        fmt::format("--batch-norm-group {} fits too, but changes the result: batch norm then sees "
                    "{} at a time.",
                    group, counted(group, "sample")));
  }
  return {cause, join(ways, "\n")};
}

InputError refuse_size(const StepPlanner& planner, std::size_t needed, const std::string& what,
                       int rank) {
  return {shortage(planner, needed, what, rank),
          "Raise --memory-limit or free some memory, or use smaller samples or a smaller batch."};
}

}  // namespace trainer
