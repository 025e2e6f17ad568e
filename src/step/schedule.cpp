#include "step/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/arguments.h"

namespace trainer {
namespace {

struct Curve {
  double peak;
  std::function<double(double step)> rate;
};

/// A schedule is scaled by its peak, which therefore cannot be zero.
double read_peak(Arguments& arguments, const char* key = "initial_learning_rate") {
  return arguments.require(key).number(1e-30);
}

double read_steps(Arguments& arguments, const char* key = "decay_steps") {
  return arguments.require(key).number(1);
}

double half_cosine(double fraction) { return 0.5 * (1 + std::cos(std::numbers::pi * fraction)); }

Curve exponential_or_inverse(Arguments& arguments) {
  const bool is_inverse = arguments.is("InverseTimeDecay");
  const double first = read_peak(arguments);
  const double steps = read_steps(arguments);
  const double decay = arguments.require("decay_rate").number(0);
  const bool staircase = arguments.boolean("staircase", false);
  return {first, [=](double step) {
            const double periods = staircase ? std::floor(step / steps) : step / steps;
            return is_inverse ? first / (1 + decay * periods) : first * std::pow(decay, periods);
          }};
}

Curve cosine(Arguments& arguments) {
  const bool warms_up = arguments.find("warmup_target") != nullptr;
  const double peak = warms_up ? read_peak(arguments, "warmup_target") : read_peak(arguments);
  const double first = arguments.require("initial_learning_rate").number(0);
  const double given_warmup = arguments.non_negative("warmup_steps", 0);
  if (!warms_up && given_warmup > 0) arguments.require("warmup_target");
  const double steps = read_steps(arguments);
  const double alpha = arguments.non_negative("alpha", 0);
  return {peak, [=](double step) {
            if (step < given_warmup) return first + (peak - first) * step / given_warmup;
            const double fraction = std::min((step - given_warmup) / steps, 1.0);
            return peak * ((1 - alpha) * half_cosine(fraction) + alpha);
          }};
}

Curve cosine_with_restarts(Arguments& arguments) {
  const double first = read_peak(arguments);
  const double steps = read_steps(arguments, "first_decay_steps");
  const Config* given_growth = arguments.find("t_mul");
  const double growth = given_growth ? given_growth->number(1) : 2;
  const double fading = arguments.non_negative("m_mul", 1);
  const double alpha = arguments.non_negative("alpha", 0);
  return {first, [=](double step) {
            const double periods = step / steps;
            constexpr double kRounding =
                1e-12;  // A restart's first step must not fall short of it.
            const double restarts = std::floor(
                growth == 1 ? periods
                            : std::log1p(periods * (growth - 1)) / std::log(growth) + kRounding);
            const double length = std::pow(growth, restarts);
            const double start = growth == 1 ? restarts : (length - 1) / (growth - 1);
            const double height = std::pow(fading, restarts);
            return first * ((1 - alpha) * height * half_cosine((periods - start) / length) + alpha);
          }};
}

Curve polynomial(Arguments& arguments) {
  const double first = read_peak(arguments);
  const double steps = read_steps(arguments);
  const double last = arguments.non_negative("end_learning_rate", 1e-4);
  const double power = arguments.non_negative("power", 1);
  const bool cycles = arguments.boolean("cycle", false);
  return {first, [=](double step) {
            const double length = cycles ? steps * std::max(std::ceil(step / steps), 1.0) : steps;
            return (first - last) * std::pow(1 - std::min(step / length, 1.0), power) + last;
          }};
}

Curve piecewise(Arguments& arguments) {
  const auto numbers = [&](const char* key) {
    std::vector<double> all;
    for (const Config& item : arguments.require(key).elements()) all.push_back(item.number(0));
    return all;
  };
  const std::vector<double> boundaries = numbers("boundaries");
  const std::vector<double> values = numbers("values");
  if (!std::ranges::is_sorted(boundaries)) {
    arguments.require("boundaries").refuse("in rising order");
  }
  if (values.size() != boundaries.size() + 1 || std::ranges::max(values) == 0) {
    arguments.require("values").refuse("one rate more than there are boundaries, not all zero");
  }
  return {std::ranges::max(values), [=](double step) {
            return values[std::ranges::lower_bound(boundaries, step) - boundaries.begin()];
          }};
}

Curve read_curve(Arguments& arguments) {
  if (arguments.is("ExponentialDecay") || arguments.is("InverseTimeDecay")) {
    return exponential_or_inverse(arguments);
  }
  if (arguments.is("CosineDecay")) return cosine(arguments);
  if (arguments.is("CosineDecayRestarts")) return cosine_with_restarts(arguments);
  if (arguments.is("PolynomialDecay")) return polynomial(arguments);
  if (arguments.is("PiecewiseConstantDecay")) return piecewise(arguments);
  arguments.refuse_name({"CosineDecay", "CosineDecayRestarts", "ExponentialDecay",
                         "InverseTimeDecay", "PiecewiseConstantDecay", "PolynomialDecay"});
}

}  // namespace

Schedule Schedule::parse(const Config& config) {
  Arguments arguments(config, "schedule");
  Curve curve = read_curve(arguments);
  arguments.finish();
  Schedule schedule;
  schedule.rate_ = std::move(curve.rate);
  schedule.peak_ = curve.peak;
  return schedule;
}

double Schedule::factor(std::int64_t step) const {
  const auto now = static_cast<double>(step);
  const double warmth = step < warmup_steps_ ? (now + 1) / static_cast<double>(warmup_steps_) : 1;
  return (rate_ ? warmth * rate_(now) / peak_ : warmth) / (1 + decay_ * now);
}

}  // namespace trainer
