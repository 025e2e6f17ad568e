#include "tasks/sampling.h"

#include <fmt/format.h>

#include "data/shapes.h"
#include "formats/array_writer.h"
#include "formats/axes.h"
#include "formats/images/image_writer.h"

namespace trainer {
namespace {

/// A sample is nothing but its position, which its draws follow.
class Positions : public Dataset {
 public:
  explicit Positions(std::int64_t count) : count_(count) {}

  std::int64_t size() const override { return count_; }
  BatchLayout fields() const override { return {}; }
  void read(std::int64_t /*sample*/, std::int64_t /*epoch*/, const BatchRow& /*to*/,
            Scratch& /*scratch*/) const override {}
  int threads() const override { return 1; }
  Names take_notes() const override { return {}; }

 private:
  std::int64_t count_;
};

class DrawnWriter {
 public:
  DrawnWriter(const SampleRequest& sampling, const OutputSettings& out)
      : sampling_(sampling),
        path_(out.path),
        is_folder_(!path_.has_extension() || std::filesystem::is_directory(path_)),
        destination_(is_folder_ ? path_ : path_.parent_path(),
                     out.request(Destination::Kind::predictions)) {
    const Shape& shape = sampling.output.shape;
    if (is_folder_ ? !is_spatial(shape)
                   : !is_among(path_.extension().string(), {".npy", ".h5", ".hdf5"})) {
      throw InputError(fmt::format("samples of shape {} cannot be written to {}.", to_string(shape),
                                   path_.string()),
                       "End --out with .npy or .h5, or name a folder for pictures.");
    }
    if (is_folder_) {
      destination_.claim_folder();
      for (std::int64_t n = 0; n < sampling.count; ++n) destination_.claim(picture_path(n));
      return;
    }
    destination_.claim(path_);
    const Shape stored = sampling.output.channels_first ? with_channels_first(shape) : shape;
    array_ = ArrayWriter::create(draft_.emplace(path_).draft(), path_.extension(),
                                 {{sampling.output.name, with_batch(sampling.count, stored)}});
  }

  void append(Sample& batch) {
    const std::int64_t rows = batch.shape()[0];
    if (array_) {
      AxisOrder order{{0}, {batch.shape().size() - 1}};
      for (std::size_t axis = 1; axis + 1 < batch.shape().size(); ++axis) order.push_back({axis});
      if (sampling_.output.channels_first && batch.shape().size() > 2) reorder_axes(batch, order);
      return array_->append(0, batch.values<float>().data(), rows);
    }
    Sample picture;
    for (std::int64_t row = 0; row < rows; ++row) {
      const std::span<float> values = picture.make_floats(sampling_.output.shape);
      std::ranges::copy(batch.values<float>().subspan(row * values.size(), values.size()),
                        values.begin());
      to_pixels(values);
      destination_.write(picture_path(written_++),
                         [&](const Path& draft) { write_image(draft, picture, {bits()}); });
    }
  }

  void finish() {
    if (!array_) return;
    array_->finish();
    destination_.commit(draft_.value(), path_);
  }

 private:
  bool is_bounded() const { return std::isfinite(sampling_.output.most - sampling_.output.least); }
  bool imitates_pixels() const { return sampling_.imitated && sampling_.imitated->bits < 32; }
  int bits() const {
    if (imitates_pixels()) return sampling_.imitated.value().bits;
    return is_bounded() ? 8 : 32;
  }

  void to_pixels(std::span<float> values) const {
    const ModelOutput& output = sampling_.output;
    if (imitates_pixels()) {
      const Description& data = sampling_.imitated.value();
      data.restore(values);
      for (float& value : values) value /= data.scale;
    } else if (is_bounded()) {
      for (float& value : values) {
        value = static_cast<float>(255 * (value - output.least) / (output.most - output.least));
      }
    }
  }

  Path picture_path(std::int64_t number) const {
    return path_ /
           fmt::format("{:06}{}", number, image_extension(sampling_.output.shape, {bits()}));
  }

  const SampleRequest& sampling_;
  Path path_;
  bool is_folder_;
  Destination destination_;
  std::optional<Replacement> draft_;
  std::unique_ptr<ArrayWriter> array_;
  std::int64_t written_ = 0;
};

}  // namespace

void write_samples(const TrainedModel& model, const SampleRequest& sampling,
                   const OutputSettings& out, Session& session) {
  SampleRequest sized = sampling;
  sized.output.shape = StepCompiler{model.spec}.sample_shape({});
  std::optional<DrawnWriter> writer;
  session.world().on_root([&] { writer.emplace(sized, out); });
  predict_batches(model, Positions(sampling.count), "its draws", {sized.output.shape}, session,
                  [&](std::vector<Sample>& batch) { writer.value().append(batch[0]); });
  session.world().on_root([&] {
    writer.value().finish();
    session.log().say(
        fmt::format("Wrote {} to {}", counted(sampling.count, "sample"), out.path.string()));
  });
}

}  // namespace trainer
