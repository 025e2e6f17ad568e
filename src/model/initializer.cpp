#include "model/initializer.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <numeric>

#include "base/arguments.h"
#include "kernels/philox.h"

namespace trainer {
namespace {

using Distribution = Initializer::Distribution;
using Fan = Initializer::Fan;

/// The deviation of a unit normal that is cut off at two deviations.
constexpr double kTruncatedDeviation = 0.87962566103423978;

struct Preset {
  const char* name;
  Initializer initializer;
};

constexpr std::array<Preset, 10> kPresets{{
    {"zeros", {}},
    {"ones", {.centre = 1}},
    {"zero", {}},
    {"one", {.centre = 1}},
    {"glorot_uniform", {Distribution::uniform, Fan::average, 0, 1}},
    {"glorot_normal", {Distribution::truncated_normal, Fan::average, 0, 1}},
    {"he_uniform", {Distribution::uniform, Fan::in, 0, 2}},
    {"he_normal", {Distribution::truncated_normal, Fan::in, 0, 2}},
    {"lecun_uniform", {Distribution::uniform, Fan::in, 0, 1}},
    {"lecun_normal", {Distribution::truncated_normal, Fan::in, 0, 1}},
}};

double square(double x) { return x * x; }

Initializer read(Arguments& arguments) {
  Names known{"constant",         "random_uniform", "random_normal", "truncated_normal",
              "variance_scaling", "orthogonal",     "identity"};
  arguments.find("seed");  // The job's seed decides all draws.
  for (const Preset& preset : kPresets) {
    if (arguments.is(preset.name)) return preset.initializer;
    known.emplace_back(preset.name);
  }
  if (arguments.is("constant")) return Initializer::constant(arguments.number("value", 0));
  if (arguments.is("orthogonal") || arguments.is("OrthogonalInitializer") ||
      arguments.is("identity")) {
    return {arguments.is("identity") ? Distribution::identity : Distribution::orthogonal, Fan::none,
            0, square(arguments.non_negative("gain", 1))};
  }
  if (arguments.is("random_uniform") || arguments.is("uniform")) {
    const double low = arguments.number("minval", -0.05);
    const double high = arguments.number("maxval", 0.05);
    return Initializer::uniform(low, high);
  }
  if (arguments.is("random_normal") || arguments.is("normal") || arguments.is("truncated_normal")) {
    const double mean = arguments.number("mean", 0);
    const double deviation = arguments.non_negative("stddev", 0.05);
    if (!arguments.is("truncated_normal")) {
      return {Distribution::normal, Fan::none, mean, square(deviation)};
    }
    return {Distribution::truncated_normal, Fan::none, mean,
            square(deviation * kTruncatedDeviation)};
  }
  if (!arguments.is("variance_scaling")) arguments.refuse_name(known);
  constexpr std::array kFans{Fan::in, Fan::out, Fan::average};
  constexpr std::array kDistributions{Distribution::truncated_normal, Distribution::normal,
                                      Distribution::uniform, Distribution::truncated_normal};
  return {kDistributions.at(arguments.choice(
              "distribution", {"truncated_normal", "untruncated_normal", "uniform", "normal"})),
          kFans.at(arguments.choice("mode", {"fan_in", "fan_out", "fan_avg"})), 0,
          arguments.non_negative("scale", 1)};
}

double fan_size(Fan fan, const Shape& shape) {
  const auto count = static_cast<double>(element_count(shape));
  const bool is_vector = shape.size() < 2;
  const double in = is_vector ? count : count / static_cast<double>(shape.back());
  const double out = is_vector ? count : count / static_cast<double>(shape[shape.size() - 2]);
  switch (fan) {
    case Fan::none: break;
    case Fan::in: return in;
    case Fan::out: return out;
    case Fan::average: return (in + out) / 2;
  }
  return 1;
}

/// A draw with mean 0 and variance 1.
double unit_draw(Distribution distribution, std::uint64_t key, std::uint32_t element) {
  for (std::uint32_t attempt = 0;; ++attempt) {
    const kernels::Words bits =
        kernels::philox(key, {{element, attempt, 0, kernels::initial_weights}});
    const double u = (bits.word[0] + 0.5) / 0x1p32;
    if (distribution == Distribution::uniform) return (2 * u - 1) * std::numbers::sqrt3;
    const double angle = 2 * std::numbers::pi * (bits.word[1] / 0x1p32);
    const double normal = std::sqrt(-2 * std::log(u)) * std::cos(angle);
    if (distribution == Distribution::normal) return normal;
    if (std::abs(normal) <= 2) return normal / kTruncatedDeviation;
  }
}

/// Makes a random matrix's rows or its columns orthonormal, whichever are fewer (Gram-Schmidt).
void orthonormalize(std::span<float> values, std::size_t columns) {
  const std::size_t rows = values.size() / columns;
  const std::size_t length = std::max(rows, columns);
  // The draws are independent, so they can be read as vectors that lie in one piece.
  std::vector<float> vectors(values.begin(), values.end());
  for (auto vector = vectors.begin(); vector != vectors.end(); vector += std::ptrdiff_t(length)) {
    const std::span<float> next(vector, length);
    const auto dot = [&](auto other) {
      return static_cast<float>(std::transform_reduce(next.begin(), next.end(), other, 0.0));
    };
    for (auto earlier = vectors.begin(); earlier != vector; earlier += std::ptrdiff_t(length)) {
      const float overlap = dot(earlier);
      std::transform(next.begin(), next.end(), earlier, next.begin(),
                     [&](float a, float b) { return a - overlap * b; });
    }
    const float norm = std::sqrt(dot(vector));
    for (float& value : next) value /= norm;
  }
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = vectors[rows <= columns ? i : i % columns * rows + i / columns];
  }
}

}  // namespace

Initializer Initializer::parse(const Config& config) {
  Arguments arguments(config, "initializer");
  const Initializer initializer = read(arguments);
  arguments.finish();
  return initializer;
}

void Initializer::fill(std::span<float> values, const Shape& shape, std::uint64_t seed,
                       std::string_view variable) const {
  const Shape as_matrix = outputs > 0 ? Shape{element_count(shape) / outputs, outputs} : shape;
  const double deviation = std::sqrt(variance / fan_size(fan, as_matrix));
  const std::uint64_t key = seed ^ stable_hash(variable);
  const auto columns = static_cast<std::size_t>(shape.back());
  const auto fill_with = [&](auto unit) {
    for (std::uint32_t i = 0; i < values.size(); ++i) {
      values[i] = static_cast<float>(centre + deviation * unit(i));
    }
  };
  if (distribution == Distribution::constant) {
    std::ranges::fill(values, static_cast<float>(centre));
  } else if (distribution == Distribution::identity) {
    fill_with([&](std::uint32_t i) { return i / columns == i % columns ? 1 : 0; });
  } else if (distribution == Distribution::orthogonal) {
    for (std::uint32_t i = 0; i < values.size(); ++i) {
      values[i] = static_cast<float>(unit_draw(Distribution::normal, key, i));
    }
    orthonormalize(values, columns);
    fill_with([&](std::uint32_t i) { return values[i]; });
  } else {
    fill_with([&](std::uint32_t i) { return unit_draw(distribution, key, i); });
  }
  if (forget_bias) std::ranges::fill(values.subspan(values.size() / 4, values.size() / 4), 1.0F);
}

}  // namespace trainer
