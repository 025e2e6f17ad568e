#include "tasks/supervised/data.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "data/shapes.h"
#include "data/sources/script/loader.h"
#include "tasks/opener.h"
#include "train/image_scorer.h"

namespace trainer {
namespace {

/// One for each image, or a single one for all.
std::vector<Shape> image_sizes(const ArrayDataset& data, World& world, Log& log) {
  const Column& images = data.columns().inputs[data.columns().leader.value()];
  if (!images.entry().sizes_vary()) return {without_last(images.shape())};
  const Part part = part_of(world, log);
  const std::int64_t first = part.first(data.size());
  Names mine(part.end(data.size()) - first);
  const auto measure = [&](std::int64_t offset, Scratch& scratch) {
    const Shape size = images.size_of(data.selection()[first + offset], scratch);
    mine[offset] = fmt::format("{}", fmt::join(size, " "));
  };
  world.together([&] {
    scan(std::ssize(mine), data.threads(), measure,
         [&](std::int64_t done) { part.progress("images", done); });
  });
  std::vector<Shape> sizes;
  for (const Names& of_rank : world.all_gather(mine)) {
    for (const std::string& text : of_rank) {
      Shape& size = sizes.emplace_back();
      for (const std::string& number : split(text, ' ')) size.push_back(std::stoll(number));
    }
  }
  if (std::ranges::count(sizes, sizes[0]) == std::ssize(sizes)) sizes.resize(1);
  return sizes;
}

}  // namespace

SupervisedData::SupervisedData(const TaskSpec& spec, ArrayDataset data, World& world, Log& log)
    : spec_(spec), data_(std::move(data)) {
  if (data_.is_training() && !data_.columns().needs.augmentation.mixings.empty()) {
    mixed_ = std::make_unique<MixedDataset>(data_);
  }
  if (!data_.geometry().is_tiled) return;
  if (spec.model.has_phases()) {
    throw SharedError(
        InputError("phases cannot be validated on images that are larger than their crops.",
                   "Leave out the validation, or give it images of the crops' size."));
  }
  tiles_ = std::make_unique<Tiles>(data_, image_sizes(data_, world, log));
  if (!spec.objective) return;
  const Objective& objective = *spec.objective;
  world.together([&] { tiles_->reserve_for_scoring(ImageScorer::bytes_for(objective, *tiles_)); });
}

TaskData::Facts SupervisedData::facts() const {
  const ScriptLoader* loader = data_.script_loader();
  return {data_.path(),
          loader ? loader->size() : data_.selection().size(),
          data_.columns().inputs[0].array().file(0),
          !data_.geometry().transforms.empty(),
          data_.descriptions(),
          loader ? loader->name() : "",
          loader ? loader->advice() : ""};
}

}  // namespace trainer
