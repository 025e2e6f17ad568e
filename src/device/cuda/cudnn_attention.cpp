// cuDNN has no operation for attention in all the versions that we take. It recognises attention in
// a graph of products, reductions and pointwise steps, provided that they come in the usual order.
// Tensors are (sequences, heads, rows, columns) here, whatever their order in memory.

#include "device/cuda/cudnn_attention.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace trainer {
namespace {

namespace attention_uid {
enum : std::int64_t { q = 1, k, v, bias, y, statistics, dy, dq, dk, dv, sums, first_other };
}

class AttentionGraph {
 public:
  explicit AttentionGraph(const Attention& p) : p_(p), type_(cudnn_data_type(p.type)) {}

  CudnnGraph::Definition forward() && {
    const Tensor s =
        causal(scores(by_position(attention_uid::q, p_.heads, p_.queries, p_.width), keys()));
    const Tensor peak = reduced(CUDNN_REDUCE_TENSOR_MAX, s, inner(rows_));
    const Tensor powers =
        pointwise(CUDNN_POINTWISE_EXP, {pointwise(CUDNN_POINTWISE_SUB, {s, peak})});
    const Tensor sum = reduced(CUDNN_REDUCE_TENSOR_ADD, powers, inner(rows_));
    pointwise(CUDNN_POINTWISE_ADD, {peak, pointwise(CUDNN_POINTWISE_LOG, {sum})},
              floats(attention_uid::statistics, rows_));
    const Tensor weights = pointwise(CUDNN_POINTWISE_DIV, {powers, sum}, inner(pairs_, type_));
    product(weights, by_position(attention_uid::v, p_.key_heads, p_.keys, p_.value_width),
            outputs(attention_uid::y));
    return std::move(graph_);
  }

  CudnnGraph::Definition backward() && {
    const Tensor q = by_position(attention_uid::q, p_.heads, p_.queries, p_.width), k = keys();
    const Tensor dy = outputs(attention_uid::dy);
    const Tensor row_sums =
        reduced(CUDNN_REDUCE_TENSOR_ADD,
                pointwise(CUDNN_POINTWISE_MUL, {dy, outputs(attention_uid::y)}), inner(rows_));
    const Tensor sums =
        pointwise(CUDNN_POINTWISE_MUL, {row_sums, number(1)}, floats(attention_uid::sums, rows_));

    const Tensor logs =
        pointwise(CUDNN_POINTWISE_SUB, {scores(q, k), floats(attention_uid::statistics, rows_)});
    const Tensor weights = pointwise(CUDNN_POINTWISE_EXP, {causal(logs)});
    product_by_key_head(turned(weights), dy,
                        by_position(attention_uid::dv, p_.key_heads, p_.keys, p_.value_width));

    const Tensor v = by_position(attention_uid::v, p_.key_heads, p_.keys, p_.value_width, true);
    const Tensor centred = pointwise(CUDNN_POINTWISE_SUB, {product(dy, v, inner(pairs_)), sums});
    const Tensor ds =
        pointwise(CUDNN_POINTWISE_MUL,
                  {pointwise(CUDNN_POINTWISE_MUL, {centred, weights}), number(p_.scale)});
    product_by_key_head(turned(ds), q,
                        by_position(attention_uid::dk, p_.key_heads, p_.keys, p_.width));
    // Straight into dq. With an fp32 accumulator in between, cuDNN adds atomically.
    product(ds, turned(k), by_position(attention_uid::dq, p_.heads, p_.queries, p_.width));
    return std::move(graph_);
  }

 private:
  struct Tensor {
    CudnnDescriptor descriptor;
    Shape sizes, strides;
  };
  enum class Home { memory, kernel, argument };

  static Shape dense(const Shape& s) { return {s[1] * s[2] * s[3], s[2] * s[3], s[3], 1}; }

  static Tensor tensor(std::int64_t id, const Shape& sizes, const Shape& strides,
                       cudnnDataType_t type, Home home) {
    CudnnDescriptor descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
    descriptor.set(CUDNN_ATTR_TENSOR_UNIQUE_ID, id)
        .set(CUDNN_ATTR_TENSOR_DATA_TYPE, type)
        .set(CUDNN_ATTR_TENSOR_DIMENSIONS, sizes)
        .set(CUDNN_ATTR_TENSOR_STRIDES, strides)
        .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, std::int64_t{16})
        .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, home == Home::kernel)
        .set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, home == Home::argument);
    return {descriptor.finalize(), sizes, strides};
  }
  Tensor inner(const Shape& sizes, cudnnDataType_t type = CUDNN_DATA_FLOAT) {
    return tensor(next_id_++, sizes, dense(sizes), type, Home::kernel);
  }
  Tensor number(float value) {
    graph_.numbers[next_id_] = value;
    return tensor(next_id_++, Shape(4, 1), Shape(4, 1), CUDNN_DATA_FLOAT, Home::argument);
  }
  Tensor floats(std::int64_t id, const Shape& sizes) {
    graph_.stored_bytes[id] = TensorSpec{sizes}.bytes();
    return tensor(id, sizes, dense(sizes), CUDNN_DATA_FLOAT, Home::memory);
  }
  /// One of ours, which has its heads after its positions.
  Tensor by_position(std::int64_t id, std::int64_t heads, std::int64_t length, std::int64_t width,
                     bool is_turned = false) {
    Shape sizes{p_.sequences(), heads, length, width},
        strides{length * heads * width, width, heads * width, 1};
    graph_.stored_bytes[id] = TensorSpec{sizes, p_.type}.bytes();
    if (is_turned) {
      for (Shape* axes : {&sizes, &strides}) std::swap((*axes)[2], (*axes)[3]);
    }
    return tensor(id, sizes, strides, type_, Home::memory);
  }
  Tensor keys() { return by_position(attention_uid::k, p_.key_heads, p_.keys, p_.width, true); }
  Tensor outputs(std::int64_t id) { return by_position(id, p_.heads, p_.queries, p_.value_width); }

  Tensor scores(const Tensor& q, const Tensor& k) {
    Tensor scaled =
        pointwise(CUDNN_POINTWISE_MUL, {product(q, k, inner(pairs_)), number(p_.scale)});
    if (!p_.has_bias) return scaled;
    const Shape sizes{p_.bias.batch * p_.bias.windows, p_.bias.heads, p_.bias.queries, p_.keys};
    return pointwise(CUDNN_POINTWISE_ADD, {scaled, floats(attention_uid::bias, sizes)});
  }

  Tensor causal(const Tensor& x) {
    if (!p_.is_causal) return x;
    const auto index = [&](std::int64_t axis) {
      return pointwise(CUDNN_POINTWISE_GEN_INDEX, {x}, inner(pairs_, CUDNN_DATA_INT32), axis);
    };
    const Tensor is_seen =
        pointwise(CUDNN_POINTWISE_CMP_GE, {index(2), index(3)}, inner(pairs_, CUDNN_DATA_BOOLEAN));
    return pointwise(CUDNN_POINTWISE_BINARY_SELECT, {x, number(-INFINITY), is_seen});
  }

  Tensor pointwise(cudnnPointwiseMode_t mode, const std::vector<Tensor>& x) {
    return pointwise(mode, x, inner(x[0].sizes));
  }
  Tensor pointwise(cudnnPointwiseMode_t mode, const std::vector<Tensor>& x, Tensor y,
                   std::int64_t axis = 0) {
    const bool is_index = mode == CUDNN_POINTWISE_GEN_INDEX;
    CudnnDescriptor function(CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
    function.set(CUDNN_ATTR_POINTWISE_MODE, mode)
        .set(CUDNN_ATTR_POINTWISE_MATH_PREC, is_index                         ? CUDNN_DATA_INT32
                                             : mode == CUDNN_POINTWISE_CMP_GE ? CUDNN_DATA_BOOLEAN
                                                                              : CUDNN_DATA_FLOAT);
    if (is_index) function.set(CUDNN_ATTR_POINTWISE_AXIS, axis);
    CudnnDescriptor operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
    operation.set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, function.finalize())
        .set(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, x[0].descriptor)
        .set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, y.descriptor);
    if (x.size() > 1) operation.set(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, x[1].descriptor);
    if (x.size() > 2) operation.set(CUDNN_ATTR_OPERATION_POINTWISE_TDESC, x[2].descriptor);
    graph_.operations.push_back(operation.finalize());
    return y;
  }

  Tensor reduced(cudnnReduceTensorOp_t kind, const Tensor& x, Tensor y) {
    CudnnDescriptor function(CUDNN_BACKEND_REDUCTION_DESCRIPTOR);
    function.set(CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_DATA_FLOAT)
        .set(CUDNN_ATTR_REDUCTION_OPERATOR, kind);
    graph_.operations.push_back(CudnnDescriptor(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR)
                                    .set(CUDNN_ATTR_OPERATION_REDUCTION_DESC, function.finalize())
                                    .set(CUDNN_ATTR_OPERATION_REDUCTION_XDESC, x.descriptor)
                                    .set(CUDNN_ATTR_OPERATION_REDUCTION_YDESC, y.descriptor)
                                    .finalize());
    return y;
  }

  Tensor product(const Tensor& a, const Tensor& b, Tensor c) {
    CudnnDescriptor function(CUDNN_BACKEND_MATMUL_DESCRIPTOR);
    function.set(CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_DATA_FLOAT);
    graph_.operations.push_back(CudnnDescriptor(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR)
                                    .set(CUDNN_ATTR_OPERATION_MATMUL_DESC, function.finalize())
                                    .set(CUDNN_ATTR_OPERATION_MATMUL_ADESC, a.descriptor)
                                    .set(CUDNN_ATTR_OPERATION_MATMUL_BDESC, b.descriptor)
                                    .set(CUDNN_ATTR_OPERATION_MATMUL_CDESC, c.descriptor)
                                    .finalize());
    return c;
  }
  void product_by_key_head(const Tensor& a, const Tensor& b, const Tensor& c) {
    if (p_.heads == p_.key_heads) {
      product(a, b, c);
    } else {
      reduced(CUDNN_REDUCE_TENSOR_ADD,
              product(a, b, inner({c.sizes[0], p_.heads, c.sizes[2], c.sizes[3]}, type_)), c);
    }
  }

  /// With its rows and columns exchanged, in the type of a product's operands.
  Tensor turned(Tensor x) {
    for (Shape* axes : {&x.sizes, &x.strides}) std::swap((*axes)[2], (*axes)[3]);
    Tensor y = tensor(next_id_++, x.sizes, x.strides, type_, Home::kernel);
    graph_.operations.push_back(CudnnDescriptor(CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR)
                                    .set(CUDNN_ATTR_OPERATION_RESHAPE_XDESC, x.descriptor)
                                    .set(CUDNN_ATTR_OPERATION_RESHAPE_YDESC, y.descriptor)
                                    .finalize());
    return y;
  }

  const Attention& p_;
  cudnnDataType_t type_;
  Shape pairs_{p_.sequences(), p_.heads, p_.queries, p_.keys},
      rows_{p_.sequences(), p_.heads, p_.queries, 1};
  std::int64_t next_id_ = attention_uid::first_other;
  CudnnGraph::Definition graph_{"running attention"};
};

/// It continues "cuDNN's fused attention ...". Null where only cuDNN can tell.
const char* known_obstacle(const Attention& p) {
  const auto is_odd = [](std::int64_t width) { return width % 8 != 0 || width > 128; };
  const std::int64_t biased = p.bias.batch * p.bias.windows;
  if (p.type == DataType::f32) return "needs --precision bf16 or fp16";
  if (p.dropout.rate > 0) return "cannot draw dropout that is the same on any number of ranks";
  if (is_odd(p.width) || is_odd(p.value_width)) {
    return "needs heads whose width is a multiple of 8, up to 128";
  }
  if (p.has_bias_gradient) return "has no deterministic gradient for a bias";
  if (p.has_mask || (p.has_bias && biased != 1 && biased != p.sequences())) {
    return "cannot take this mask";
  }
  if (p.queries == 1 || p.keys == 1) return "needs sequences of several steps";
  // NVIDIA's own front end works round a fault here.
  if (p.keys % 128 != 0 && cudnnGetVersion() <= 91500) {
    return "needs a version after 9.15.0 for this length";
  }
  return nullptr;
}

/// The deterministic backward pass keeps the scores' gradient in its workspace. So it takes only as
/// many sequences in a call as bound that, and start at aligned addresses.
Attention part_of(Attention p) {
  constexpr std::int64_t kMostScores = 1 << 26;
  if (p.pass == Attention::Pass::forward) return p;
  const std::int64_t all = p.sequences();
  std::int64_t part = all;
  for (std::int64_t fewer = all; fewer > 0 && part * p.heads * p.queries * p.keys > kMostScores;
       --fewer) {
    if (all % fewer == 0 && fewer * p.heads * p.queries % 4 == 0 && fewer * p.keys % 4 == 0) {
      part = fewer;
    }
  }
  p.bias = {p.bias.batch * p.bias.windows == 1 ? 1 : part, 1, p.bias.heads, p.bias.queries};
  p.batch = part;
  p.windows = 1;
  return p;
}

}  // namespace

CudnnAttention::CudnnAttention(const CudnnCard& card, const Attention& problem, bool must_repeat)
    : whole_(problem), part_(part_of(problem)) {
  const auto decline = [&](const std::string& obstacle) {
    notice_ = fmt::format(
        "cuDNN's fused attention {}. So attention runs as its plain definition, whose memory grows "
        "with the square of the length.",
        obstacle);
  };
  if (const char* obstacle = known_obstacle(problem)) {
    decline(obstacle);
    return;
  }
  const bool is_forward = problem.pass == Attention::Pass::forward;
  CudnnGraph& graph = graph_.emplace(
      card, is_forward ? AttentionGraph(part_).forward() : AttentionGraph(part_).backward());
  std::vector<CudnnEngine> engines = graph.list_engines(CUDNN_HEUR_MODE_A);
  const std::size_t limit = card.memory_bytes / 4;
  std::erase_if(engines, [&](const CudnnEngine& engine) {
    return (must_repeat && engine.notes[CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC]) ||
           engine.notes[CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION] ||
           engine.workspace_bytes > limit;
  });
  if (engines.empty() || (card.handle && !graph.adopt(engines, limit, 1))) {
    decline(fmt::format("has no {}engine for this shape on {} ({})",
                        must_repeat ? "deterministic " : "", card.name, graph.objection()));
    return;
  }
  if (!is_forward) {
    sums_bytes_ = aligned(part_.sequences() * problem.heads * problem.queries * sizeof(float));
  }
  workspace_bytes_ =
      sums_bytes_ + aligned((card.handle ? graph.engine() : engines[0]).workspace_bytes);
}

void CudnnAttention::run(const AttentionRoles<void*>& tensors, std::byte* workspace) const {
  using namespace attention_uid;
  const Attention& p = whole_;
  const auto wide = static_cast<std::int64_t>(sizeof(float)),
             narrow = static_cast<std::int64_t>(size_of(p.type));
  const std::int64_t queries = p.queries * p.heads, keys = p.keys * p.key_heads;
  const std::int64_t biases =
      p.bias.batch * p.bias.windows == 1 ? 0 : p.bias.heads * p.bias.queries * p.keys;
  for (std::int64_t first = 0; first < p.sequences(); first += part_.sequences()) {
    const auto at = [&](void* tensor, std::int64_t bytes) {
      return tensor ? static_cast<std::byte*>(tensor) + first * bytes : nullptr;
    };
    graph_.value().run({{q, at(tensors.q, queries * p.width * narrow)},
                        {dq, at(tensors.dq, queries * p.width * narrow)},
                        {k, at(tensors.k, keys * p.width * narrow)},
                        {dk, at(tensors.dk, keys * p.width * narrow)},
                        {v, at(tensors.v, keys * p.value_width * narrow)},
                        {dv, at(tensors.dv, keys * p.value_width * narrow)},
                        {y, at(tensors.y, queries * p.value_width * narrow)},
                        {dy, at(tensors.dy, queries * p.value_width * narrow)},
                        {bias, at(tensors.bias, biases * wide)},
                        {statistics, at(tensors.statistics, queries * wide)},
                        {sums, workspace}},
                       workspace + sums_bytes_);
  }
}

}  // namespace trainer
