// --ensemble and --average-flips.

#include <algorithm>

#include "data/shapes.h"
#include "data/transforms/transforms.h"
#include "job/job_reader.h"
#include "job/readers.h"
#include "job/setting_values.h"
#include "model/networks/averaged.h"

namespace trainer {
namespace {

/// From values that were standardised as `from` says, to those that `to` would have made.
ChannelMap restandardized(const Description& from, const Description& to) {
  ChannelMap map;
  if (from.mean == to.mean && from.deviation == to.deviation) return map;
  for (std::size_t c = 0; c < std::max(from.mean.size(), to.mean.size()); ++c) {
    const auto at = [c](const std::vector<float>& values, float usual) {
      return values.empty() ? usual : values[c % values.size()];
    };
    map.scale.push_back(at(from.deviation, 1) / at(to.deviation, 1));
    map.offset.push_back((at(from.mean, 0) - at(to.mean, 0)) / at(to.deviation, 1));
  }
  return map;
}

Descriptions descriptions_for(const Config& settings, const Model& model) {
  Descriptions all = Descriptions::from_config(settings.find("preprocessing"));
  all.inputs.resize(model.inputs().size());
  all.targets.resize(model.outputs().size());
  return all;
}

/// What the two differ in, beside their layers and their statistics. Empty if nothing.
std::string difference_between(const Config& first_settings, const Model& first,
                               const Config& settings, const Model& model) {
  const auto is_alike = [](const ModelOutput& a, const ModelOutput& b) {
    return a.shape == b.shape && a.gives_probabilities == b.gives_probabilities &&
           a.ends_in_sigmoid == b.ends_in_sigmoid;
  };
  if (!std::ranges::equal(first.inputs(), model.inputs(), {}, &ModelInput::shape,
                          &ModelInput::shape)) {
    return "the shapes of their inputs";
  }
  if (!std::ranges::equal(first.outputs(), model.outputs(), is_alike)) return "their outputs";
  const DataSettings ours = read_data(first_settings), theirs = read_data(settings);
  if (std::abs(ours.rescale / theirs.rescale - 1) > 1e-6 ||
      ours.target_rescale != theirs.target_rescale) {
    return "'rescale'";
  }
  if (ours.scans.in_words() != theirs.scans.in_words()) return "how their scans are prepared";
  if (ours.window != theirs.window || ours.horizon != theirs.horizon) return "their windows";
  if (ours.mean != theirs.mean || ours.deviation != theirs.deviation) {
    return "'mean' and 'deviation'";
  }
  const auto means_same = [](const Description& a, const Description& b) {
    return a.classes == b.classes && a.columns == b.columns && a.categories == b.categories &&
           (!a.padding || a.mean == b.mean);
  };
  const bool are_known = !ours.trained.inputs.empty() && !theirs.trained.inputs.empty();
  if (are_known && !std::ranges::equal(ours.trained.inputs, theirs.trained.inputs, means_same)) {
    return "the columns or the statistics of their inputs";
  }
  if (are_known && !std::ranges::equal(ours.trained.targets, theirs.trained.targets, means_same)) {
    return "their classes or columns";
  }
  return "";
}

/// `settings` are the member's, and `of_first` those of the job.
EnsembleMember read_member(Config settings, const Config& of_first, Job& job) {
  take_missing(settings, of_first, {"split", "validation-split"});
  if (!settings.find("rescale")) settings.set("rescale", Config::scalar("1"));
  Model model(edit_model(settings).description);
  if (is_on(settings, "deep-supervision")) model = model.deeply_supervised();
  const Path weights =
      require(settings, "weights", "Each model of an ensemble needs its weights.").string();
  if (const std::string what = difference_between(of_first, job.model, settings, model);
      !what.empty()) {
    throw InputError(fmt::format("{} and {} cannot be averaged, as they differ in {}.",
                                 job.start.weights.string(), weights.string(), what),
                     "Average runs of one recipe, such as its folds or seeds.");
  }
  const std::string name = fmt::format("model_{}", job.networks.size() + 1);
  job.networks.push_back({name, model, weights, job.start.new_layers});
  EnsembleMember member{{name, model}};
  const Descriptions first = descriptions_for(of_first, model),
                     own = descriptions_for(settings, model);
  std::ranges::transform(first.inputs, own.inputs, std::back_inserter(member.inputs),
                         restandardized);
  std::ranges::transform(own.targets, first.targets, std::back_inserter(member.outputs),
                         restandardized);
  return member;
}

unsigned read_flips(const Config& mode, const Job& job) {
  std::size_t rank = 0;
  for (const ModelInput& input : job.model.inputs()) {
    if (is_spatial(input.shape)) rank = std::max(rank, input.shape.size() - 1);
  }
  const unsigned axes = flipped_axes(mode) & ((1U << rank) - 1);
  if (axes == 0) {
    throw InputError(fmt::format("{} is {}, but no input of the model has such an axis.",
                                 mode.subject(), mode.text),
                     "Images have a height and a width, and only volumes a depth.");
  }
  const auto is_points = [](Description::Kind kind) {
    return Description{.kind = kind}.is_points();
  };
  if (std::ranges::any_of(job.data.output_kinds, is_points)) {
    throw InputError("the model finds points, and a flip would turn a left one into a right one.",
                     "Leave out --average-flips.");
  }
  return axes;
}

}  // namespace

void read_averaging(const Config& settings, Job& job) {
  const Config *others = settings.find("ensemble"), *flips = settings.find("average-flips");
  if (!others && !flips) return;
  if (const std::optional<OwnObjective>& own = job.model.own_objective()) {
    throw InputError(fmt::format("the outputs of {} cannot be averaged.", own->task),
                     "Use one model, without --average-flips.");
  }
  job.networks = {{"model_1", job.model, job.start.weights, job.start.new_layers}};
  std::vector<EnsembleMember> members{{{"model_1", job.model},
                                       std::vector<ChannelMap>(job.model.inputs().size()),
                                       std::vector<ChannelMap>(job.model.outputs().size())}};
  for (const Config& other : others ? others->items : std::vector<Config>{}) {
    members.push_back(read_member(other, settings, job));
  }
  job.groups = {ParameterGroup::all_of(
      job.averaged.emplace(average_of(std::move(members), flips ? read_flips(*flips, job) : 0)))};
}

}  // namespace trainer
