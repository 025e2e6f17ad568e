#include "tasks/detection/scoring.h"

#include <fmt/format.h>

#include <cstring>

#include "step/compiler.h"
#include "tasks/detection/drawing.h"
#include "tasks/detection/findings.h"
#include "tasks/detection/precision.h"

namespace trainer::detection {
namespace {

/// Rank 0 gets the tally of all ranks' images.
void join(Tally& tally, World& world) {
  constexpr std::size_t kFloats = sizeof(Tally::Outcome) / sizeof(float);
  world.all_reduce(tally.objects);
  std::vector<double> sizes(world.size());
  sizes[world.rank()] = static_cast<double>(tally.outcomes.size() * kFloats);
  world.all_reduce(sizes);
  const std::vector<float> all = world.gather(reinterpret_cast<const float*>(tally.outcomes.data()),
                                              std::vector<int>(sizes.begin(), sizes.end()));
  if (!world.is_root() || all.empty()) return;
  tally.outcomes.resize(all.size() / kFloats);
  std::memcpy(tally.outcomes.data(), all.data(), all.size() * sizeof(float));
}

class PrecisionEvaluator : public Evaluator {
 public:
  PrecisionEvaluator(const Job& job, const Scenes& scenes)
      : scenes_(scenes),
        outputs_(output_shapes(job)),
        outputs_at_(shown_outputs_at(job.objective.value()).offset),
        boxes_(Tally::Kind::boxes, scenes.needs().classes),
        masks_(Tally::Kind::masks, scenes.needs().classes) {}

  void add(const EpochIterator::Step& step) override {
    const std::byte* detections = step.results + outputs_at_;
    const std::byte* patches =
        detections + aligned(step.local_samples * element_count(outputs_[0]) * sizeof(float));
    const Findings findings(outputs_, reinterpret_cast<const float*>(detections),
                            reinterpret_cast<const float*>(patches));
    for (std::int64_t row = 0; row < step.local_samples; ++row) {
      const std::int64_t sample = step.first_position + row;
      const Size size = scenes_.size_of(sample, scratch_);
      Objects truth = scenes_.objects_of(sample, size);
      Objects found = findings.of(row, size, scenes_.needs());
      boxes_.add(sample, truth, found);
      masks_.add(sample, truth, found);
      // They are spread over the data.
      if (std::ssize(shown_) < kShown && sample >= std::ssize(shown_) * scenes_.size() / kShown) {
        shown_.push_back({scenes_.photo(sample), std::move(truth), std::move(found)});
      }
    }
  }

  void all_reduce(World& world) override {
    join(boxes_, world);
    join(masks_, world);
  }

  Scores scores() const override {
    const Tally::Precision boxes = boxes_.precision(), masks = masks_.precision();
    Scores all;
    for (const double value : {boxes.mean, boxes.at_half, masks.mean, masks.at_half}) {
      all.push_back({kScoreNames.at(all.size()), value});
    }
    return all;
  }

  void fill(Gallery& gallery) const override {
    gallery = {.inputs = std::move(gallery.inputs), .samples = scenes_.size()};
    for (const Shown& one : shown_) {
      const auto picture = [&](const Objects& objects, bool is_found, std::string caption) {
        Picture drawn = draw(one.photo, objects, scenes_.classes().all(), is_found, kLongestSide);
        drawn.caption = std::move(caption);
        return drawn;
      };
      const auto sure = std::ranges::count_if(
          one.found, [](const Object& object) { return object.score >= kLeastDrawnScore; });
      const auto labelled = std::ranges::count(one.truth, false, &Object::is_crowd);
      try {
        gallery.triples.insert(gallery.triples.end(),
                               {picture({}, false, one.photo.file.filename().string()),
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
    Photo photo;
    Objects truth, found;
  };

  const Scenes& scenes_;
  std::vector<Shape> outputs_;
  std::size_t outputs_at_;
  Tally boxes_, masks_;
  std::vector<Shown> shown_;
  Scratch scratch_;
};

}  // namespace

std::unique_ptr<Evaluator> new_evaluator(const Job& job, const Scenes& scenes) {
  return std::make_unique<PrecisionEvaluator>(job, scenes);
}

}  // namespace trainer::detection
