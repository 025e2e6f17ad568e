#pragma once

#include "data/loader/tiles.h"
#include "device/program.h"
#include "objective/totals.h"
#include "train/task_data.h"

namespace trainer {

/// The loss and the metrics of whole images, whose outputs were joined from tiles. Each image is a
/// batch of its own. Their sizes are too many, and often too large, for a device's static plan, so
/// the objective runs on the host.
class ImageScorer {
 public:
  ImageScorer(const Objective& objective, const Tiles& tiles, Session& session);

  /// What the largest image will take of the host. Nothing is allocated.
  static std::uint64_t bytes_for(const Objective& objective, const Tiles& tiles);

  /// `evaluator` may be null.
  void add(std::int64_t image, const std::vector<Sample>& outputs, Totals& totals,
           Evaluator* evaluator);

 private:
  /// For the images of one size.
  struct Compiled {
    Compiled(const Objective& objective, const Tiles& tiles, std::int64_t image);
    void allocate(Device& device);

    Shape image_size;
    ArrayDataset data;
    BatchLayout layout;
    std::vector<std::size_t> output_offsets;  ///< In the input region, behind the batch.
    std::size_t input_bytes;
    Graph graph;
    std::unique_ptr<Program> program;
    PerRegion<Buffer> memory;
  };

  const Objective& objective_;
  const Tiles& tiles_;
  std::unique_ptr<Device> own_device_;  ///< Where the session's is a GPU.
  Device& device_;
  std::unique_ptr<Compiled> compiled_;
  Scratch scratch_;
};

}  // namespace trainer
