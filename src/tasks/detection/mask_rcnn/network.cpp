#include "tasks/detection/mask_rcnn/network.h"

#include <fmt/format.h>

#include <cmath>

#include "graph/operations/activation.h"
#include "graph/operations/elementwise.h"
#include "graph/operations/matmul.h"
#include "graph/operations/neural/convolution.h"
#include "graph/operations/neural/regions.h"
#include "graph/operations/neural/resize.h"
#include "graph/operations/rearrange.h"
#include "tasks/detection/mask_rcnn/boxes.h"

namespace trainer::mask_rcnn {
namespace {

using Distribution = Initializer::Distribution;
using Fan = Initializer::Fan;

constexpr Initializer kKeepsScale{Distribution::uniform, Fan::in, 0, 1};
constexpr Initializer kBeforeRelu{Distribution::normal, Fan::in, 0, 2};
constexpr Initializer kSmall{Distribution::normal, Fan::none, 0, 1e-4};
constexpr Initializer kForDense{Distribution::uniform, Fan::in, 0, 1.0 / 3};

/// A kernel with its bias and activation.
struct Weighted {
  Lowering& lowering;
  std::string name;
  Initializer initializer;
  ScalarOp activation = ScalarOp::copy;

  Value dense(const Value& x, std::int64_t units) const {
    return activated(matmul(x.graph(), x.id(), kernel({x.shape().back(), units})));
  }
  Value convolution(const Value& x, std::int64_t size, std::int64_t filters) const {
    const Window window = slide(x.shape(), {size, size}, {1, 1}, {1, 1}, Padding::same);
    return activated(
        convolve(x.graph(), x.id(), kernel({size, size, x.shape().back(), filters}), window));
  }
  /// To twice the size.
  Value transposed(const Value& x) const {
    const Shape& in = x.shape();
    const Window window =
        slide({in[0], 2 * in[1], 2 * in[2], in[3]}, {2, 2}, {2, 2}, {1, 1}, Padding::valid);
    return activated(convolve_transposed(x.graph(), x.id(), kernel({2, 2, in[3], in[3]}), window));
  }

  TensorId kernel(const Shape& shape) const {
    return lowering.weight(name + "/kernel", shape, initializer);
  }
  Value activated(TensorId y) const {
    Graph& graph = lowering.graph();
    const TensorId bias = lowering.weight(name + "/bias", {graph.spec(y).channels()}, {});
    return {graph, activate(graph, y, activation, bias)};
  }
};

/// Sixteen bits would leave too many scores equal, and boxes coarse.
Value in_fp32(const Value& x) { return x.beside(cast(x.graph(), x.id(), DataType::f32)); }

Value enlarged(const Value& x, const Shape& to) {
  const TensorId wider = resize(x.graph(), x.id(), 2, to[2], Interpolation::nearest);
  return x.beside(resize(x.graph(), wider, 1, to[1], Interpolation::nearest));
}

Value every_other_pixel(const Value& x) {
  TensorId y = x.id();
  for (const std::size_t axis : {1, 2}) {
    y = slice(x.graph(), y, axis, 0, (x.shape()[axis] + 1) / 2, 2);
  }
  return x.beside(y);
}

/// The first stage's, as the nearest power of two.
std::int64_t finest_stride(const Shape& images, const Shape& stage) {
  const double ratio = static_cast<double>(images[1]) / static_cast<double>(stage[1]);
  return std::int64_t{1} << std::max(std::lround(std::log2(ratio)), 0L);
}

}  // namespace

Network::Network(Lowering& lowering, const Settings& settings, const TensorIds& stages)
    : lowering_(lowering), settings_(settings) {
  Graph& graph = lowering.graph();
  const std::int64_t finest = finest_stride(lowering.input_shape(), graph.shape(stages[0]));
  std::optional<Value> above;
  for (std::size_t k = stages.size(); k-- > 0;) {
    const auto part = [&](const char* name) {
      return Weighted{lowering, fmt::format("pyramid/{}{}", name, k + 1), kKeepsScale};
    };
    const Value stage(graph, cast(graph, stages[k], lowering.mode().activations));
    const Value lateral = part("lateral").convolution(stage, 1, settings.channels);
    above = above ? lateral.beside(add(graph, lateral.id(), enlarged(*above, lateral.shape()).id()))
                  : lateral;
    levels_.insert(levels_.begin(),
                   {part("output").convolution(*above, 3, settings.channels), finest << k});
  }
  levels_.push_back({every_other_pixel(levels_.back().features), 2 * levels_.back().stride});
}

Value Network::judge_anchors(const Level& level) const {
  const auto shapes = std::ssize(settings_.aspect_ratios);
  const Value hidden = Weighted{lowering_, "rpn/hidden", kSmall, ScalarOp::relu}.convolution(
      level.features, 3, settings_.channels);
  const Value y =
      Weighted{lowering_, "rpn/output", kSmall}.convolution(in_fp32(hidden), 1, 5 * shapes);
  return y.reshaped({y.batch(), y.shape()[1] * y.shape()[2] * shapes, 5});
}

/// Each box reads the level on which it is 14 to 28 pixels large, or the nearest to that.
Value Network::pool(const Value& boxes, std::int64_t bins) const {
  std::vector<FeatureMap> maps;
  for (std::size_t k = 0; k + 1 < levels_.size(); ++k) {
    maps.push_back({levels_[k].features.id(), 1 / static_cast<float>(levels_[k].stride)});
  }
  const float least_side = 14 / maps[0].scale;
  const Value relative_area = clip(area_of(boxes) * (1 / (least_side * least_side)), 1);
  const Value doublings = apply(ScalarOp::log, relative_area) * (1 / std::log(4.0F)) + 1e-6F;
  const Value level =
      clip(apply(ScalarOp::floor, doublings), 0, static_cast<float>(maps.size() - 1));
  return boxes.beside(roi_align(boxes.graph(), maps, boxes.id(),
                                level.reshaped({boxes.batch(), boxes.rows()}).id(), bins));
}

Network::Judgement Network::judge_boxes(const Value& boxes) const {
  constexpr std::int64_t kBins = 7;
  const std::int64_t classes = settings_.classes;
  Value x = pool(boxes, kBins)
                .reshaped({boxes.batch(), boxes.rows(), kBins * kBins * settings_.channels});
  for (const char* name : {"box/hidden1", "box/hidden2"}) {
    x = Weighted{lowering_, name, kForDense, ScalarOp::relu}.dense(x, settings_.box_units);
  }
  x = in_fp32(x);
  return {Weighted{lowering_, "box/classes", kForDense}.dense(x, 1 + classes),
          Weighted{lowering_, "box/changes", kForDense}
              .dense(x, 4 * classes)
              .reshaped({boxes.batch(), boxes.rows() * classes, 4})};
}

Value Network::draw_masks(const Value& boxes, const Value& classes) const {
  Value x = pool(boxes, kMaskSize / 2);
  for (const char* name : {"mask/hidden1", "mask/hidden2", "mask/hidden3", "mask/hidden4"}) {
    x = Weighted{lowering_, name, kBeforeRelu, ScalarOp::relu}.convolution(x, 3,
                                                                           settings_.channels);
  }
  x = Weighted{lowering_, "mask/enlarge", kBeforeRelu, ScalarOp::relu}.transposed(x);
  const Value of_each_class =
      Weighted{lowering_, "mask/output", kSmall}
          .convolution(in_fp32(x), 1, settings_.classes)
          .reshaped({boxes.batch(), boxes.rows(), kMaskSize * kMaskSize, settings_.classes});
  const Value wanted = x.beside(one_hot(x.graph(), (classes + -1).id(), settings_.classes));
  return (of_each_class * wanted)
      .sum(3)
      .reshaped({boxes.batch(), boxes.rows(), kMaskSize * kMaskSize});
}

}  // namespace trainer::mask_rcnn
