// Predictions as a folder of masks or images, each named like its input.

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include "base/error.h"
#include "data/shapes.h"
#include "data/sources/names.h"
#include "formats/images/image.h"
#include "formats/images/image_writer.h"
#include "tasks/supervised/prediction/rendering.h"
#include "tasks/supervised/prediction/writer.h"

namespace trainer {
namespace {

namespace fs = std::filesystem;

class FolderWriter : public SampleWriter {
 public:
  /// Outputs that are no pictures go into a table beside those that are.
  FolderWriter(const OutputSettings& out, const ArrayDataset& data, PredictedOutputs pictures,
               const PredictedOutputs& others)
      : folder_(out.path),
        destination_(folder_, prediction_request(out, data)),
        data_(data),
        outputs_(std::move(pictures)) {
    if (const std::optional<std::size_t>& leader = data.columns().leader) {
      images_ = &data.columns().inputs[*leader];
    }
    for (const PredictedOutput& output : outputs_) {
      std::ranges::copy(renderings_of(output, outputs_.size() > 1), std::back_inserter(files_));
    }
    find_root();
    require_distinct_names();
    destination_.claim_folder();
    for (std::int64_t sample = fs::is_empty(folder_) ? data.size() : 0; sample < data.size();
         ++sample) {
      for (const Rendering& file : files_) {
        destination_.claim(path_of(data.selection()[sample], file));
      }
    }
    if (!others.empty()) table_ = create_table_writer(out, data, others, folder_ / kTableName);
  }

  void write(std::int64_t first, const std::vector<Sample>& outputs) override {
    for (std::int64_t row = 0; row < outputs[0].shape()[0]; ++row, ++written_) {
      if (images_) read_input(first + row);
      for (const PredictedOutput& output : outputs_) {
        const Sample& batch = outputs[output.position];
        const std::span<float> scores = scratch_.sample.make_floats(without_batch(batch.shape()));
        std::ranges::copy(batch.values<float>().subspan(row * scores.size(), scores.size()),
                          scores.begin());
        write_files(first + row, output);
      }
    }
    if (table_) table_->write(first, outputs);
  }

  void skip(std::int64_t index) override {
    if (table_) table_->skip(index);
  }

  std::string finish() override {
    const auto masks = std::ranges::count_if(
        files_, [](const Rendering& file) { return file.output->description.has_classes(); });
    Names parts;
    if (masks > 0) parts.push_back(counted(written_ * masks, "mask"));
    if (masks < std::ssize(files_)) {
      parts.push_back(counted(written_ * (std::ssize(files_) - masks), "image"));
    }
    if (shows_only_centres_) parts.back() += " of only the images' centres";
    if (table_) parts.push_back(fmt::format("{} of {}", table_->finish(), kTableName));
    return join(parts, " and ");
  }

 private:
  static constexpr const char* kTableName = "predictions.csv";

  /// Results go back to the spacing of the file.
  void read_input(std::int64_t index) {
    images_->read(index, image_);
    if (data_.columns().needs.scans.spacing.empty()) return;
    image_.stored_size = images_->array().pose(index).value().size;
  }

  /// From the scores on the scratch.
  void write_files(std::int64_t index, const PredictedOutput& output) {
    Placement placement;
    if (images_ && scratch_.sample.shape().size() == image_.sample.shape().size()) {
      shows_only_centres_ |= !covers_image(data_, scratch_.sample.shape());
      placement = fit_to_image(scratch_, image_, data_, output);
    }
    for (const Rendering& file : files_) {
      if (file.output != &output) continue;
      file.paint(scratch_.sample, scratch_.spare);
      const Path path = path_of(index, file);
      fs::create_directories(path.parent_path());
      destination_.write(path, [&](const Path& draft) {
        write_image(draft, scratch_.spare, {file.bits(), original_of(index, output), placement});
      });
    }
  }

  Path file_of(std::int64_t index) const { return images_ ? images_->array().file(index) : Path(); }

  /// A picture with other axes than its input has no place in that input's space.
  Path original_of(std::int64_t index, const PredictedOutput& output) const {
    return images_ && images_->shape().size() == output.shape.size() ? file_of(index) : Path();
  }

  /// The deepest folder that holds all images. Below it, the results keep their images' folders.
  void find_root() {
    for (std::int64_t sample = 0; sample < data_.size(); ++sample) {
      const Path file = file_of(data_.selection()[sample]);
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

  void require_distinct_names() const {
    std::unordered_set<std::string> stems;
    for (std::int64_t sample = 0; sample < data_.size(); ++sample) {
      const std::int64_t index = data_.selection()[sample];
      if (stems.insert(stem_of(index).string()).second) continue;
      throw InputError(fmt::format("{} and an earlier image would both get the result {}.",
                                   file_of(index).string(), stem_of(index).string()),
                       "Rename one of them.");
    }
  }

  Path stem_of(std::int64_t index) const {
    const Path file = file_of(index);
    if (file.empty()) return fmt::format("{:06}", index);
    return sample_stem(fs::absolute(file).lexically_normal().lexically_relative(root_).string());
  }

  Path path_of(std::int64_t index, const Rendering& file) const {
    Path path = folder_ / file.folder / stem_of(index);
    return path += image_extension(file.shape(file.output->shape),
                                   {file.bits(), original_of(index, *file.output)});
  }

  Path folder_;
  Destination destination_;
  const ArrayDataset& data_;
  const Column* images_ = nullptr;  ///< A generator's inputs are none.
  PredictedOutputs outputs_;
  std::vector<Rendering> files_;
  std::unique_ptr<SampleWriter> table_;
  Path root_;
  Scratch image_, scratch_;
  std::int64_t written_ = 0;
  bool shows_only_centres_ = false;
};

[[noreturn]] void refuse_open_kind(const PredictedOutputs& outputs, const PredictedOutput& open) {
  const auto flag = [&](Description::Kind guess) {
    Names kinds;
    for (const PredictedOutput& output : outputs) {
      const Description::Kind kind = output.description.kind;
      const bool is_open = kind == Description::Kind::unknown;
      kinds.push_back(Description::kind_names()[static_cast<std::size_t>(is_open ? guess : kind)]);
    }
    return "--output-kind " + join(kinds, ",");
  };
  std::string remedy = fmt::format("For images, pass {}\nFor masks of one class a pixel, pass {}",
                                   flag(Description::Kind::image), flag(Description::Kind::mask));
  if (open.channels() > 1) {
    remedy += "\nFor a mask of each channel, pass " + flag(Description::Kind::overlapping_masks);
  }
  throw InputError(
      fmt::format("the model's file does not say whether its output {} is an image or a mask.",
                  in_quotes(open.name)),
      remedy);
}

}  // namespace

std::unique_ptr<SampleWriter> create_folder_writer(const OutputSettings& out,
                                                   const ArrayDataset& data,
                                                   const PredictedOutputs& outputs) {
  PredictedOutputs pictures, others;
  for (const PredictedOutput& output : outputs) {
    if (output.description.kind == Description::Kind::unknown) refuse_open_kind(outputs, output);
    (is_spatial(output.shape) ? pictures : others).push_back(output);
  }
  if (pictures.empty()) {
    throw InputError(
        fmt::format("--out {} is a folder, but an output of shape {} makes no mask and no image.",
                    out.path.string(), to_string(outputs[0].shape)),
        "Name a file that ends with .npy, .h5 or .csv.");
  }
  return std::make_unique<FolderWriter>(out, data, std::move(pictures), others);
}

}  // namespace trainer
