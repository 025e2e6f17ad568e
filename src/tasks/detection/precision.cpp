#include "tasks/detection/precision.h"

#include <cmath>
#include <span>
#include <tuple>

namespace trainer::detection {
namespace {

constexpr unsigned kThresholds = 10;
constexpr int kRecallSteps = 100;
constexpr int kMostDetections = 100;

/// With the rounding of numpy.linspace, since whole pixels often meet a threshold exactly.
double threshold(unsigned index) {
  return index + 1 == kThresholds ? 0.95 : 0.5 + index * ((0.95 - 0.5) / (kThresholds - 1));
}

bool has_bit(float bits, unsigned index) {
  return (static_cast<unsigned>(bits) >> index & 1U) != 0;
}

struct Candidate {
  double overlap;
  bool is_crowd;
  unsigned* taken;  ///< At which thresholds a surer detection has it.
};

/// The free object that overlaps most, or else a crowd. Of equal ones, the last.
const Candidate* best_match(const std::vector<Candidate>& candidates, unsigned index) {
  const auto merit = [](const Candidate& one) { return std::pair(!one.is_crowd, one.overlap); };
  const Candidate* best = nullptr;
  for (const Candidate& candidate : candidates) {
    if (candidate.overlap < threshold(index) || (*candidate.taken >> index & 1U) != 0) continue;
    if (!best || merit(candidate) >= merit(*best)) best = &candidate;
  }
  return best;
}

/// The mean, over recalls from 0 to 1, of the best precision at that recall or a higher one.
double average_precision(std::span<const Matches::Outcome> ranked, unsigned index, double objects) {
  std::vector<double> precisions;  // At each hit.
  double counted = 0;
  for (const Matches::Outcome& outcome : ranked) {
    if (!has_bit(outcome.ignored, index)) ++counted;
    if (!has_bit(outcome.hits, index)) continue;
    precisions.push_back(static_cast<double>(precisions.size() + 1) / counted);
  }
  double sum = 0, best = 0;
  std::size_t hits = precisions.size();
  for (int step = kRecallSteps; step >= 0; --step) {
    const double recall = step * (1.0 / kRecallSteps);
    for (; hits > 0 && static_cast<double>(hits) / objects >= recall; --hits) {
      best = std::max(best, precisions[hits - 1]);
    }
    sum += best;
  }
  return sum / (kRecallSteps + 1);
}

}  // namespace

double Matches::overlap(const Object& found, const Object& truth) const {
  const auto ratio = [&](double shared, double own, double other) {
    return shared == 0 ? 0 : shared / (truth.is_crowd ? own : own + other - shared);
  };
  if (kind_ == Kind::boxes) {
    return ratio(found.box.within(truth.box).area(), found.box.area(), truth.box.area());
  }
  return ratio(found.mask.area_shared_with(truth.mask), found.mask.area(), truth.mask.area());
}

void Matches::add(std::int64_t image, const Objects& truth, const Objects& found) {
  for (const Object& object : truth) objects[object.category] += object.is_crowd ? 0 : 1;
  std::vector<unsigned> taken(truth.size());
  std::vector<int> seen(objects.size());
  std::vector<Candidate> candidates;
  for (const Object& detection : found) {
    if (++seen[detection.category] > kMostDetections) continue;
    candidates.clear();
    for (std::size_t i = 0; i < truth.size(); ++i) {
      if (truth[i].category != detection.category) continue;
      candidates.push_back({overlap(detection, truth[i]), truth[i].is_crowd, &taken[i]});
    }
    unsigned hits = 0, ignored = 0;
    for (unsigned index = 0; index < kThresholds; ++index) {
      const Candidate* match = best_match(candidates, index);
      if (!match) continue;
      (match->is_crowd ? ignored : hits) |= 1U << index;
      if (!match->is_crowd) *match->taken |= 1U << index;
    }
    outcomes.push_back({static_cast<float>(detection.category), detection.score,
                        static_cast<float>(image), static_cast<float>(hits),
                        static_cast<float>(ignored)});
  }
}

Matches::Precision Matches::precision() const {
  std::vector<Outcome> ranked = outcomes;
  std::ranges::stable_sort(ranked, {}, [](const Outcome& outcome) {
    return std::tuple(outcome.category, -outcome.score, outcome.image);
  });
  double categories = 0, sum = 0, sum_at_half = 0;
  for (std::size_t category = 0; category < objects.size(); ++category) {
    if (objects[category] == 0) continue;
    const auto number = static_cast<float>(category);
    const std::span own(std::ranges::lower_bound(ranked, number, {}, &Outcome::category),
                        std::ranges::upper_bound(ranked, number, {}, &Outcome::category));
    for (unsigned index = 0; index < kThresholds; ++index) {
      const double value = average_precision(own, index, objects[category]);
      sum += value;
      if (index == 0) sum_at_half += value;
    }
    ++categories;
  }
  if (categories == 0) return {NAN, NAN};
  return {sum / kThresholds / categories, sum_at_half / categories};
}

}  // namespace trainer::detection
