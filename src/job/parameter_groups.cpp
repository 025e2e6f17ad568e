#include <fmt/format.h>

#include "interop/script_arrays.h"
#include "interop/torch/state_dict.h"
#include "job/readers.h"

namespace trainer {
namespace {

struct NamedVariable {
  std::size_t variable = 0;
  float decay_factor = 1;
};

/// By their own paths, by position, and by the keys of the PyTorch module that the model comes
/// from.
std::map<std::string, NamedVariable> named_variables(const Model& model) {
  std::map<std::string, NamedVariable> named;
  const Names positions = names_by_position(model);
  for (std::size_t v = 0; v < positions.size(); ++v) {
    named[model.variables()[v].path] = named[positions[v]] = {v};
  }
  for (const torch::StateArray& array :
       torch::StateDict::from_config(model.description().state_dict).arrays) {
    if (!named.contains(array.variable)) continue;
    // The sum of a recurrent layer's two biases learns at twice the rate, but must not decay so.
    named[array.key] = {named.at(array.variable).variable, array.difference.empty() ? 1 : 0.5F};
  }
  return named;
}

}  // namespace

ParameterGroup read_parameter_groups(const Config& list, const Model& model, Optimizer optimizer) {
  const std::map<std::string, NamedVariable> named = named_variables(model);
  const float usual_decay = std::exchange(optimizer.rule.weight_decay, 1.0F);
  ParameterGroup group{.optimizer = std::move(optimizer)};
  std::map<std::size_t, std::size_t> subgroup_of;
  for (const Config& entry : list.elements()) {
    Config wrapped = Config::map();
    wrapped.origin = entry.origin;
    wrapped.set("a group", entry);
    Arguments arguments(wrapped, "parameter group");
    const std::size_t number = group.subgroups.size();
    Subgroup& subgroup = group.subgroups.emplace_back();
    subgroup.rate_factor = static_cast<float>(arguments.non_negative("learning_rate_factor", 1));
    const auto decay = static_cast<float>(arguments.non_negative("weight_decay", usual_decay));
    for (const Config& name : arguments.require("parameters").elements()) {
      const auto found = named.find(name.string());
      if (found == named.end()) {
        name.refuse(
            "the name of one of the model's weights",
            fmt::format("They have names such as {}.", in_quotes(model.variables().back().path)));
      }
      const auto [v, decay_factor] = found->second;
      if (subgroup_of.try_emplace(v, number).first->second != number) {
        name.refuse("a weight that is in no earlier group",
                    "Put tied weights, and the two biases of a recurrent layer, into one group.");
      }
      subgroup.weight_decays[v] = decay * decay_factor;
    }
    arguments.finish();
  }
  for (const auto& [v, number] : subgroup_of) {
    if (model.variables()[v].role == Variable::Role::trainable) group.variables.push_back(v);
  }
  return group;
}

}  // namespace trainer
