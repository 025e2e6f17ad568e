#include "data/choice.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"

namespace trainer {
namespace {

using Fits = std::function<bool(const Shape& sample)>;

class Chooser {
 public:
  explicit Chooser(const Source& source) : source_(source) {}

  /// Passing over an unusable y would train on whatever else happens to fit.
  const ArrayEntry* find(const std::string& name) const {
    if (std::ranges::count(source_.others, name) == 0) return source_.find(name);
    throw InputError(
        fmt::format("{} in {} is not an array of numbers.", in_quotes(name), source_.path.string()),
        "Store classes as numbers from 0, mend it if it is a link, or name other arrays with "
        "--inputs and --targets.");
  }

  bool has(const std::string& name) const { return source_.find(name) != nullptr; }

  const ArrayEntry& take_named(const std::string& name) {
    if (const ArrayEntry* entry = find(name)) return chosen.emplace_back(*entry);
    Names known;
    for (const ArrayEntry& entry : source_.arrays) known.push_back(entry.name);
    throw InputError(
        fmt::format("{} has no array {}. {}", source_.path.string(), in_quotes(name), listing()),
        nearest(name, known) ? suggest(name, known) : "Correct --inputs or --targets.");
  }

  /// The array with the usual name; else the only one left, or the only one that fits.
  const ArrayEntry& take_evident(const std::string& usual_name, const Fits& fits,
                                 const char* role) {
    if (const ArrayEntry* entry = find(usual_name)) return chosen.emplace_back(*entry);
    std::vector<ArrayEntry> left = source_.arrays;
    std::erase_if(left, [&](const ArrayEntry& entry) {
      return std::ranges::count(chosen, entry.name, &ArrayEntry::name) > 0;
    });
    if (left.size() > 1) {
      std::erase_if(left, [&](const ArrayEntry& entry) {
        return !fits(without_batch(entry.shape)) ||
               (!chosen.empty() && entry.shape[0] != chosen[0].shape[0]);
      });
    }
    if (left.size() == 1) return chosen.emplace_back(left[0]);
    throw InputError(fmt::format("{} has {} array that could be the {}. {}", source_.path.string(),
                                 left.empty() ? "no" : "more than one", role, listing()),
                     left.empty() ? "Check the shapes against the model. An IDX file needs its "
                                    "labels file beside it; an autoencoder needs --targets x."
                                  : "Name the arrays with --inputs and --targets.");
  }

  std::string subject(const ArrayEntry& entry) const {
    return fmt::format("{} in {}", in_quotes(entry.name), source_.path.string());
  }

  std::vector<ArrayEntry> chosen;

 private:
  std::string listing() const {
    constexpr std::size_t kMostShown = 8;
    Names shown;
    for (const ArrayEntry& entry : source_.arrays) {
      shown.push_back(
          shown.size() < kMostShown ? in_quotes(entry.name) + " " + to_string(entry.shape) : "...");
      if (shown.size() > kMostShown) break;
    }
    return shown.empty() ? "It holds no numeric arrays." : "It holds " + join(shown) + ".";
  }

  const Source& source_;
};

std::string shape_remedy(const Shape& stored, const Shape& wanted) {
  const Shape sample = without_batch(stored);
  if (std::ranges::is_permutation(sample, wanted)) {
    return "The axes seem to be in another order. Store the samples with their channels last.";
  }
  if (same_but_for_unit_axis({stored.rbegin() + 1, stored.rend()}, wanted) ||
      same_but_for_unit_axis({stored.begin(), stored.end() - 1}, wanted)) {
    return "The samples seem to run along the last axis. Store them along the first.";
  }
  return sample.empty() ? "Choose another array with --inputs."
                        : fmt::format("Give the Input the shape [{}], or reshape the data.",
                                      to_string(sample).substr(1, to_string(sample).size() - 2));
}

void require_name_count(const Names& names, std::size_t wanted, const char* flag,
                        const char* noun) {
  if (names.empty() || names.size() == wanted) return;
  throw InputError(
      fmt::format("{} names {}, but the model has {}.", flag, counted(std::ssize(names), "array"),
                  counted(static_cast<std::int64_t>(wanted), noun)),
      "Name one array for each, in the model's order.");
}

void choose_input(Chooser& chooser, const DataNeeds& needs, std::size_t index) {
  const DataNeeds::Input& input = needs.inputs[index];
  const Fits fits = [&](const Shape& sample) {
    return same_but_for_unit_axis(sample, input.shape);
  };
  const bool by_own_name = needs.inputs.size() > 1 || chooser.has(input.name);
  const ArrayEntry& entry =
      needs.input_arrays.empty()
          ? chooser.take_evident(by_own_name ? input.name : "x", fits, "input")
          : chooser.take_named(needs.input_arrays[index]);
  if (fits(without_batch(entry.shape))) return;
  throw InputError(fmt::format("{} has samples of shape {}, but the model's input is {}.",
                               chooser.subject(entry), to_string(without_batch(entry.shape)),
                               to_string(input.shape)),
                   shape_remedy(entry.shape, input.shape));
}

void choose_targets(Chooser& chooser, const TargetRule& rule, const Names& names) {
  require_name_count(names, 1, "--targets", "output");
  const Fits fits = [&](const Shape& sample) { return rule.accepts(sample); };
  const ArrayEntry& entry =
      names.empty() ? chooser.take_evident("y", fits, "targets") : chooser.take_named(names[0]);
  if (fits(without_batch(entry.shape))) return;
  throw InputError(
      fmt::format("{} has the shape {}, but the loss needs {}.", chooser.subject(entry),
                  to_string(entry.shape), rule.expectation()),
      rule.output_shape.size() > 1 && entry.shape.size() == 1
          ? "The model gives an output for each position. For one a sample, add Flatten or a "
            "global pooling before its last layer."
          : "Check the last layer and the loss, or choose another array with --targets.");
}

}  // namespace

std::vector<ArrayEntry> choose_arrays(const Source& source, const DataNeeds& needs) {
  Chooser chooser(source);
  require_name_count(needs.input_arrays, needs.inputs.size(), "--inputs", "input");
  for (std::size_t i = 0; i < needs.inputs.size(); ++i) choose_input(chooser, needs, i);
  if (needs.targets) choose_targets(chooser, *needs.targets, needs.target_arrays);

  const ArrayEntry& first = chooser.chosen.front();
  if (first.shape[0] < 1 || first.shape[0] > kMaxElements) {
    throw InputError(
        fmt::format("{} has {}.", chooser.subject(first), counted(first.shape[0], "sample")),
        fmt::format("Give a file with 1 to {}.", with_commas(kMaxElements)));
  }
  for (const ArrayEntry& entry : chooser.chosen) {
    if (entry.shape[0] == first.shape[0]) continue;
    throw InputError(fmt::format("{} has {}, but {} has {}.", chooser.subject(first),
                                 counted(first.shape[0], "sample"), in_quotes(entry.name),
                                 with_commas(entry.shape[0])),
                     "Give every sample one entry in each array.");
  }
  return chooser.chosen;
}

}  // namespace trainer
