#pragma once

// A row is one prediction: a sample's, or a pixel's. Cross-entropies take logits.

#include "kernels/softmax.h"

namespace trainer::kernels {

/// A model's outputs beside what they should have been.
struct Predictions {
  Values outputs, targets;
  int width;
  bool labelled;  ///< Targets are one class number a row, and not a value for each output.
  bool ignores;
  float ignored_label;
  /// Label smoothing: a target t counts as t * target_scale + target_floor.
  float target_scale = 1, target_floor = 0;

  template <class Arrays>
  TRAINER_INLINE void describe(Arrays& arrays) {
    arrays.stored(outputs);
    if (!labelled) arrays.any(targets);
  }
};

/// One team's view of the predictions. A label is compared with the columns, never expanded.
template <class Team>
class Prediction {
 public:
  static constexpr int kLanes = Team::kLanes;
  using Stretch = typename Team::Stretch;

  TRAINER_INLINE Prediction(const Team& team, const Predictions& rows)
      : rows_(rows),
        outputs_(team.read(rows.outputs)),
        targets_(team.read(rows.labelled ? Values{} : rows.targets)),
        label_(rows.labelled ? team.get(rows.targets) : splat<kLanes>(NAN)) {}

  TRAINER_INLINE Lanes<kLanes> output(const Stretch& at) const { return outputs_.load(at); }
  TRAINER_INLINE Lanes<kLanes> hard_target(const Stretch& at) const {
    return rows_.labelled ? are_equal(at.columns, label_) : targets_.load(at);
  }
  TRAINER_INLINE Lanes<kLanes> target(const Stretch& at) const {
    return hard_target(at) * rows_.target_scale + rows_.target_floor;
  }
  TRAINER_INLINE const Predictions& rows() const { return rows_; }
  TRAINER_INLINE const Lanes<kLanes>& label() const { return label_; }

  /// Zero for a row that is ignored.
  TRAINER_INLINE Lanes<kLanes> if_counted(const Lanes<kLanes>& value) const {
    if (!rows_.ignores) return value;
    return each<kLanes>([&](int l) {
      const float x = value[l];
      return label_[l] == rows_.ignored_label ? 0 : x;
    });
  }

 private:
  const Predictions& rows_;
  typename Team::Reader outputs_, targets_;
  Lanes<kLanes> label_;
};

/// All that softmax with cross-entropy needs to know of a row, from one pass over it.
template <int N>
struct Crossentropy {
  Normalizer<N> softmax;
  Lanes<N> mass = splat<N>(0);  ///< The sum of the targets.
  Lanes<N> dot = splat<N>(0);   ///< The sum of the targets times the logits.

  template <class Team>
  TRAINER_INLINE Crossentropy(const Team& team, const Prediction<Team>& row) {
    // Smoothing comes last, as its many small parts would be rounded away beside a target of 1.
    auto all = splat<N>(0);
    team.each([&](const auto& at) {
      const auto logits = row.output(at);
      const auto targets = at.within(row.hard_target(at), 0);
      softmax.include(at.within(logits, -INFINITY));
      mass = mass + targets;
      dot = dot + lanewise([](auto x, auto t) { return t == 0 ? 0 : x * t; }, logits, targets);
      all = all + at.within(logits, 0);
    });
    softmax.combine(team);
    const Predictions& rows = row.rows();
    dot = dot * rows.target_scale;
    dot = team.sum(rows.target_floor == 0 ? dot : dot + all * rows.target_floor);
    mass = team.sum(mass) * rows.target_scale + rows.target_floor * static_cast<float>(rows.width);
  }

  TRAINER_INLINE Lanes<N> loss() const {
    const auto log_sum = each<N>([&](int l) { return logarithm(softmax.sum[l]); });
    return mass * log_sum + (mass * softmax.peak - dot);
  }
  /// The gradient is scale * e^(x - peak) - target.
  TRAINER_INLINE Lanes<N> scale() const { return mass / softmax.sum; }
};

template <int N>
TRAINER_INLINE Lanes<N> binary_crossentropy(const Lanes<N>& logits, const Lanes<N>& targets) {
  const auto odds = each<N>([&](int l) { return exponential(-fabsf(logits[l])); });
  return lanewise([](auto x) { return x < 0 ? 0 : x; }, logits) - logits * targets +
         each<N>([&](int l) { return logarithm_of_one_plus(odds[l]); });
}

/// Each row's peak and scale, which spare backward a pass. Null where they are not kept.
struct KeptSoftmax {
  Values peaks, scales;
};

enum class LossKind { categorical_crossentropy, binary_crossentropy, mean_squared_error };

/// Sums weighted losses, and counts the rows that are not ignored.
struct LossSum : TeamKernel {
  Predictions rows;
  LossKind kind;
  Values weights, sum, count;
  KeptSoftmax kept;

  template <class Arrays>
  TRAINER_INLINE void describe(Arrays& arrays) {
    rows.describe(arrays);
  }

  template <class Team, int N = Team::kLanes>
  TRAINER_INLINE Lanes<N> loss(const Team& team, const Prediction<Team>& row) const {
    if (kind == LossKind::categorical_crossentropy) {
      const Crossentropy<N> crossentropy(team, row);
      if (kept.peaks) {
        team.set(kept.peaks, crossentropy.softmax.peak);
        team.set(kept.scales, crossentropy.scale());
      }
      return crossentropy.loss();
    }
    auto total = splat<N>(0);
    team.each([&](const auto& at) {
      const auto x = row.output(at);
      const auto t = row.target(at);
      const auto losses =
          kind == LossKind::mean_squared_error ? (x - t) * (x - t) : binary_crossentropy(x, t);
      total = total + at.within(losses, 0);
    });
    return team.sum(total) / static_cast<float>(rows.width);
  }

  template <class Team, int N = Team::kLanes>
  TRAINER_INLINE Terms<N> terms(const Team& team) const {
    const Prediction<Team> row(team, rows);
    const auto unweighted = loss(team, row);
    return {row.if_counted(weights ? unweighted * team.get(weights) : unweighted),
            row.if_counted(splat<N>(1))};
  }
  TRAINER_INLINE void finish(int /*column*/, float total, float rows_counted) const {
    sum.set(0, total);
    count.set(0, rows_counted);
  }
};

/// dx may lie where the outputs do.
struct LossGradient : TeamKernel {
  Predictions rows;
  LossKind kind;
  Values weights, seed, dx;
  KeptSoftmax kept;

  template <class Arrays>
  TRAINER_INLINE void describe(Arrays& arrays) {
    rows.describe(arrays);
    arrays.stored(dx);
  }

  template <class Team, int N = Team::kLanes>
  TRAINER_INLINE void run(const Team& team) const {
    const Prediction<Team> row(team, rows);
    auto factor = row.if_counted((weights ? team.get(weights) : splat<N>(1)) * seed.get(0));
    auto peak = splat<N>(0);
    auto scale = splat<N>(0);
    if (kind != LossKind::categorical_crossentropy) {
      factor = factor * ((kind == LossKind::mean_squared_error ? 2.0F : 1.0F) /
                         static_cast<float>(rows.width));
    } else if (kept.peaks) {
      peak = team.get(kept.peaks);
      scale = team.get(kept.scales);
    } else {
      const Crossentropy<N> crossentropy(team, row);
      peak = crossentropy.softmax.peak;
      scale = crossentropy.scale();
    }
    // Each of the losses has the slope of what it predicts, less the target.
    team.write(dx, [&](const auto& at) {
      const auto x = row.output(at);
      auto predicted = x;
      if (kind == LossKind::categorical_crossentropy) {
        predicted = exponentials(x - peak) * scale;
      } else if (kind == LossKind::binary_crossentropy) {
        predicted = each<N>([&](int l) { return sigmoid(x[l]); });
      }
      return (predicted - row.target(at)) * factor;
    });
  }
};

/// The column of the largest value that `load` gives; the first, where several are equal.
template <class Team, class Load, int N = Team::kLanes>
TRAINER_INLINE Lanes<N> argmax(const Team& team, Load load) {
  auto best = splat<N>(-INFINITY);
  auto place = splat<N>(0);
  team.each([&](const auto& at) {
    const auto x = at.within(load(at), -INFINITY);
    place =
        lanewise([](auto next, auto most, auto here, auto old) { return next > most ? here : old; },
                 x, best, at.columns, place);
    best = lanewise([](auto next, auto most) { return next > most ? next : most; }, x, best);
  });
  // The least place is the largest negated one.
  const auto negated =
      lanewise([](auto own, auto most, auto where) { return own == most ? -where : -INFINITY; },
               best, team.maximum(best), place);
  return team.maximum(negated) * -1.0F;
}

/// Counts right answers: by a threshold for one output, and otherwise by the largest.
struct AccuracySum : TeamKernel {
  Predictions rows;
  float threshold;
  Values sum, count;

  template <class Arrays>
  TRAINER_INLINE void describe(Arrays& arrays) {
    rows.describe(arrays);
  }

  template <class Team, int N = Team::kLanes>
  TRAINER_INLINE Terms<N> terms(const Team& team) const {
    const Prediction<Team> row(team, rows);
    auto answer = splat<N>(0);
    auto truth = row.label();
    if (rows.width == 1) {
      const auto above = [&](const Values& values, float limit) {
        const auto x = team.get(values);
        return each<N>([&](int l) { return x[l] > limit ? 1.0F : 0.0F; });
      };
      answer = above(rows.outputs, threshold);
      truth = above(rows.targets, 0.5F);
    } else {
      answer = argmax(team, [&](const auto& at) { return row.output(at); });
      if (!rows.labelled) truth = argmax(team, [&](const auto& at) { return row.hard_target(at); });
    }
    return {row.if_counted(are_equal(answer, truth)), row.if_counted(splat<N>(1))};
  }
  TRAINER_INLINE void finish(int /*column*/, float right, float rows_counted) const {
    sum.set(0, right);
    count.set(0, rows_counted);
  }
};

}  // namespace trainer::kernels
