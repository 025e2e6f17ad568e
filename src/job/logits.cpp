#include "job/logits.h"

#include <fmt/format.h>

#include <algorithm>

#include "graph/operations/activation.h"
#include "job/job_reader.h"
#include "objective/by_output.h"
#include "objective/loss_term.h"

namespace trainer {
namespace {

bool takes_probabilities(const std::string& loss) {
  const std::string name = lower_case(loss);
  return name.ends_with("crossentropy") || name == "bce" || name.starts_with("dice") ||
         name == "tversky";
}

/// Returns whether there was a term to change.
bool add_from_logits(Config& loss) {
  if (loss.is_scalar()) {
    if (!takes_probabilities(loss.text)) return false;
    loss.kind = Config::Kind::map;
    loss.set(std::exchange(loss.text, ""), {.origin = loss.origin});
  }
  bool has_changed = false;
  for (Config& item : loss.items) {
    if (!loss.is_map() || !takes_probabilities(item.key)) {
      has_changed |= add_from_logits(item);
    } else if ((item.is_null() || item.is_map()) && !item.find("from_logits")) {
      item.kind = Config::Kind::map;
      item.set("from_logits", Config::scalar("true"));
      has_changed = true;
    }
  }
  return has_changed;
}

/// Whether a sigmoid or a softmax comes after the last weights, if only before a clamp or a resize.
bool is_squashed(const Graph& graph, const Lowered& model, TensorId y) {
  const auto trains = [&](TensorId tensor) {
    const auto found = std::ranges::find(model.values, tensor);
    return found != model.values.end() &&
           model.variables[found - model.values.begin()].role == Variable::Role::trainable;
  };
  while (!softmax_logits(graph, y) && !sigmoid_logits(graph, y)) {
    const Node* node = graph.producer(y);
    if (!node || node->inputs.empty() || std::ranges::any_of(node->inputs, trains)) return false;
    // A gate such as sigmoid(x) * x gives no probabilities.
    if (node->operation.as<Elementwise>() && node->inputs.size() > 1 &&
        graph.spec(node->inputs[1]).count() > 1) {
      return false;
    }
    y = node->inputs[0];
  }
  return true;
}

bool gives_probabilities(const Model& model) {
  if (std::ranges::any_of(model.outputs(), &ModelOutput::gives_probabilities)) return true;
  Graph graph;
  const Lowered lowered = model.lower(graph, {.input_shapes = model.fitting_shapes()});
  return std::ranges::any_of(lowered.outputs,
                             [&](TensorId y) { return is_squashed(graph, lowered, y); });
}

}  // namespace

void fit_loss_to_logits(Config& settings, Log& log) {
  Config loss = settings.at("loss");
  if (!add_from_logits(loss)) return;
  Config edited = settings;
  edited.set("freeze", Config::scalar("!*"));
  if (gives_probabilities(Model(edit_model(edited).description))) return;
  settings.set("loss", loss);
  log.note(
      "the model ends without softmax or sigmoid, so the loss gets 'from_logits: true'. "
      "Write 'from_logits: false' if it gives probabilities all the same.");
}

void require_stated_logits(const Config& loss, const Model& model) {
  const PerOutput losses = losses_by_output(loss, model.outputs());
  for (std::size_t k = 0; k < losses.size(); ++k) {
    const ModelOutput& output = model.outputs()[k];
    for (const Config& config : losses[k]) {
      Arguments arguments(config, "loss");
      const std::optional<LossTerm> term = LossTerm::read(arguments, output);
      const bool needs_them = term && (term->is_crossentropy() || term->name == "dice_loss");
      if (!output.is_linear || !needs_them || arguments.find("from_logits")) continue;
      throw InputError(
          fmt::format("{}: {} takes probabilities, but {} ends without softmax or sigmoid.",
                      arguments.place(), arguments.name(),
                      losses.size() == 1 ? "the model" : "the output " + in_quotes(output.name)),
          fmt::format(
              "Add the activation, or write the loss as {{{}: {{from_logits: true}}}}.{}",
              arguments.name(),
              term->is_crossentropy()
                  ? " With 'from_logits: false' it clips the outputs to 0..1, as Keras does."
                  : ""));
    }
  }
}

bool takes_logits(const Config& loss) {
  if (loss.key == "from_logits") return loss.is_scalar() && loss.boolean();
  return std::ranges::any_of(loss.items, takes_logits);
}

}  // namespace trainer
