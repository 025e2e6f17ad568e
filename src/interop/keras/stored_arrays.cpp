#include "interop/keras/stored_arrays.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"

namespace trainer::keras {
namespace {

/// Undoes what Windows and the first releases of the format made of an array's path.
Names standard_path(std::string name) {
  std::ranges::replace(name, '\\', '/');
  Names parts = split(name, '/');
  for (std::string& part : parts) {
    if (part == "_layer_checkpoint_dependencies" || part == "_operations") part = "layers";
  }
  return parts;
}

/// Normalization's third weight.
void drop_count(Names& arrays, const std::map<std::string, Shape>& shapes) {
  if (arrays.size() == 3 && shapes.at(arrays[2]).empty()) arrays.pop_back();
}

}  // namespace

StoredArrays::StoredArrays(const Hdf5Tree& tree) : tree_(tree), shapes_(tree.arrays()) {
  const std::string root = tree.has("model_weights") ? "model_weights/" : "/";
  is_legacy_ = !long_list(root, "layer_names").empty();
  if (is_legacy_) {
    read_legacy_layers(root);
  } else {
    read_groups();
  }
}

std::vector<StoredArrays::Layer> StoredArrays::layers() const {
  std::vector<Layer> all = legacy_layers_;
  for (const auto& [group, arrays] : groups_) all.push_back({group, arrays});
  return all;
}

/// Keras splits a list that is too long for one attribute.
Names StoredArrays::long_list(const std::string& object, const std::string& attribute) const {
  Names all = tree_.texts(object, attribute);
  for (int piece = 0;; ++piece) {
    const Names more = tree_.texts(object, attribute + std::to_string(piece));
    if (more.empty()) return all;
    all.insert(all.end(), more.begin(), more.end());
  }
}

void StoredArrays::read_legacy_layers(const std::string& root) {
  const std::string version = join(tree_.texts(root, "keras_version"));
  const bool flips_kernels = join(tree_.texts(root, "backend")) == "theano";
  for (const std::string& name : long_list(root, "layer_names")) {
    Layer layer{name};
    for (const std::string& weight : long_list(root + name, "weight_names")) {
      const std::string array = fmt::format("{}{}/{}", root == "/" ? "" : root, name, weight);
      if (!shapes_.contains(array)) {
        throw InputError(fmt::format("{} lists the weight {}, but does not hold it.",
                                     path().string(), in_quotes(array)),
                         "The file is damaged. Copy or save it again.");
      }
      if (shapes_[array].size() > 2 && (flips_kernels || version.empty() || version[0] < '2')) {
        throw InputError(
            path().string() + " was saved by Keras 1 or on Theano, whose kernels lie otherwise.",
            "Load it in Keras 2.2 on TensorFlow, which converts them, and save it again.");
      }
      const bool is_count = shapes_[array].empty() && weight.find("count") != std::string::npos;
      if (!is_count) layer.arrays.push_back(array);
    }
    if (!layer.arrays.empty()) legacy_layers_.push_back(std::move(layer));
  }
}

void StoredArrays::read_groups() {
  std::map<std::string, std::map<std::int64_t, std::string>> numbered;
  for (const auto& [name, shape] : shapes_) {
    Names parts = standard_path(name);
    const auto number = parse_integer(parts.back());
    if (parts.size() < 3 || parts[0] != "layers" || !number) continue;
    parts.resize(parts.size() - 2);
    if (parts.back() == "cell") parts.pop_back();
    numbered[join(parts, "/")][*number] = name;
  }
  for (const auto& [group, arrays] : numbered) {
    for (const auto& [number, name] : arrays) groups_[group].push_back(name);
    drop_count(groups_[group], shapes_);
  }
}

Names in_order_of(const Names& places, Names arrays) {
  // Releases differ in whether a sublayer's name begins with an underscore.
  const auto plain = [](const std::string& path) {
    std::string text;
    for (const std::string& part : standard_path(path)) {
      text += "/" + part.substr(part.starts_with('_') ? 1 : 0);
    }
    return text;
  };
  const auto position = [&](const std::string& array) {
    std::size_t best = places.size();
    for (std::size_t i = 0; i < places.size(); ++i) {
      if (plain(array).ends_with(plain(places[i])) &&
          (best == places.size() || places[i].size() > places[best].size())) {
        best = i;
      }
    }
    return best;
  };
  std::ranges::stable_sort(arrays, {}, position);
  return arrays;
}

Names StoredArrays::in_group(const std::string& group) const {
  Names arrays;
  for (auto inner = groups_.lower_bound(group);
       inner != groups_.end() && inner->first.starts_with(group); ++inner) {
    if (inner->first == group || inner->first[group.size()] == '/') {
      std::ranges::copy(inner->second, std::back_inserter(arrays));
    }
  }
  return arrays;
}

std::map<std::string, Names> StoredArrays::by_recorded_names() const {
  std::map<std::string, Names> by_path;
  for (const auto& [group, arrays] : groups_) {
    Names path;
    std::string prefix;
    for (const std::string& part : split(group, '/')) {
      const bool is_layer = Path(prefix).filename() == "layers";
      if (!is_layer && part != "layers" && part != "layer") break;
      prefix += (prefix.empty() ? "" : "/") + part;
      if (!is_layer) continue;
      if (!tree_.has(prefix + "/vars")) return {};
      path.push_back(join(tree_.texts(prefix + "/vars", "name")));
    }
    by_path.try_emplace(join(path, "/"), in_group(prefix));
  }
  return by_path;
}

}  // namespace trainer::keras
