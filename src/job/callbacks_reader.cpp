#include <fmt/format.h>

#include <algorithm>

#include "base/arguments.h"
#include "job/readers.h"

namespace trainer {
namespace {

Names names_of(const std::vector<ScoreColumn>& columns) {
  Names names(columns.size());
  std::ranges::transform(columns, names.begin(), &ScoreColumn::name);
  return names;
}

std::string default_score(const Names& scores) {
  return std::ranges::count(scores, "val_loss") > 0 ? "val_loss" : "loss";
}

Monitor read_monitor(Arguments& arguments, const std::vector<ScoreColumn>& columns) {
  const Names scores = names_of(columns);
  const Config* given = arguments.find("monitor");
  const std::string name = given ? given->string() : default_score(scores);
  if (given && std::ranges::count(scores, name) == 0) {
    given->refuse("one of " + join(scores),
                  name.starts_with("val_") && default_score(scores) == "loss"
                      ? "Add --validation or --validation-split."
                      : "Monitor one of these, or add the metric if the job takes --metrics.");
  }
  const std::size_t mode = arguments.choice("mode", {"auto", "min", "max"});
  if (mode != 0) return {name, mode == 2};
  if (const auto higher_is_better =
          std::ranges::find(columns, name, &ScoreColumn::name)->higher_is_better) {
    return {name, *higher_is_better};
  }
  throw InputError(fmt::format("{}: {} cannot tell whether a higher {} is better.",
                               arguments.place(), arguments.name(), in_quotes(name)),
                   "Give it 'mode: min' or 'mode: max'.");
}

Monitor with_min_delta(Monitor monitor, Arguments& arguments, double fallback) {
  monitor.min_delta = std::abs(arguments.number("min_delta", fallback));
  return monitor;
}

}  // namespace

CallbackSettings read_callbacks(const Config* list, const std::vector<ScoreColumn>& columns,
                                bool prefers_last) {
  CallbackSettings callbacks{.best_model = {prefers_last ? "" : default_score(names_of(columns))}};
  Names seen;
  bool restores_best = false;
  std::optional<Monitor> checkpointed;
  for (const Config& config : list ? list->elements() : std::vector<Config>{}) {
    Arguments arguments(config, "callback");
    if (std::ranges::any_of(seen, [&](const std::string& name) { return arguments.is(name); })) {
      throw InputError(fmt::format("{}: {} is given twice.", arguments.place(), arguments.name()),
                       "Remove one of the two.");
    }
    seen.push_back(arguments.name());
    if (arguments.is("ModelCheckpoint")) {
      checkpointed = read_monitor(arguments, columns);
      arguments.boolean("save_best_only", true);  // A run keeps both the best and the last.
    } else if (arguments.is("EarlyStopping")) {
      callbacks.early_stopping = {with_min_delta(read_monitor(arguments, columns), arguments, 0),
                                  arguments.integer("patience", 0, 0),
                                  arguments.integer("start_from_epoch", 0, 0)};
      restores_best = arguments.boolean("restore_best_weights", false);
    } else if (arguments.is("ReduceLROnPlateau")) {
      callbacks.plateau = {with_min_delta(read_monitor(arguments, columns), arguments, 1e-4),
                           arguments.fraction("factor", 0.1), arguments.integer("patience", 10, 0),
                           arguments.integer("cooldown", 0, 0),
                           arguments.non_negative("min_lr", 0)};
    } else {
      arguments.refuse_name({"EarlyStopping", "ReduceLROnPlateau", "ModelCheckpoint"});
    }
    arguments.find("verbose");
    arguments.finish();
  }
  // The model that a run gives back is always the best one, so restoring only chooses its score.
  if (restores_best) callbacks.best_model = callbacks.early_stopping->monitor;
  if (checkpointed && restores_best && checkpointed->name != callbacks.best_model.name) {
    throw InputError(
        fmt::format(
            "{}: EarlyStopping restores the best {}, but ModelCheckpoint keeps the best {}.",
            list->place(), callbacks.best_model.name, checkpointed->name),
        "A run keeps one best model. Monitor the same score in both, or drop one of them.");
  }
  if (checkpointed) callbacks.best_model = *checkpointed;
  return callbacks;
}

}  // namespace trainer
