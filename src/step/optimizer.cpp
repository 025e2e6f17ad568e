#include "step/optimizer.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>

#include "base/arguments.h"

namespace trainer {
namespace {

using kernels::UpdateRule;
using Kind = UpdateRule::Kind;

/// With none, a parameter whose gradient is zero would become 0 / 0.
float read_epsilon(Arguments& arguments) {
  const Config* epsilon = arguments.find("epsilon");
  return static_cast<float>(epsilon ? epsilon->number(1e-30) : 1e-7);
}

UpdateRule read_rule(Arguments& arguments) {
  if (arguments.is("SGD")) {
    const double momentum = arguments.fraction("momentum", 0);
    const Kind kind = arguments.boolean("nesterov", false) ? Kind::nesterov : Kind::momentum;
    return {momentum > 0 ? kind : Kind::sgd, momentum};
  }
  UpdateRule rule;
  if (arguments.is("Adam") || arguments.is("AdamW") || arguments.is("Nadam")) {
    rule = {arguments.is("Nadam") ? Kind::nadam : Kind::adam, arguments.fraction("beta_1", 0.9),
            arguments.fraction("beta_2", 0.999)};
    rule.has_third_slot = rule.kind == Kind::adam && arguments.boolean("amsgrad", false);
    if (rule.kind == Kind::nadam) rule.schedule_decay = arguments.non_negative("schedule_decay", 1);
  } else if (arguments.is("RMSprop")) {
    rule = {Kind::rmsprop, arguments.fraction("momentum", 0), arguments.fraction("rho", 0.9)};
    rule.has_third_slot = arguments.boolean("centered", false);
    rule.epsilon_after_root = arguments.boolean("legacy", false);
  } else if (arguments.is("Adagrad")) {
    rule.kind = Kind::adagrad;
    rule.epsilon_after_root = arguments.boolean("legacy", false);
    rule.first_accumulator =
        static_cast<float>(arguments.non_negative("initial_accumulator_value", 0.1));
  } else if (arguments.is("Adadelta")) {
    rule = {Kind::adadelta, 0, arguments.fraction("rho", 0.95)};
  } else {
    arguments.refuse_name({"SGD", "Adam", "AdamW", "Nadam", "RMSprop", "Adagrad", "Adadelta"});
  }
  rule.epsilon = read_epsilon(arguments);
  return rule;
}

void read_clipping(Arguments& arguments, Optimizer& optimizer) {
  const auto limit = [&](const char* key) {
    return static_cast<float>(arguments.non_negative(key, 0));
  };
  optimizer.clip_norm = limit("clipnorm");
  optimizer.global_clip_norm = limit("global_clipnorm");
  const float value = limit("clipvalue");
  if (value > 0) optimizer.rule.clip_value = value;
  if ((value > 0 ? 1 : 0) + (optimizer.clip_norm > 0 ? 1 : 0) +
          (optimizer.global_clip_norm > 0 ? 1 : 0) >
      1) {
    throw InputError(fmt::format("{}: {} clips its gradients in more than one way.",
                                 arguments.place(), arguments.name()),
                     "Keep one of clipnorm, global_clipnorm and clipvalue.");
  }
}

std::optional<Averaging> read_averaging(Arguments& arguments) {
  const Averaging averaging{static_cast<float>(arguments.fraction("ema_momentum", 0.99)),
                            static_cast<int>(arguments.integer("ema_overwrite_frequency", 0, 1))};
  return arguments.boolean("use_ema", false) ? std::optional(averaging) : std::nullopt;
}

Names slots_of(const UpdateRule& rule) {
  switch (rule.kind) {
    case Kind::sgd: break;
    case Kind::momentum:
    case Kind::nesterov: return {"momentum"};
    case Kind::adam:
    case Kind::nadam:
      if (rule.has_third_slot) return {"momentum", "velocity", "velocity_hat"};
      return {"momentum", "velocity"};
    case Kind::rmsprop:
      if (rule.has_third_slot) return {"velocity", "momentum", "average_gradient"};
      return rule.beta_1 > 0 ? Names{"velocity", "momentum"} : Names{"velocity"};
    case Kind::adagrad: return {"accumulator"};
    case Kind::adadelta: return {"accumulated_grad", "accumulated_delta_var"};
  }
  return {};
}

bool is_found_in(const Variable& variable, const std::string& pattern) {
  return fnmatch(("*" + pattern + "*").c_str(), variable.path.c_str(), 0) == 0;
}

}  // namespace

Optimizer Optimizer::parse(const Config& config) {
  Arguments arguments(config, "optimizer");
  Optimizer optimizer{read_rule(arguments), arguments.is("SGD") ? 0.01 : 0.001};
  optimizer.rule.weight_decay =
      static_cast<float>(arguments.non_negative("weight_decay", arguments.is("AdamW") ? 0.004 : 0));
  optimizer.rule.follows_pytorch = arguments.boolean("pytorch", false);
  optimizer.rule.decays_gradient = optimizer.rule.follows_pytorch && !arguments.is("AdamW");
  optimizer.rule.epsilon_after_root |= optimizer.rule.follows_pytorch;
  if (const Config* rate = arguments.find("learning_rate"); rate && rate->is_map()) {
    optimizer.schedule = Schedule::parse(*rate);
    optimizer.learning_rate = optimizer.schedule.peak();
  } else if (rate) {
    optimizer.learning_rate = rate->number(0);
  }
  optimizer.schedule.decay(arguments.non_negative("decay", 0));
  if (const Config* patterns = arguments.find("exclude_from_weight_decay")) {
    optimizer.undecayed = *patterns;
  }
  read_clipping(arguments, optimizer);
  optimizer.averaging = read_averaging(arguments);
  arguments.finish();
  return optimizer;
}

bool Optimizer::decays(const Variable& variable) const {
  return undecayed.is_null() ||
         std::ranges::none_of(undecayed.names(), [&](const std::string& pattern) {
           return is_found_in(variable, pattern);
         });
}

void Optimizer::check_patterns(const Variables& variables) const {
  if (undecayed.is_null()) return;
  for (const std::string& pattern : undecayed.names()) {
    if (std::ranges::any_of(
            variables, [&](const Variable& variable) { return is_found_in(variable, pattern); })) {
      continue;
    }
    throw InputError(
        fmt::format("{} has {}, which is in the name of no weight.", undecayed.subject(),
                    in_quotes(pattern)),
        fmt::format("Weights have names such as {}.", in_quotes(variables.back().path)));
  }
}

Names Optimizer::slot_names() const {
  Names names = slots_of(rule);
  if (averaging) names.emplace_back(kAverageSlot);
  return names;
}

}  // namespace trainer
