// Predictions as a folder of masks, each named like its image and of its size.

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include "base/error.h"
#include "data/shapes.h"
#include "formats/image.h"
#include "formats/mask_writer.h"
#include "train/prediction/writer.h"

namespace trainer {
namespace {

namespace fs = std::filesystem;

class MasksWriter : public PredictionWriter {
 public:
  MasksWriter(const Job& job, const Dataset& data, PredictedOutputs outputs)
      : folder_(job.out),
        destination_(folder_, prediction_request(job, data)),
        data_(data),
        images_(data.columns().inputs[*data.columns().leader]),
        outputs_(std::move(outputs)) {
    find_root();
    std::unordered_set<std::string> stems;
    for (std::int64_t sample = 0; sample < data.size(); ++sample) {
      const std::int64_t index = data.selection()[sample];
      if (stems.insert(stem_of(index).string()).second) continue;
      throw InputError(fmt::format("{} and an earlier image would both get the mask {}.",
                                   images_.subject(index), stem_of(index).string()),
                       "Rename one of them.");
    }
    destination_.claim_folder();
    if (fs::is_empty(folder_)) return;
    for (std::int64_t sample = 0; sample < data.size(); ++sample) {
      for (std::size_t k = 0; k < outputs_.size(); ++k) {
        destination_.claim(path_of(data.selection()[sample], k));
      }
    }
  }

  void append(const std::vector<Sample>& outputs) override {
    for (std::int64_t row = 0; row < outputs[0].shape()[0]; ++row) {
      const std::int64_t index = data_.selection()[written_++];
      images_.read(index, bench_);
      for (std::size_t k = 0; k < outputs.size(); ++k) {
        const Shape shape = without_batch(outputs[k].shape());
        const std::size_t width = element_count(shape);
        std::ranges::copy(outputs[k].values<float>().subspan(row * width, width),
                          bench_.sample.make_floats(shape).begin());
        shows_only_centres_ = !covers_image(without_last(shape));
        if (!shows_only_centres_) resize(bench_, bench_.stored_size, Filter::bilinear);
        const Path path = path_of(index, k);
        fs::create_directories(path.parent_path());
        destination_.write(path, [&](const Path& draft) {
          write_mask(draft, classify(outputs_[k]), images_.array().file(index));
        });
      }
    }
  }

  std::string finish() override {
    return counted(written_ * std::ssize(outputs_), "mask") +
           (shows_only_centres_ ? " of only the images' centres" : "");
  }

 private:
  /// The deepest folder that holds all images. Below it, the masks keep their images' folders.
  void find_root() {
    for (std::int64_t sample = 0; sample < data_.size(); ++sample) {
      const Path file = images_.array().file(data_.selection()[sample]);
      if (file.empty()) return;
      const Path parent = fs::absolute(file).lexically_normal().parent_path();
      if (sample == 0) root_ = parent;
      while (*parent.lexically_relative(root_).begin() == "..") root_ = root_.parent_path();
    }
    if (std::error_code unrelated; fs::equivalent(root_, folder_, unrelated)) {
      throw InputError(fmt::format("--out {} holds the images themselves.", folder_.string()),
                       "Name a new folder.");
    }
  }

  Path stem_of(std::int64_t index) const {
    const Path file = images_.array().file(index);
    if (file.empty()) return fmt::format("{:06}", index);
    return without_image_ending(
        fs::absolute(file).lexically_normal().lexically_relative(root_).string());
  }

  Path path_of(std::int64_t index, std::size_t output) const {
    Path path = (outputs_.size() > 1 ? folder_ / std::to_string(output) : folder_) / stem_of(index);
    return path += mask_ending(outputs_[output].shape.size() - 1, images_.array().file(index));
  }

  bool covers_image(const Shape& size) const {
    const Geometry& geometry = data_.geometry();
    if (geometry.is_tiled) return true;
    return geometry.transforms.empty() &&
           !is_inset(size, without_last(geometry.inputs[*data_.columns().leader]));
  }

  const Sample& classify(const PredictedOutput& output) {
    const std::size_t classes = output.shape.back();
    const float step = output.description.is_white ? 255 : 1;
    const std::span<const float> scores = bench_.sample.values<float>();
    const std::span<float> mask =
        bench_.spare.make_floats(with_last(without_last(bench_.sample.shape()), 1));
    for (std::size_t i = 0; i < mask.size(); ++i) {
      mask[i] = step * static_cast<float>(output.class_of(scores.subspan(i * classes, classes)));
    }
    return bench_.spare;
  }

  Path folder_;
  Destination destination_;
  const Dataset& data_;
  const Column& images_;
  PredictedOutputs outputs_;
  Path root_;
  Workbench bench_;
  std::int64_t written_ = 0;
  bool shows_only_centres_ = false;
};

}  // namespace

std::unique_ptr<PredictionWriter> create_masks_writer(const Job& job, const Dataset& data,
                                                      PredictedOutputs outputs) {
  const Columns& columns = data.columns();
  for (const PredictedOutput& output : outputs) {
    if (columns.leader && output.shape.size() == columns.inputs[*columns.leader].shape().size()) {
      continue;
    }
    throw InputError(fmt::format("--out {} is a folder, but an output of shape {} makes no mask.",
                                 job.out.string(), to_string(output.shape)),
                     "Name a file that ends with .npy, .h5 or .csv.");
  }
  return std::make_unique<MasksWriter>(job, data, std::move(outputs));
}

}  // namespace trainer
