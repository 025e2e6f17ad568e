#include "train/prediction/prediction.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "data/loader/loader.h"
#include "data/loader/tiles.h"
#include "data/shapes.h"
#include "train/job_data.h"
#include "train/prediction/inference.h"
#include "train/prediction/writer.h"

namespace trainer {
namespace {

/// One for each image, or a single one for all.
std::vector<Shape> image_sizes(const Dataset& data, World& world, Log& log) {
  const Column& images = data.columns().inputs[0];
  if (!images.entry().sizes_vary()) return {without_last(images.shape())};
  const Part part = part_of(world, log);
  const std::int64_t first = part.first(data.size());
  Names mine(part.end(data.size()) - first);
  const auto measure = [&](std::int64_t offset, Workbench& bench) {
    images.read(data.selection()[first + offset], bench);
    mine[offset] = fmt::format("{}", fmt::join(without_last(bench.sample.shape()), " "));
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

class Prediction {
 public:
  Prediction(const Job& job, Session& session)
      : job_(job),
        session_(session),
        world_(session.world()),
        log_(session.log()),
        data_(open_test_dataset(job, world_, log_)),
        outputs_(data_.geometry().outputs) {
    std::vector<Shape> written = outputs_;
    if (data_.geometry().is_tiled) written = plan_tiles();
    world_.on_root([&] {
      if (!job.data.tile.empty() && !tiles_) {
        throw InputError("the model cannot be run on tiles of " + to_string(job.data.tile) + ".",
                         "Its input must take that size, and its output must have it too. Else "
                         "leave out --tile.");
      }
      writer_ = std::make_unique<PredictionWriter>(job, data_, written);
    });
  }

  void run() {
    predict_batches(job_, session_, feed(), outputs_,
                    [&](std::vector<Sample>& batch) { write(batch); });
    std::string written;
    world_.on_root([&] { written = writer_->finish(); });
    log_.say(fmt::format("Wrote {} to {}", written, job_.out.string()));
  }

 private:
  const Feed& feed() const { return tiles_ ? static_cast<const Feed&>(*tiles_) : data_; }

  /// Returns the shapes of whole outputs, with free sizes if the images differ.
  std::vector<Shape> plan_tiles() {
    const std::vector<Shape> sizes = image_sizes(data_, world_, log_);
    tiles_.emplace(data_, sizes);
    std::vector<Shape> shapes;
    for (const Shape& output : outputs_) {
      shapes.push_back(
          with_last(sizes.size() == 1 ? sizes[0] : Shape(sizes[0].size(), kFree), output.back()));
    }
    return shapes;
  }

  void write(std::vector<Sample>& batch) {
    for (std::size_t k = 0; k < batch.size(); ++k) {
      data_.descriptions().targets[k].restore(batch[k].values<float>());
    }
    tiles_ ? stitch(batch) : writer_->append(batch);
  }

  void stitch(const std::vector<Sample>& batch) {
    for (std::int64_t row = 0; row < batch[0].shape()[0]; ++row) {
      for (std::size_t k = 0; k < outputs_.size(); ++k) {
        if (k == mosaics_.size()) {
          mosaics_.emplace_back(tiles_->grid(whole_images_), outputs_[k].back());
        }
        mosaics_[k].add(&batch[k].values<float>()[row * element_count(outputs_[k])]);
      }
      if (!mosaics_[0].is_whole()) continue;
      std::vector<Sample> image;
      for (Mosaic& mosaic : mosaics_) {
        Sample& output = image.emplace_back(std::move(mosaic).finish());
        output.reshape(with_batch(1, output.shape()));
      }
      writer_->append(image);
      mosaics_.clear();
      ++whole_images_;
    }
  }

  const Job& job_;
  Session& session_;
  World& world_;
  Log& log_;
  Dataset data_;
  std::vector<Shape> outputs_;  ///< Of one sample or tile.
  std::optional<Tiles> tiles_;

  // On rank 0.
  std::unique_ptr<PredictionWriter> writer_;
  std::vector<Mosaic> mosaics_;
  std::int64_t whole_images_ = 0;
};

}  // namespace

void predict_arrays(const Job& job, Session& session) { Prediction(job, session).run(); }

}  // namespace trainer
