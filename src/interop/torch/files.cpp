#include "interop/torch/files.h"

#include <fmt/format.h>

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <deque>
#include <set>

#include "formats/byte_order.h"
#include "interop/onnx/import/tensors.h"
#include "interop/torch/state_dict.h"

namespace trainer::torch {
namespace {

using onnx::Floats;
using onnx::Tensor;
using onnx::importing::permuted;
using onnx::importing::picked_along;
using onnx::importing::transposed;

/// In the order that `gates` gives, which is also the way back.
Floats with_gates_exchanged(Floats values, const Shape& gates, std::int64_t width) {
  if (gates.empty()) return values;
  const Shape shape{std::ssize(values) / width, std::ssize(gates), width / std::ssize(gates)};
  return picked_along({.shape = shape, .floats = std::move(values)}, 1, gates).floats;
}

class StateWriter {
 public:
  StateWriter(const Model& model, const std::vector<Floats>& values) : values_(values) {
    for (const Variable& variable : model.variables()) {
      positions_.emplace(variable.path, shapes_.size());
      shapes_.push_back(variable.shape);
    }
  }

  /// Nothing where `replace` has taken its layer away.
  std::optional<Tensor> tensor_of(const StateArray& array) const {
    const auto position = positions_.find(array.variable);
    if (position == positions_.end()) return std::nullopt;
    Shape shape = shapes_[position->second];
    Floats values = with_gates_exchanged(values_[position->second], array.gates, shape.back());
    if (array.half) {
      values = half_of(values, array);
      shape = {std::ssize(values)};
    }
    // A layer that `replace` has given other sizes has no shape but its own.
    if (element_count(shape) == element_count(array.shape)) {
      shape = permuted(array.shape, array.order);
    }
    if (shape.size() != array.order.size()) return std::nullopt;
    for (float& value : values) {
      if (array.has_infinities && std::abs(value) == FLT_MAX) value *= INFINITY;
    }
    Axes back(array.order.size());
    for (std::size_t axis = 0; axis < back.size(); ++axis) back[array.order[axis]] = axis;
    return transposed({.shape = shape, .floats = std::move(values)}, back);
  }

 private:
  Floats half_of(Floats values, const StateArray& array) const {
    const std::int64_t width = std::ssize(values) / 2;
    if (array.difference.empty()) {
      const auto first = values.begin() + array.half.value() * width;
      return {first, first + width};
    }
    Floats difference = values_[positions_.at(array.difference)];
    difference.resize(values.size());
    for (std::size_t i = 0; i < values.size(); ++i) {
      values[i] = (array.half == 0 ? values[i] + difference[i] : values[i] - difference[i]) / 2;
    }
    return values;
  }

  const std::vector<Floats>& values_;
  std::map<std::string, std::size_t> positions_;
  std::vector<Shape> shapes_;
};

StateDict whole_state_of(const Model& model) {
  StateDict state = StateDict::from_config(model.description().state_dict);
  if (state.status == StateDict::Status::whole) return state;
  if (state.status == StateDict::Status::folded) {
    throw InputError(
        "the model comes from an ONNX file whose exporter has folded parameters away, so "
        "it has no state_dict.",
        std::string(kUnfoldedExport) + " Then train that file.");
  }
  throw InputError("the model has no record of a PyTorch module that it comes from.",
                   "Train an ONNX file that PyTorch has exported, or export this model to .onnx.");
}

/// The original has a tied array under each of its keys, and the last to be loaded would win.
std::optional<std::string> twin_of(const std::string& key, const SafetensorsFile& original,
                                   const std::map<std::string, Tensor>& trained) {
  const SafetensorsFile::Array& array = original.arrays().at(key);
  const std::string bytes = original.bytes(key);
  const std::size_t width = bytes.size() / std::max<std::int64_t>(element_count(array.shape), 1);
  if (std::equal(bytes.begin() + width, bytes.end(), bytes.begin())) return std::nullopt;
  for (const auto& [name, other] : original.arrays()) {
    if (trained.contains(name) && other.shape == array.shape && original.bytes(name) == bytes) {
      return name;
    }
  }
  return std::nullopt;
}

Floats read_floats(const SafetensorsFile& file, const std::string& key) {
  Floats values(element_count(file.arrays().at(key).shape));
  file.read(key, values);
  return values;
}

/// What a variable holds of an array.
Floats in_our_layout(const SafetensorsFile& file, const StateArray& array) {
  const Tensor turned = transposed(
      {.shape = file.arrays().at(array.key).shape, .floats = read_floats(file, array.key)},
      array.order);
  return with_gates_exchanged(turned.floats, array.gates,
                              turned.shape.empty() ? 1 : turned.shape.back());
}

/// From one array, or from the two halves of a bias.
keras::SavedArray saved_array(const SafetensorsFile& file, const std::vector<StateArray>& arrays,
                              const Variable& variable) {
  const StateArray& first = arrays[0];
  const Shape& stored = file.arrays().at(first.key).shape;
  const std::size_t rows = first.half && first.difference.empty() ? 2 : 1;
  const bool fits =
      stored.size() == first.order.size() &&
      (!first.half || (arrays.size() == 2 && file.arrays().at(arrays[1].key).shape == stored)) &&
      (stored == first.shape || first.half
           ? element_count(stored) * static_cast<std::int64_t>(rows) ==
                 element_count(variable.shape)
           : permuted(stored, first.order) == variable.shape);
  if (!fits) return {stored == variable.shape ? with_batch(1, stored) : stored};
  return {variable.shape, [&file, arrays, rows, is_difference = variable.path == first.difference](
                              std::span<float> values) {
            const Floats one = in_our_layout(file, arrays[0]);
            std::ranges::copy(one, values.begin());
            if (!arrays[0].half) return;
            const Floats other = in_our_layout(file, arrays[1]);
            for (std::size_t i = 0; i < one.size(); ++i) {
              values[(rows - 1) * one.size() + i] =
                  rows == 2 ? other[i] : one[i] + (is_difference ? -other[i] : other[i]);
            }
          }};
}

void require_same_buffer(const SafetensorsFile& file, const StateArray& array) {
  const auto stored = file.arrays().find(array.key);
  if (stored == file.arrays().end() || !is_among(stored->second.type, {"F32", "I64"}) ||
      array.key.ends_with("num_batches_tracked") ||
      checksum_of(read_floats(file, array.key)) == array.checksum) {
    return;
  }
  throw InputError(
      fmt::format(
          "{} has other values for {} than the ONNX file, whose values are built into the model.",
          file.path().string(), in_quotes(array.key)),
      "Load these weights in PyTorch, and export the model again.");
}

/// No exporter saves batch norm's count of steps.
Names step_counts_of(const StateDict& state) {
  Names keys;
  for (const StateArray& array : state.arrays) {
    if (!array.variable.ends_with("/moving_mean") || !array.key.ends_with("running_mean")) continue;
    keys.push_back(array.key.substr(0, array.key.rfind("running_mean")) + "num_batches_tracked");
  }
  return keys;
}

void require_places(const Model& model, const std::set<std::string>& written) {
  for (const Variable& variable : model.variables()) {
    if (variable.role == Variable::Role::frozen || written.contains(variable.path)) continue;
    throw InputError(
        fmt::format("the weight {} has no place in the PyTorch module, as its layer is new.",
                    in_quotes(variable.path)),
        "Export the model to .onnx. Or change the module in PyTorch, in place of 'replace'.");
  }
}

void note_unused(const StateDict& state, Log& log) {
  if (state.unused.empty()) return;
  log.note(
      fmt::format("the ONNX file had no values for {} that the model never reads, such as {}. Load "
                  "this file with strict=False, or add them with --state-dict FILE.",
                  counted(std::ssize(state.unused), "array"), in_quotes(state.unused[0])));
}

}  // namespace

bool holds_state_dict(const SafetensorsFile& file, const Model& model) {
  const StateDict state = StateDict::from_config(model.description().state_dict);
  const auto has_slash = [](const auto& entry) {
    return entry.first.find('/') != std::string::npos;
  };
  return state.status != StateDict::Status::foreign &&
         std::ranges::none_of(file.arrays(), has_slash);
}

FileWeights read_state_dict(const std::shared_ptr<const SafetensorsFile>& file,
                            const Model& model) {
  const StateDict state = whole_state_of(model);
  std::map<std::string, std::vector<StateArray>> by_variable;
  std::set<std::string> known(state.unused.begin(), state.unused.end());
  for (const StateArray& array : state.arrays) {
    known.insert(array.key);
    if (!array.checksum.empty()) {
      require_same_buffer(*file, array);
      continue;
    }
    for (const std::string& variable : {array.variable, array.difference}) {
      std::vector<StateArray>& found = by_variable[variable];
      if (file->arrays().contains(array.key)) found.push_back(array);
    }
  }
  // The constants that the import has computed are in no state_dict.
  FileWeights weights = open_weights(state.file, model, [](const std::string&) { return true; });
  for (keras::SavedLayer& layer : weights.layers) {
    std::vector<keras::SavedArray> arrays;
    for (std::size_t i = 0; i < layer.variables.size(); ++i) {
      const Variable& variable = model.variables()[layer.variables[i]];
      const auto found = by_variable.find(variable.path);
      if (found == by_variable.end() && layer.arrays.size() == layer.variables.size()) {
        arrays.push_back(layer.arrays[i]);
      } else if (found != by_variable.end() && !found->second.empty()) {
        arrays.push_back(saved_array(*file, found->second, variable));
      }
    }
    layer.arrays = std::move(arrays);
  }
  Names left_out;
  for (const auto& [key, array] : file->arrays()) {
    if (!known.contains(key) && !key.ends_with("num_batches_tracked")) left_out.push_back(key);
  }
  using Sources = std::pair<std::shared_ptr<const void>, std::shared_ptr<const void>>;
  return {file->path(), std::move(weights.layers), left_out,
          std::make_shared<const Sources>(weights.source, file)};
}

void write_state_dict(const Path& path, const Model& model, const std::vector<Floats>& values,
                      const Path& original, Log& log) {
  const StateDict state = whole_state_of(model);
  const StateWriter writer(model, values);
  std::map<std::string, Tensor> trained;
  std::set<std::string> written, learnt;
  std::deque<std::string> bytes;
  std::vector<NamedArray> arrays;
  for (const StateArray& array : state.arrays) {
    std::optional<Tensor> found = writer.tensor_of(array);
    if (!found) continue;
    const Tensor& tensor = trained[array.key] = std::move(*found);
    written.insert(array.variable);
    if (array.checksum.empty()) learnt.insert(array.key);
    NamedArray& named = arrays.emplace_back(NamedArray{array.key, tensor.shape, tensor.floats});
    if (!array.is_integer) continue;
    const onnx::Integers integers(tensor.floats.begin(), tensor.floats.end());
    named.other = {"I64", bytes.emplace_back(raw_bytes(std::span(integers)))};
  }
  require_places(model, written);
  if (!original.empty()) {
    const SafetensorsFile file(original);
    const auto is_there = [&](const NamedArray& array) {
      return file.arrays().contains(array.name);
    };
    if (std::ranges::none_of(arrays, is_there)) {
      throw InputError(original.string() + " has none of this model's arrays.",
                       "Save the state_dict of the very module that was exported.");
    }
    std::erase_if(arrays, [&](const NamedArray& array) {
      return !is_there(array) && !learnt.contains(array.name);
    });
    for (const auto& [key, array] : file.arrays()) {
      if (trained.contains(key)) continue;
      const std::optional<std::string> twin = twin_of(key, file, trained);
      arrays.push_back(
          twin ? NamedArray{key, trained.at(*twin).shape, trained.at(*twin).floats}
               : NamedArray{
                     key, array.shape, {}, {array.type, bytes.emplace_back(file.bytes(key))}});
    }
  }
  for (const std::string& key : original.empty() ? step_counts_of(state) : Names{}) {
    if (trained.contains(key)) continue;
    arrays.push_back({key, {}, {}, {"I64", bytes.emplace_back(sizeof(std::int64_t), '\0')}});
  }
  if (original.empty()) note_unused(state, log);
  write_safetensors(path, arrays, "torch", {{"format", "pt"}});
}

}  // namespace trainer::torch
