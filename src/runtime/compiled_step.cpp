#include "runtime/compiled_step.h"

#include <algorithm>
#include <cstring>

#include "step/memory_advice.h"

namespace trainer {
namespace {

std::vector<Engine::Copy> copies_of(Range rows, const BatchLayout& host,
                                    const BatchLayout& device) {
  std::vector<Engine::Copy> copies;
  const auto add = [&](const Field& from, const Field& to, Range part) {
    copies.push_back({from.offset + part.first * from.sample_bytes(), to.offset,
                      part.count * from.sample_bytes()});
  };
  for (std::size_t i = 0; i < host.inputs.size(); ++i) add(host.inputs[i], device.inputs[i], rows);
  for (std::size_t k = 0; k < host.targets.size(); ++k) {
    add(host.targets[k], device.targets[k], rows);
    if (host.weights[k]) add(*host.weights[k], *device.weights[k], rows);
    if (!host.units[k]) continue;
    add(host.units[k]->deviation, device.units[k]->deviation, {0, 1});
    add(host.units[k]->mean, device.units[k]->mean, {0, 1});
  }
  return copies;
}

}  // namespace

CompiledStep::CompiledStep(Engine& engine, StepGraphs graphs, const BatchLayout& host)
    : batch_bytes_(host.bytes) {
  std::vector<Engine::ProgramId> programs;
  for (Graph& graph : graphs.graphs) programs.push_back(engine.compile(std::move(graph)));
  engine.reserve(Region::input, graphs.layout.bytes);

  if (graphs.runs.size() == 1 && graphs.layout.bytes == host.bytes) {
    runs_ = {{programs[0], {{0, 0, host.bytes}}}};
    headers_ = {{0, 0, 0, 0}};
    return;
  }
  for (auto next = graphs.runs.begin(); next != graphs.runs.end();) {
    const StepGraphs::Run& run = *next++;
    Engine::Run& compiled = runs_.emplace_back(Engine::Run{programs[run.graph]});
    if (!run.reads_batch) continue;
    compiled.runs_after =
        std::ranges::upper_bound(next, graphs.runs.end(), run.pass, {}, &StepGraphs::Run::pass) -
        next;
    compiled.copies = copies_of(run.rows, host, graphs.layout);
    compiled.copies.push_back({batch_bytes_, 0, sizeof(kernels::StepInput)});
    headers_.push_back(
        {batch_bytes_, static_cast<std::uint32_t>(run.rows.first), run.phase, run.pass});
    batch_bytes_ += sizeof(kernels::StepInput);
  }
  batch_bytes_ = aligned(batch_bytes_);
}

void CompiledStep::submit(Engine& engine, std::span<const kernels::StepInput> inputs,
                          std::byte* batch, Timeline::Detail detail) const {
  ensure(inputs.size() == headers_.back().phase + 1, "each phase has its input");
  for (const Header& header : headers_) {
    kernels::StepInput part = inputs[header.phase];
    part.first_position += header.first_row;
    part.seed += header.pass * 0x9e3779b97f4a7c15U;  // Each pass has draws of its own.
    std::memcpy(batch + header.offset, &part, sizeof part);
  }
  engine.submit(runs_, batch, detail);
}

CompiledStep compile(Engine& engine, const StepPlanner& planner, const BatchLayout& fields,
                     const LocalBatch& local_batch) {
  std::optional<PlannedStep> step = planner.choose(fields, local_batch);
  if (!step) throw refuse_training(planner, fields, local_batch, engine.session().world().rank());
  return {engine, std::move(step->graphs), with_capacity(fields, local_batch.size)};
}

void write_rate_factors(Engine& engine, const Variables& variables, const ParameterGroup& group,
                        const MemoryMap::Group& place) {
  std::vector<float> factors;
  for (const std::size_t v : place.variables) {
    float rate = variables[v].rate_factor, decay = group.optimizer.decays(variables[v]) ? 1 : 0;
    for (const Subgroup& subgroup : group.subgroups) {
      if (!subgroup.weight_decays.contains(v)) continue;
      rate *= subgroup.rate_factor;
      decay *= subgroup.weight_decays.at(v);
    }
    for (std::size_t at = 0; at < TensorSpec{variables[v].shape}.bytes(); at += kAlignment) {
      factors.insert(factors.end(), {rate, decay});
    }
  }
  engine.write(place.rate_factors(), std::as_bytes(std::span(factors)));
}

void initialize_optimizers(Engine& engine, const StepSpec& spec,
                           const std::vector<kernels::StepState>& states) {
  const MemoryMap map(spec);
  for (std::size_t g = 0; g < map.groups.size(); ++g) {
    write_rate_factors(engine, spec.model.variables(), spec.groups[g], map.groups[g]);
    engine.write(map.groups[g].state, std::as_bytes(std::span(&states.at(g), 1)));
  }
}

}  // namespace trainer
