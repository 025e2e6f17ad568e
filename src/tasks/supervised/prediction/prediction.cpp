#include "tasks/supervised/prediction/prediction.h"

#include <fmt/format.h>

#include <algorithm>

#include "job/run.h"
#include "tasks/opener.h"
#include "tasks/supervised/prediction/writer.h"
#include "tasks/supervised/tiling.h"

namespace trainer {
namespace {

class Prediction {
 public:
  Prediction(const Job& job, Session& session)
      : job_(job),
        session_(session),
        world_(session.world()),
        log_(session.log()),
        data_(open_test_dataset(job, world_, log_)),
        outputs_(data_.geometry().outputs),
        tiles_(lay_tiles(data_, world_, log_)) {
    const std::vector<Shape> written = tiles_ ? tiles_->whole_outputs() : outputs_;
    if (tiles_) stitcher_.emplace(*tiles_);
    world_.on_root([&] {
      if (!job.data.tile.empty() && !tiles_) {
        throw InputError(
            "the model cannot be run on tiles of " + to_string(job.data.tile) + ".",
            "Only outputs with a value at each position can be joined. Leave out --tile.");
      }
      writer_ = std::make_unique<PredictionWriter>(job, data_, written);
    });
  }

  void run() {
    predict_batches(trained_model_of(job_), dataset(), job_.data.path, outputs_, session_,
                    [&](std::vector<Sample>& batch) { write(batch); });
    std::string written;
    world_.on_root([&] { written = writer_->finish(); });
    log_.say(fmt::format("Wrote {} to {}", written, job_.out.string()));
  }

 private:
  const Dataset& dataset() const { return tiles_ ? static_cast<const Dataset&>(*tiles_) : data_; }

  void write(std::vector<Sample>& batch) {
    for (std::size_t k = 0; k < batch.size(); ++k) {
      data_.descriptions().targets[k].restore(batch[k].values<float>());
    }
    if (!stitcher_) return writer_->append(batch);
    stitcher_->add(batch,
                   [&](std::int64_t, std::vector<Sample>& image) { writer_->append(image); });
  }

  const Job& job_;
  Session& session_;
  World& world_;
  Log& log_;
  ArrayDataset data_;
  std::vector<Shape> outputs_;  ///< Of one sample or tile.
  std::unique_ptr<Tiles> tiles_;

  // On rank 0.
  std::unique_ptr<PredictionWriter> writer_;
  std::optional<Stitcher> stitcher_;
};

}  // namespace

void predict_arrays(const Job& job, Session& session) { Prediction(job, session).run(); }

}  // namespace trainer
