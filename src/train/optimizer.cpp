#include "train/optimizer.h"

#include "base/arguments.h"

namespace trainer {

using Kind = kernels::UpdateRule::Kind;

Optimizer Optimizer::parse(const Config& spelling) {
  Arguments arguments(spelling, "optimizer");
  kernels::UpdateRule rule;
  if (arguments.is("SGD")) {
    rule.beta_1 = arguments.fraction("momentum", 0);
    const bool nesterov = arguments.boolean("nesterov", false);
    if (rule.beta_1 > 0) rule.kind = nesterov ? Kind::nesterov : Kind::momentum;
  } else if (arguments.is("Adam") || arguments.is("AdamW")) {
    rule = {Kind::adam, arguments.fraction("beta_1", 0.9), arguments.fraction("beta_2", 0.999)};
    // With no epsilon, a parameter whose gradient is zero would become 0 / 0.
    const Config* epsilon = arguments.find("epsilon");
    rule.epsilon = static_cast<float>(epsilon ? epsilon->number(1e-30) : 1e-7);
  } else {
    arguments.refuse_name({"SGD", "Adam", "AdamW"});
  }
  rule.weight_decay =
      static_cast<float>(arguments.non_negative("weight_decay", arguments.is("AdamW") ? 0.004 : 0));
  const double rate = arguments.non_negative("learning_rate", arguments.is("SGD") ? 0.01 : 0.001);
  arguments.finish();
  return {rule, rate};
}

Names Optimizer::slot_names() const {
  if (rule.kind == Kind::sgd) return {};
  return rule.kind == Kind::adam ? Names{"momentum", "velocity"} : Names{"momentum"};
}

}  // namespace trainer
