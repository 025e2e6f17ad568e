#include "interop/keras/saved_weights.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "interop/keras/cudnn_weights.h"
#include "interop/keras/import/model.h"
#include "interop/keras/mask_rcnn.h"
#include "interop/keras/stored_arrays.h"

namespace trainer::keras {
namespace {

using IsNew = std::function<bool(const std::string&)>;
/// The names of the file's arrays, by the path of the layer that they belong to.
using Assignment = std::map<std::string, Names>;

class Matcher {
 public:
  Matcher(const KerasFile& file, const StoredArrays& stored, const Outline& model,
          const Variables& variables, const IsNew& is_new)
      : stored_(stored),
        variables_(variables),
        is_new_(is_new),
        leaves_(leaves_of(model, variables)) {
    std::erase_if(leaves_, [](const Leaf& leaf) { return leaf.variables.empty(); });
    if (!file.model.is_null()) saved_model_ = import_model(file).outline;
  }

  const std::vector<Leaf>& leaves() const { return leaves_; }
  Assignment assign() const { return stored_.is_legacy() ? assign_legacy() : assign_groups(); }

 private:
  bool is_complete(const Assignment& assignment) const {
    return std::ranges::all_of(leaves_, [&](const Leaf& leaf) {
      return assignment.contains(leaf.layer->path) || is_new_(leaf.layer->path);
    });
  }

  Assignment by_group(const std::vector<Leaf>& leaves) const {
    Assignment assignment;
    for (const Leaf& leaf : leaves) {
      const Names arrays = stored_.in_group(leaf.group);
      if (!arrays.empty()) assignment.try_emplace(leaf.layer->path, arrays);
    }
    return assignment;
  }

  /// A .weights.h5 file numbers the layers of each class.
  Assignment assign_groups() const {
    const Assignment by_name =
        saved_model_ ? by_group(leaves_of(*saved_model_, {})) : stored_.by_recorded_names();
    return is_complete(by_name) ? by_name : by_group(leaves_);
  }

  /// An .h5 file has one list of arrays for each of the model's own layers.
  Assignment assign_legacy() const {
    std::vector<const Outline*> tops;
    for (const Leaf& leaf : leaves_) {
      if (tops.empty() || tops.back() != leaf.top) tops.push_back(leaf.top);
    }
    const std::vector<StoredArrays::Layer>& saved = stored_.legacy_layers();
    const auto named = [&](const Outline* top) {
      return std::ranges::find(saved, top->path, &StoredArrays::Layer::name);
    };
    const bool has_all_names = std::ranges::all_of(
        tops, [&](const Outline* top) { return named(top) != saved.end() || is_new_(top->path); });
    const bool by_order = !has_all_names && tops.size() == saved.size();
    Assignment assignment;
    for (std::size_t t = 0; t < tops.size(); ++t) {
      const auto layer = by_order ? saved.begin() + t : named(tops[t]);
      if (layer != saved.end()) assignment.merge(distribute(*tops[t], layer->arrays));
    }
    return assignment;
  }

  Assignment distribute(const Outline& top, const Names& arrays) const {
    std::vector<const Leaf*> leaves;
    for (const Leaf& leaf : leaves_) {
      if (leaf.top == &top) leaves.push_back(&leaf);
    }
    if (leaves.size() == 1 && top.layers.empty()) return {{top.path, arrays}};
    const Assignment by_name = assign_by_name(leaves, arrays);
    const bool is_whole = std::ranges::all_of(leaves, [&](const Leaf* leaf) {
      const auto own = by_name.find(leaf->layer->path);
      return is_new_(leaf->layer->path) ||
             (own != by_name.end() && own->second.size() == leaf->variables.size());
    });
    return is_whole ? by_name : assign_by_order(top, arrays).value_or(by_name);
  }

  /// Each array goes to the layer with the longest path whose names it has.
  static Assignment assign_by_name(const std::vector<const Leaf*>& leaves, const Names& arrays) {
    Assignment assignment;
    for (const std::string& array : arrays) {
      const auto mentions = [&](const std::string& name) {
        return array.find("/" + name + "/") != std::string::npos;
      };
      const Leaf* owner = nullptr;
      std::ptrdiff_t most = 0;
      for (const Leaf* leaf : leaves) {
        const Names names = split(leaf->layer->path, '/');
        if (!mentions(names.back())) continue;
        const auto count = std::ranges::count_if(names, mentions);
        if (count > most) owner = leaf;
        most = std::max(most, count);
      }
      if (owner) assignment[owner->layer->path].push_back(array);
    }
    return assignment;
  }

  std::optional<Assignment> in_order(const std::vector<LeafVariable>& order,
                                     const Names& arrays) const {
    if (order.size() != arrays.size()) return std::nullopt;
    Assignment assignment;
    for (std::size_t i = 0; i < order.size(); ++i) {
      const Shape& shape = variables_[order[i].variable].shape;
      const std::int64_t count = element_count(stored_.shape_of(arrays[i]));
      const bool is_cudnn_bias = shape.size() == 1 && count == 2 * shape[0];
      if (count != element_count(shape) && !is_cudnn_bias) return std::nullopt;
      assignment[order[i].leaf->layer->path].push_back(arrays[i]);
    }
    return assignment;
  }

  /// The order depends on what was frozen when the file was saved, which only a whole model says.
  std::optional<Assignment> assign_by_order(const Outline& top, const Names& arrays) const {
    if (saved_model_) {
      const auto saved = std::ranges::find(saved_model_->layers, top.path, &Outline::path);
      const std::vector<Leaf> leaves = leaves_of(*saved_model_, variables_);
      if (saved != saved_model_->layers.end()) {
        const auto order = in_legacy_order(leaves, *saved, variables_, Training::as_flagged);
        if (auto assignment = in_order(order, arrays)) return assignment;
      }
    }
    std::optional<Assignment> found;
    for (const Training training : {Training::as_flagged, Training::all, Training::none}) {
      const auto fitting = in_order(in_legacy_order(leaves_, top, variables_, training), arrays);
      if (fitting && found && *fitting != *found && is_partly_frozen(top)) refuse_order(top);
      if (!found) found = fitting;
    }
    return found;
  }

  bool is_partly_frozen(const Outline& top) const {
    const auto has = [&](bool trainable) {
      return std::ranges::any_of(leaves_, [&](const Leaf& leaf) {
        return leaf.top == &top && leaf.layer->trainable == trainable;
      });
    };
    return has(true) && has(false);
  }

  [[noreturn]] void refuse_order(const Outline& top) const {
    throw InputError(
        fmt::format("{} has other names for the layers in {}, and their order depends on which of "
                    "them were frozen.",
                    stored_.path().string(), in_quotes(top.path)),
        "Save the whole model with model.save(), and pass that as --model.");
  }

  const StoredArrays& stored_;
  const Variables& variables_;
  const IsNew& is_new_;
  std::vector<Leaf> leaves_;
  std::optional<Outline> saved_model_;
};

}  // namespace

SavedWeights match_weights(const KerasFile& file, const Hdf5Tree& tree, const Outline& model,
                           const Variables& variables, const IsNew& is_new) {
  const StoredArrays stored(tree);
  const Matcher matcher(file, stored, model, variables, is_new);
  Assignment assignment = matcher.assign();
  SavedWeights weights;
  bool is_whole = true;
  std::set<std::string> used;
  for (const Leaf& leaf : matcher.leaves()) {
    Names& names = assignment[leaf.layer->path];
    if (stored.is_legacy()) {
      std::stable_partition(names.begin(), names.end(), is_wrappers_own);
    } else {
      names = in_order_of(places_in_group(leaf, variables), names);
    }
    used.insert(names.begin(), names.end());
    if (repeats_kernel(leaf) && names.size() == leaf.variables.size() + 1) names.pop_back();
    if (names.empty() && !is_new(leaf.layer->path)) is_whole = false;
    if (std::ranges::count(weights.layers, leaf.layer->path, &SavedLayer::path) > 0) continue;
    SavedLayer layer{leaf.layer->path, leaf.variables};
    for (const std::string& name : names) {
      const Shape& shape = stored.shape_of(name);
      layer.arrays.push_back({shape.empty() ? Shape{1} : shape,
                              [&tree, name](std::span<float> values) { tree.read(name, values); }});
    }
    convert_from_cudnn(leaf.layer->type, variables, layer);
    weights.layers.push_back(std::move(layer));
  }
  if (!is_whole) refuse_mask_rcnn(file);
  for (const StoredArrays::Layer& layer : stored.layers()) {
    const auto is_used = [&](const std::string& array) { return used.contains(array); };
    if (!std::ranges::all_of(layer.arrays, is_used)) weights.unused.push_back(layer.name);
  }
  return weights;
}

}  // namespace trainer::keras
