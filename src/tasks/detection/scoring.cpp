#include "tasks/detection/scoring.h"

#include <fmt/format.h>

#include <cstring>

#include "step/compiler.h"
#include "tasks/detection/drawing.h"
#include "tasks/detection/precision.h"

namespace trainer::detection {
namespace {

/// Rank 0 gets the matches of all ranks' images.
void join(Matches& matches, World& world) {
  constexpr std::size_t kFloats = sizeof(Matches::Outcome) / sizeof(float);
  world.all_reduce(matches.objects);
  std::vector<double> sizes(world.size());
  sizes[world.rank()] = static_cast<double>(matches.outcomes.size() * kFloats);
  world.all_reduce(sizes);
  const std::vector<float> all =
      world.gather(reinterpret_cast<const float*>(matches.outcomes.data()),
                   std::vector<int>(sizes.begin(), sizes.end()));
  if (!world.is_root() || all.empty()) return;
  matches.outcomes.resize(all.size() / kFloats);
  std::memcpy(matches.outcomes.data(), all.data(), all.size() * sizeof(float));
}

class PrecisionEvaluator : public Evaluator {
 public:
  PrecisionEvaluator(const Objective& objective, const DetectionSamples& samples)
      : samples_(samples),
        outputs_at_(shown_outputs_at(objective).offset),
        boxes_(Matches::Kind::boxes, samples.needs().classes),
        masks_(Matches::Kind::masks, samples.needs().classes) {}

  void add(const EpochIterator::Step& step) override {
    const std::byte* detections = step.results + outputs_at_;
    const std::byte* patches =
        detections +
        aligned(step.local_samples * element_count(samples_.needs().outputs[0]) * sizeof(float));
    const std::array outputs{reinterpret_cast<const float*>(detections),
                             reinterpret_cast<const float*>(patches)};
    for (std::int64_t row = 0; row < step.local_samples; ++row) {
      const std::int64_t sample = step.first_position + row;
      const Size size = samples_.size_of(sample, scratch_);
      Objects truth = samples_.objects_of(sample, size);
      Objects found = samples_.detections_in(outputs, row, size);
      boxes_.add(sample, truth, found);
      masks_.add(sample, truth, found);
      // They are spread over the data.
      if (std::ssize(shown_) < kShown && sample >= std::ssize(shown_) * samples_.size() / kShown) {
        shown_.push_back({samples_.image(sample), std::move(truth), std::move(found)});
      }
    }
  }

  void all_reduce(World& world) override {
    join(boxes_, world);
    join(masks_, world);
  }

  Scores scores() const override {
    const Matches::Precision boxes = boxes_.precision(), masks = masks_.precision();
    Scores all;
    for (const double value : {boxes.mean, boxes.at_half, masks.mean, masks.at_half}) {
      all.push_back({kScoreNames.at(all.size()), value});
    }
    return all;
  }

  void fill(Gallery& gallery) const override {
    gallery = {.samples = samples_.size()};
    for (const Shown& one : shown_) {
      const auto picture = [&](const Objects& objects, bool is_found, std::string caption) {
        Picture drawn = draw(one.image, objects, samples_.classes().all(), is_found, kLongestSide);
        drawn.caption = std::move(caption);
        return drawn;
      };
      const auto sure = std::ranges::count_if(
          one.found, [](const Object& object) { return object.score >= kLeastDrawnScore; });
      const auto labelled = std::ranges::count(one.truth, false, &Object::is_crowd);
      try {
        gallery.triples.insert(gallery.triples.end(),
                               {picture({}, false, one.image.file.filename().string()),
                                picture(one.truth, false, counted(labelled, "object")),
                                picture(one.found, true, fmt::format("{} found", sure))});
      } catch (const InputError&) {
        // The file has gone since. The next validation will say so.
      }
    }
  }

 private:
  static constexpr std::int64_t kShown = 6, kLongestSide = 200;
  struct Shown {
    DetectionImage image;
    Objects truth, found;
  };

  const DetectionSamples& samples_;
  std::size_t outputs_at_;
  Matches boxes_, masks_;
  std::vector<Shown> shown_;
  Scratch scratch_;
};

}  // namespace

std::unique_ptr<Evaluator> new_evaluator(const Objective& objective,
                                         const DetectionSamples& samples) {
  return std::make_unique<PrecisionEvaluator>(objective, samples);
}

}  // namespace trainer::detection
