#include "data/choice.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "data/masks/colour_arrays.h"
#include "data/shapes.h"
#include "data/sources/derived_arrays.h"
#include "data/sources/named_splits.h"

namespace trainer {
namespace {

/// What an array is wanted for.
struct Role {
  const char* noun;
  std::string exact_name;
  Names usual_names;  ///< They decide among several arrays that fit.
  std::function<bool(const ArrayEntry&)> fits;
};

class Chooser {
 public:
  Chooser(const Source& source, Purpose purpose)
      : source_(source), purpose_(purpose), left_(arrays_for(source, purpose)) {}

  /// Passing over an unusable y would train on whatever else happens to fit.
  const ArrayEntry* find(const std::string& name) const {
    if (std::ranges::count(source_.others, name) == 0) return source_.find(name);
    throw InputError(
        fmt::format("{} in {} is not an array of numbers.", in_quotes(name), source_.path.string()),
        "Store classes as numbers from 0, mend it if it is a link, or name other arrays with "
        "--inputs and --targets.");
  }

  bool has(const std::string& name) const { return source_.find(name) != nullptr; }
  const MaskLabels& labels() const { return source_.images.labels; }
  const std::vector<ArrayEntry>& left() const { return left_; }

  ArrayEntry take_named(const std::string& given) {
    const ArrayEntry* alike =
        is_among(given, source_.others) ? nullptr : source_.find_in_any_case(given);
    const std::string& name = alike ? alike->name : given;
    if (const ArrayEntry* entry = counterpart(name)) return take(*entry);
    if (const ArrayEntry* entry = find(name)) return take(*entry);
    // "images" for train_images, so that one name serves training and validation.
    for (const ArrayEntry& entry : left_) {
      if (part_named_by(entry.name) && name_within_part(entry.name) == lower_case(name)) {
        return take(entry);
      }
    }
    Names known;
    for (const ArrayEntry& entry : source_.arrays) known.push_back(entry.name);
    throw InputError(
        fmt::format("{} has no array {}. {}", source_.path.string(), in_quotes(name), listing()),
        nearest(name, known) ? suggest(name, known) : "Correct --inputs or --targets.");
  }

  /// The array with the exact name; else the only one left, or the only one that fits.
  ArrayEntry take_evident(const Role& role) {
    if (const ArrayEntry* entry = counterpart(role.exact_name)) return take(*entry);
    if (const ArrayEntry* entry = find(role.exact_name)) return take(*entry);
    std::vector<ArrayEntry> left = left_;
    if (left.size() > 1) {
      std::erase_if(left, [&](const ArrayEntry& entry) {
        return !role.fits(entry) || (first_ && entry.shape[0] != first_->shape[0]);
      });
    }
    const auto is_usual = [&](const ArrayEntry& entry) {
      const std::string name = name_within_part(entry.name);
      return name == role.exact_name || std::ranges::count(role.usual_names, name) > 0;
    };
    if (std::ranges::count_if(left, is_usual) == 1) {
      return take(*std::ranges::find_if(left, is_usual));
    }
    if (left.size() == 1) return take(left[0]);
    throw InputError(fmt::format("{} has {} array that could be the {}. {}", source_.path.string(),
                                 left.empty() ? "no" : "more than one", role.noun, listing()),
                     left.empty() ? "Check the shapes against the model. An IDX file needs its "
                                    "labels file beside it; an autoencoder needs --targets x."
                                  : "Name the arrays with --inputs and --targets.");
  }

  /// The array for one of `count` inputs or outputs. Several names for a single one are stacked.
  ArrayEntry take_for(const Role& role, const Names& names, std::size_t index, std::size_t count) {
    if (names.empty()) return take_evident(role);
    if (names.size() == count) return take_named(names[index]);
    if (count > 1) {
      throw InputError(fmt::format("{} named for the {}, but the model has {}.",
                                   counted(std::ssize(names), "array"), role.noun, count),
                       "Name one array for each in --inputs and --targets, in the model's order.");
    }
    std::vector<ArrayEntry> parts;
    for (const std::string& name : names) parts.push_back(take_named(name));
    return stack(parts, source_.path, source_.images);
  }

  std::string subject(const ArrayEntry& entry) const {
    return fmt::format("{} in {}", in_quotes(entry.name), source_.path.string());
  }

 private:
  /// Outside training, x_val stands for x_train and for x: a score on those would look like
  /// success.
  const ArrayEntry* counterpart(const std::string& name) const {
    const bool is_for_training =
        part_named_by(name).value_or(Purpose::training) == Purpose::training;
    if (purpose_ == Purpose::training || !is_for_training) return nullptr;
    for (const ArrayEntry& entry : arrays_for(source_, purpose_)) {
      if (part_named_by(entry.name) && name_within_part(entry.name) == name_within_part(name)) {
        return source_.find(entry.name);
      }
    }
    return nullptr;
  }

  ArrayEntry take(ArrayEntry entry) {
    if (!first_) first_ = entry;
    if (entry.shape[0] < 1 || entry.shape[0] > kMaxElements) {
      throw InputError(fmt::format("{} has {}.", subject(entry), counted(entry.shape[0], "sample")),
                       fmt::format("Give a file with 1 to {}.", with_commas(kMaxElements)));
    }
    if (element_count(without_batch(entry.shape)) > kMaxElements) {
      throw InputError(fmt::format("{} has the shape {}.", subject(entry), to_string(entry.shape)),
                       fmt::format("A sample has at most {} values.", with_commas(kMaxElements)));
    }
    if (entry.shape[0] != first_->shape[0]) {
      throw InputError(fmt::format("{} has {}, but {} has {}.", subject(*first_),
                                   counted(first_->shape[0], "sample"), in_quotes(entry.name),
                                   with_commas(entry.shape[0])),
                       "Give every sample one entry in each array.");
    }
    std::erase_if(left_, [&](const ArrayEntry& other) { return other.name == entry.name; });
    return entry;
  }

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
  Purpose purpose_;
  std::vector<ArrayEntry> left_;
  std::optional<ArrayEntry> first_;
};

/// What is cropped or resized anyway may be stored at any size.
Shape as_stored(const Shape& shape, const DataNeeds& needs, bool is_target = false) {
  const bool changes_size = needs.augmentation.changes_size() || (is_target && needs.model_crops());
  if (!is_spatial(shape) || !changes_size) return shape;
  return with_last(Shape(shape.size() - 1, kFree), shape.back());
}

bool fits_input(const ArrayEntry& entry, const Shape& wanted) {
  if (entry.sizes_vary()) return entry.content == Content::images && wanted.size() > 1;
  return conform(without_batch(entry.shape), wanted).has_value();
}

bool has_twin_inputs(const DataNeeds& needs) {
  return needs.inputs.size() == 2 && needs.inputs[0].shape == needs.inputs[1].shape;
}

std::string shape_remedy(const Shape& stored, const Shape& wanted) {
  const Shape sample = without_batch(stored);
  if (std::ranges::is_permutation(sample, wanted)) {
    return "The axes seem to be in another order. Store the samples with their channels last.";
  }
  if (conform({stored.rbegin() + 1, stored.rend()}, wanted) ||
      conform(without_last(stored), wanted)) {
    return "The samples seem to run along the last axis. Store them along the first.";
  }
  return sample.empty() ? "Choose another array with --inputs."
                        : fmt::format("Give the Input the shape [{}], or reshape the data.",
                                      to_string(sample).substr(1, to_string(sample).size() - 2));
}

ArrayEntry choose_input(Chooser& chooser, const DataNeeds& needs, const Names& names,
                        std::size_t index, std::size_t count) {
  const DataNeeds::Input& input = needs.inputs[index];
  const Shape wanted = as_stored(input.shape, needs);
  const auto turned = [&](const ArrayEntry& entry) {
    return input.channels_first ? with_channels_last(entry, wanted) : entry;
  };
  Role role{"input", input.name, {}, [&](const ArrayEntry& entry) {
              return fits_input(turned(entry), wanted);
            }};
  if (count == 1) role.usual_names = {"images", "image", "inputs", "data", "features"};
  if (count == 1 && !chooser.has(input.name)) role.exact_name = "x";
  ArrayEntry entry = chooser.take_for(role, names, index, count);
  if (entry.sizes_vary() || role.fits(entry)) return turned(entry);
  if (index == 1 && has_twin_inputs(needs) && entry.shape.size() == 1) {
    throw InputError(
        fmt::format("the model has two inputs, but {} holds only one number a sample.",
                    chooser.subject(entry)),
        "Name an array for each with --inputs. To have pairs drawn by class, give the model a "
        "single output of one number.");
  }
  const Shape shown = input.channels_first ? with_channels_first(input.shape) : input.shape;
  throw InputError(
      fmt::format("{} has samples of shape {}, but the model's input is {}.",
                  chooser.subject(entry), to_string(without_batch(entry.shape)), to_string(shown)),
      input.channels_first ? "Store the samples in that shape, or pass --input-shape."
                           : shape_remedy(entry.shape, input.shape));
}

ArrayEntry choose_target(Chooser& chooser, const DataNeeds& needs, const Names& names,
                         std::size_t index) {
  const TargetRule& declared = needs.targets[index];
  TargetRule rule = declared;
  rule.output_shape = as_stored(rule.output_shape, needs, true);
  const auto turned = [&](const ArrayEntry& entry) {
    // PyTorch's class numbers often keep an axis of one channel, in front.
    if (rule.kind == TargetRule::Kind::classes && entry.shape.size() > 2 && entry.shape[1] == 1 &&
        !rule.accepts(without_batch(entry.shape))) {
      return with_channels_last(entry, with_last(without_last(rule.output_shape), 1));
    }
    return rule.channels_first ? with_channels_last(entry, rule.output_shape) : entry;
  };
  Role role{"targets", rule.name, {}, [&](const ArrayEntry& entry) {
              return entry.sizes_vary() ? is_spatial(rule.output_shape)
                                        : rule.accepts(without_batch(turned(entry).shape));
            }};
  if (needs.targets.size() == 1) {
    role.exact_name = "y";
    role.usual_names = {"labels", "label", "targets", "target", "masks", "mask"};
  }
  ArrayEntry entry = chooser.take_for(role, names, index, needs.targets.size());
  if (holds_colours(entry, rule, chooser.labels())) entry = with_joined_colours(entry);
  if (role.fits(entry)) return turned(entry);
  throw InputError(
      fmt::format("{} {}, but the loss needs {}.", chooser.subject(entry),
                  entry.sizes_vary() ? "holds images" : "has the shape " + to_string(entry.shape),
                  declared.expectation()),
      rule.output_shape.size() > 1 && entry.shape.size() == 1
          ? "The model gives an output for each position. For one a sample, add Flatten or a "
            "global pooling before its last layer."
          : "Check the last layer and the loss, or choose another array with --targets.");
}

/// A model of two like inputs and one number, for data that has only one array for them.
bool draws_pairs(const Chooser& chooser, const DataNeeds& needs, const Names& names) {
  if (!has_twin_inputs(needs)) return false;
  if (needs.targets.size() != 1 || needs.targets[0].output_shape != Shape{1}) return false;
  if (!names.empty()) return names.size() == 1;
  const Shape wanted = as_stored(needs.inputs[0].shape, needs);
  return std::ranges::count_if(chooser.left(), [&](const ArrayEntry& entry) {
           return fits_input(
               needs.inputs[0].channels_first ? with_channels_last(entry, wanted) : entry, wanted);
         }) == 1;
}

Choice choose_pairs(Chooser& chooser, const DataNeeds& needs, const Names& inputs, Names targets) {
  const bool is_flipped = needs.target_arrays == Names{"different"};
  if (names_a_pairing(targets)) targets.clear();
  const ArrayEntry samples = choose_input(chooser, needs, inputs, 0, 1);
  const Role role{"classes", "y", {"labels", "label"}, [](const ArrayEntry& entry) {
                    return !entry.sizes_vary() && conform(without_batch(entry.shape), {});
                  }};
  const ArrayEntry classes = chooser.take_for(role, targets, 0, 1);
  if (!role.fits(classes)) {
    throw InputError(chooser.subject(classes) + " does not hold one class for each sample.",
                     "Pairs are drawn by class. Name the classes with --targets.");
  }
  return {{samples, samples},
          {classes},
          {},
          is_flipped ? Pairing::different_is_one : Pairing::same_is_one};
}

}  // namespace

bool names_a_pairing(const Names& targets) {
  return targets == Names{"same"} || targets == Names{"different"};
}

Choice choose_arrays(const Source& source, const DataNeeds& needs, Purpose purpose) {
  Chooser chooser(source, purpose);
  const Names& inputs = source.inputs.empty() ? needs.input_arrays : source.inputs;
  const Names& targets = source.targets.empty() ? needs.target_arrays : source.targets;
  const Names& weights = source.weights.empty() ? needs.weight_arrays : source.weights;
  if (draws_pairs(chooser, needs, inputs)) {
    if (weights.empty()) return choose_pairs(chooser, needs, inputs, targets);
    throw InputError("pairs that are drawn cannot have sample weights.",
                     "List the pairs in a CSV file.");
  }
  Choice choice;
  for (std::size_t i = 0; i < needs.inputs.size(); ++i) {
    choice.inputs.push_back(choose_input(chooser, needs, inputs, i, needs.inputs.size()));
  }
  for (std::size_t k = 0; k < needs.targets.size(); ++k) {
    choice.targets.push_back(choose_target(chooser, needs, targets, k));
  }
  if (weights.empty() || needs.targets.empty()) return choice;
  if (weights.size() != 1 && weights.size() != needs.targets.size()) {
    throw InputError(fmt::format("--sample-weights names {}, but the model has {}.",
                                 counted(std::ssize(weights), "array"),
                                 counted(std::ssize(needs.targets), "output")),
                     "Name one array for all outputs, or one for each.");
  }
  for (std::size_t k = 0; k < needs.targets.size(); ++k) {
    const bool repeats = k >= weights.size();
    choice.weights.push_back(repeats ? choice.weights[0] : chooser.take_named(weights[k]));
  }
  return choice;
}

}  // namespace trainer
