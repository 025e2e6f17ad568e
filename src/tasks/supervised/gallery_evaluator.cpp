#include <fmt/format.h>

#include <algorithm>

#include "data/shapes.h"
#include "report/pictures.h"
#include "step/compiler.h"
#include "tasks/supervised/data.h"

namespace trainer {
namespace {

constexpr std::int64_t kMostClasses = 1000;
constexpr std::size_t kMistakes = 8, kTriples = 4;
constexpr std::int64_t kForecasts = 300;

std::span<const float> truth_in(const BatchRow& row) {
  const Field& field = row.layout.targets[0];
  return {row.floats(field), field.sample_bytes() / sizeof(float)};
}

/// Collects what the model's first output makes of the samples that this rank validates.
class GalleryEvaluator : public Evaluator {
 public:
  GalleryEvaluator(const TaskSpec& spec, const ArrayDataset& data)
      : spec_(spec),
        data_(data),
        target_(data.geometry().targets[0]),
        threshold_(spec.model.outputs()[0].gives_probabilities ? 0.5F : 0) {
    const TargetRule& rule = target_.rule;
    const std::int64_t units = rule.output_shape.back();
    const bool names_one_class = rule.kind == TargetRule::Kind::classes ||
                                 (rule.kind == TargetRule::Kind::probabilities && units == 1);
    // A distance between a pair is no class, whatever its target is.
    const bool is_distance = data.columns().pairing != Pairing::none && threshold_ == 0;
    if (rule.rows() == 1 && names_one_class && !is_distance && units <= kMostClasses) {
      classes_ = std::max<std::int64_t>(units, 2);
    }
    confusion_.resize(classes_ * classes_);
    if (classes_ > 0 || is_spatial(rule.output_shape) || rule.kind == TargetRule::Kind::classes ||
        rule.shape || shown_rows(rule.output_shape, 2) < 2) {
      return;
    }
    truths_.resize(std::min(kForecasts, data.size()));
    forecasts_.resize(truths_.size());
  }

  void add(const EpochIterator::Step& step) override {
    const Shape& shape = target_.rule.output_shape;
    const std::size_t width = element_count(shape);
    const auto* outputs = reinterpret_cast<const float*>(
        step.results + shown_outputs_at(spec_.objective.value()).offset);
    for (std::int64_t row = 0; row < shown_rows(shape, step.local_samples); ++row) {
      add_image(step.first_position + row, {*step.layout, step.batch, row}, shape,
                {outputs + row * width, width});
    }
  }

  void add_image(std::int64_t sample, const BatchRow& row, const Shape& shape,
                 std::span<const float> output) override {
    if (target_.rule.shape) return;  // Only the loss knows what its targets mean.
    if (classes_ > 0) {
      classify(sample, row, output);
    } else if (is_spatial(shape)) {
      segment(sample, row, shape, output);
    } else {
      forecast(sample, row, output);
    }
  }

  void all_reduce(World& world) override {
    for (std::vector<double>* values : {&confusion_, &truths_, &forecasts_}) {
      if (!values->empty()) world.all_reduce(*values);
    }
  }

  void fill(Gallery& gallery) const override {
    gallery = {.samples = data_.size(),
               .confusion = {confusion_.begin(), confusion_.end()},
               .truths = truths_,
               .forecasts = forecasts_};
    for (std::int64_t label = 0; label < classes_; ++label) {
      gallery.classes.push_back(class_name(label));
    }
    for (const Mistake& mistake : mistakes_) {
      const std::string sureness =
          threshold_ > 0 ? fmt::format(" ({:.0f}%)", 100 * mistake.confidence) : "";
      gallery.mistakes.push_back(mistake.input.as_image(
          fmt::format("{}, taken for {}{}\n{}", class_name(mistake.truth),
                      class_name(mistake.guess), sureness, name_of(mistake.sample))));
    }
    const bool is_mask = data_.descriptions().targets[0].has_classes();
    for (const Triple& triple : triples_) {
      gallery.triples.insert(
          gallery.triples.end(),
          {triple.input.as_image(name_of(triple.sample)),
           is_mask ? triple.truth.as_mask("mask", 0.5F) : triple.truth.as_image("target"),
           is_mask ? triple.prediction.as_mask("prediction", threshold_)
                   : triple.prediction.as_image("prediction")});
    }
    const Names& columns = data_.descriptions().targets[0].columns;
    gallery.quantity = columns.empty() ? target_.rule.name : columns[0];
  }

 private:
  struct Mistake {
    float confidence;
    std::int64_t sample, truth, guess;
    Plane input;
  };
  struct Triple {
    std::int64_t sample;
    Plane input, truth, prediction;
  };

  void classify(std::int64_t sample, const BatchRow& row, std::span<const float> output) {
    const std::int64_t truth = class_of(truth_in(row));
    if (truth < 0 || truth >= classes_) return;
    std::int64_t guess = std::ranges::max_element(output) - output.begin();
    float confidence = output[guess];
    if (output.size() == 1) {
      guess = output[0] > threshold_ ? 1 : 0;
      confidence = threshold_ + std::abs(output[0] - threshold_);
    }
    ++confusion_[truth * classes_ + guess];
    const auto place = std::ranges::find_if(
        mistakes_, [&](const Mistake& other) { return other.confidence < confidence; });
    if (guess == truth || (place == mistakes_.end() && mistakes_.size() == kMistakes)) return;
    mistakes_.insert(place, {confidence, sample, truth, guess, Plane::of_input(row)});
    if (mistakes_.size() > kMistakes) mistakes_.pop_back();
  }

  void segment(std::int64_t sample, const BatchRow& row, const Shape& shape,
               std::span<const float> output) {
    // They are spread over the data.
    const auto taken = static_cast<std::int64_t>(triples_.size());
    if (triples_.size() == kTriples ||
        sample < taken * data_.size() / static_cast<std::int64_t>(kTriples)) {
      return;
    }
    const Shape size = without_last(shape);
    const std::span<const float> truth = truth_in(row);
    triples_.push_back({sample, Plane::of_input(row),
                        Plane(with_last(size, std::ssize(truth) / element_count(size)), truth),
                        Plane(shape, output)});
  }

  void forecast(std::int64_t sample, const BatchRow& row, std::span<const float> output) {
    if (sample >= std::ssize(truths_)) return;
    const Description& description = data_.descriptions().targets[0];
    const auto restored = [&](float value) {
      return description.is_standardized() ? value * description.deviation[0] + description.mean[0]
                                           : value;
    };
    truths_[sample] = restored(truth_in(row)[0]);
    forecasts_[sample] = restored(output[0]);
  }

  std::string name_of(std::int64_t sample) const {
    if (data_.columns().pairing != Pairing::none) return fmt::format("pair {}", sample);
    if (data_.script_loader()) return fmt::format("sample {}", sample);
    const std::int64_t index = data_.selection()[sample % data_.selection().size()];
    const Path file = data_.columns().inputs[0].array().file(index);
    if (!file.empty()) return file.filename().string();
    const Source& source = data_.columns().source;
    return source.name_of ? source.name_of(index) : fmt::format("sample {}", index);
  }

  std::string class_name(std::int64_t label) const {
    const Names& names = data_.descriptions().targets[0].classes;
    return label < std::ssize(names) ? names[label] : std::to_string(label);
  }

  TaskSpec spec_;
  const ArrayDataset& data_;
  const Geometry::Target& target_;
  float threshold_;           ///< Above it, a single unit says yes.
  std::int64_t classes_ = 0;  ///< Of a classifier.
  std::vector<double> confusion_;
  std::vector<Mistake> mistakes_;  ///< The worst first.
  std::vector<Triple> triples_;
  std::vector<double> truths_, forecasts_;
};

}  // namespace

std::unique_ptr<Evaluator> SupervisedData::new_evaluator() const {
  if (spec_.model.has_phases()) return nullptr;
  return std::make_unique<GalleryEvaluator>(spec_, data_);
}

}  // namespace trainer
