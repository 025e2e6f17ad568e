#pragma once

#include <map>
#include <set>
#include <utility>

#include "base/config.h"
#include "base/error.h"
#include "graph/abilities.h"
#include "graph/graph.h"
#include "graph/operations/neural/dropout.h"
#include "graph/operations/step/collective.h"
#include "model/network.h"
#include "model/own_objective.h"

namespace trainer {

/// Which of a model's programs is being built.
struct Mode {
  bool training = false;  ///< It has a backward pass.
  LocalBatch local_batch;
  DataType activations = DataType::f32;
  std::vector<Shape> input_shapes;    ///< Of one sample. Needed where the model has free sizes.
  std::vector<DataType> input_types;  ///< As the batch stores them. Default: fp32.
  std::vector<float> input_scales;    ///< Applied on the device. Default: 1.
  Abilities abilities;
  bool local_statistics = false;  ///< Batch norm sees only the samples of this graph.
  // For a model with phases.
  std::vector<Shape> target_shapes;  ///< As the batch stores them.
  std::optional<std::size_t> phase;  ///< The only one to compute.
};

/// A Random* layer, which the loader applies. The model has made x * scale + offset of its input
/// by then.
struct Augmentation {
  Config config;
  float scale = 1;
  float offset = 0;
};

/// What a model's first layers do with an input.
struct InputUse {
  std::vector<Augmentation> augmentations;
  std::optional<std::int64_t> index_limit;  ///< An Embedding takes 0 up to this, exclusive.
  bool is_scaled = false;
  bool takes_raw_pixels = false;  ///< Its scaling is made for values of 0 to 255.
  std::optional<float> padding;   ///< The value of the steps that a Masking layer masks.
};

/// A call's shapes, of one sample.
struct LayerShapes {
  std::string path;   ///< "encoder/conv2d"
  std::string owner;  ///< The path that its variables start with.
  std::string type;
  std::vector<Shape> inputs, outputs;
  bool is_masked = false;  ///< Its first input has a mask.
};

/// A model in a graph. Its sources have no location yet.
struct Lowered {
  TensorIds inputs;
  TensorId step_input;
  TensorIds outputs;       ///< In fp32.
  TensorIds masks;         ///< For each output, 1 or 0 for each of its rows; null where all count.
  TensorIds side_outputs;  ///< Under deep supervision, and only in training.
  TensorId activity_penalty;   ///< Summed over this rank's samples. Null where there is none.
  bool sums_activity = false;  ///< That penalty grows with the global batch.
  Variables variables;
  TensorIds values;  ///< One for each variable.
  TensorIds
      running_statistics;  ///< For each statistic, its value after this step; null for the others.
  /// For each weight that a layer rewrites in training, the value that the update starts from.
  TensorIds rewritten;
  bool has_batch_statistics = false;  ///< In training, whatever this mode is.
  std::vector<InputUse> input_uses;
  std::vector<LayerShapes> layers;  ///< A nested model comes before its layers.
  Names notes;                      ///< For the user.
  std::optional<OwnObjective> own_objective;
  TensorIds own_targets;  ///< Sources, which a prediction never reads.
  TensorIds own_losses;   ///< Each summed over this rank's samples. Null for another phase's.
  bool has_phases = false;
  TensorId samples;  ///< What a model with phases draws, in place of outputs. It may be null.
};

/// It already names its layer, so the models round that layer pass it on as it is.
struct LayerError : InputError {
  using InputError::InputError;
  /// If the input's size is to blame, one of this many consecutive sizes fits, or all are too
  /// small.
  std::int64_t period = 1;
};

/// What a layer sees while it lowers itself.
class Lowering {
 public:
  static constexpr std::size_t kMaxCalls = 100'000;

  static Lowered lower(const Network& network, Graph& graph, const Mode& mode);

  Graph& graph() const { return graph_; }
  const Mode& mode() const { return mode_; }
  /// Whether this layer behaves as in training, which its `training` argument may overrule.
  bool training() const { return frame_.training.value_or(mode_.training); }
  bool may_train() const { return frame_.training.value_or(true); }
  bool trainable() const { return frame_.trainable; }
  /// A line for the user, which continues "layer 'x' ...".
  void note(const std::string& text);

  /// The type that this layer computes in. An output layer's is fp32, as Keras advises.
  DataType compute_type() const { return frame_.is_output ? DataType::f32 : mode_.activations; }
  TensorId in_compute_type(TensorId x);

  TensorId weight(const std::string& name, const Shape& shape, const Initializer& initializer,
                  const Regularizer& regularizer = {}, const Constraint& constraint = {});
  TensorId statistic(const std::string& name, const Shape& shape, const Initializer& initializer);
  /// A statistic that no batch has a part in, and its value after the earlier calls of this step.
  std::pair<TensorId, TensorId> state(const std::string& name, const Shape& shape,
                                      const Initializer& initializer);
  /// For a layer that takes statistics of the batch although it is frozen.
  void use_batch_statistics() { result_.has_batch_statistics |= may_train(); }
  /// A variable that only a file sets.
  TensorId stored(const std::string& name, const Shape& shape, const Initializer& initializer);
  /// Moves a statistic towards `observed`, provided that the step is applied.
  void average_into(TensorId statistic, TensorId observed, double momentum);

  /// The next weight that is declared becomes `rewrite` of itself, for its layer and for the
  /// update.
  void rewrite_next_weight(std::function<TensorId(TensorId)> rewrite) {
    rewrite_ = std::move(rewrite);
  }
  /// Adds to the loss, as an `activity_regularizer` does.
  void penalize(TensorId x, const Regularizer& regularizer);

  /// A tensor that is the same for all samples, from one whose batch has size 1. Nothing is copied
  /// for the layers that can work on that one.
  TensorId share(TensorId single);
  /// What x repeats for each sample. Null where the samples differ.
  TensorId single_of(TensorId x) const;

  // Draws that follow the sample, whatever rank has it.
  TensorId dropout(TensorId x, float rate);
  TensorId noise(const TensorSpec& spec, NoiseKind distribution = NoiseKind::standard_normal);
  /// For an operation that draws by itself.
  struct Draws {
    TensorId step_input;
    std::uint32_t stream;
    std::int64_t samples;  ///< On this rank, even where steps are folded into the batch.
  };
  Draws next_draws();

  /// Returns the targets. The layer must then give one sum for each of the losses.
  TensorIds declare_objective(const OwnObjective& objective);
  void give_losses(TensorIds sums) { result_.own_losses = std::move(sums); }

  // For a model with phases: see model/networks/joined.h.
  Lowered& result() { return result_; }
  /// Declares a variable as it is, so that the order of the calls does not matter.
  TensorId adopt(Variable variable);
  /// Runs a whole model, whose paths then start with the call's name.
  TensorIds run_as_outermost(const LayerCall& call, const TensorIds& inputs);

  /// Of the model's first input, with the batch.
  const Shape& input_shape() const { return graph_.shape(result_.inputs[0]); }

  /// For a layer that downsamples x, which has its channels last.
  void report_strides(TensorId x, const Shape& strides);

  /// Keras's mask: 1 or 0, in x's shape without its last axis. Null where x has none.
  TensorId mask_of(TensorId x) const;
  void set_mask(TensorId y, TensorId mask);
  /// Since Keras 3.10, MultiHeadAttention takes the masks off its inputs. From there on, only the
  /// layers that Keras has handed a mask when it built the model still get one.
  void take_mask_off(TensorId x) { unmasked_.insert(x); }
  /// As attention and the losses get it.
  TensorId attached_mask_of(TensorId x);

  /// Where x is one of the model's inputs, at most rescaled or resized.
  struct Origin {
    std::size_t input = 0;
    float scale = 1, offset = 0;
    bool is_resized = false;
  };
  std::optional<Origin> origin_of(TensorId x) const;
  void set_origin(TensorId y, const Origin& origin) { origins_[y] = origin; }
  /// y is x in another size.
  void follow_resized(TensorId x, TensorId y);
  InputUse& use_of(const Origin& origin) { return result_.input_uses[origin.input]; }

  // For layers that hold layers.
  TensorIds run(const Network& network, const TensorIds& inputs);
  TensorIds run(const LayerCall& call, const TensorIds& inputs, bool is_output = true);
  /// The variables that `work` declares are named "<layer>/<scope>/...".
  template <class Work>
  auto in_scope(const std::string& scope, Work work) {
    const std::string outer = std::exchange(frame_.owner, frame_.owner + "/" + scope);
    auto result = work();
    frame_.owner = outer;
    return result;
  }
  /// Runs a call on inputs whose first axis has `steps` rows for each sample.
  TensorIds run_folded(const LayerCall& call, const TensorIds& inputs, std::int64_t steps);

 private:
  /// What a call inherits from the models round it.
  struct Frame {
    std::string path, owner;
    bool trainable = true;
    std::optional<bool> training;
    float rate_factor = 1;
    bool is_output = true;
    bool penalizes_frozen = true;
    bool sums_activity = false;
    std::map<std::string, TensorId> given_weights;  ///< Until the layer has asked for them.
  };

  Lowering(Graph& graph, const Mode& mode)
      : graph_(graph),
        mode_(mode),
        samples_(mode.local_batch.size),
        global_samples_(mode.local_batch.global_size) {}
  TensorId add_input(const LayerCall& call);
  Frame frame_for(const LayerCall& call, bool is_output) const;
  TensorIds take_weight_inputs(const LayerCall& call, TensorIds inputs);
  TensorIds apply(const LayerCall& call, const TensorIds& inputs);
  void follow_up(const LayerCall& call, const TensorIds& inputs, const TensorIds& outputs);
  std::vector<Shape> sample_shapes(const TensorIds& tensors) const;
  std::int64_t period_at(const LayerCall& call) const;
  TensorId declare(Variable variable);
  std::size_t position_of(TensorId variable) const;
  Shape by_sample(const TensorSpec& spec) const;

  Graph& graph_;
  Mode mode_;
  std::int64_t samples_;  ///< On this rank, even where steps are folded into the batch.
  std::int64_t global_samples_;
  Lowered result_;
  Frame frame_;
  std::function<TensorId(TensorId)> rewrite_;
  std::map<std::string, std::size_t> variable_at_;
  std::map<TensorId, TensorId> masks_;
  std::set<TensorId> unmasked_;
  std::map<TensorId, TensorId> singles_;
  std::map<TensorId, Origin> origins_;
  /// By the size that is downsampled, so that parallel branches count once.
  std::map<std::int64_t, std::int64_t> strides_;
  std::string outermost_;
  std::size_t calls_ = 0;
  std::uint32_t random_operations_ = 0;
};

}  // namespace trainer
