#include "tasks/task.h"

#include <fmt/format.h>

#include "tasks/data_needs.h"
#include "tasks/supervised/data.h"
#include "tasks/supervised/prediction/writer.h"

namespace trainer {
namespace {

class SupervisedTask : public Task {
 public:
  using Task::Task;

  BatchLayout fields_without_data() const override { return plain_fields(spec_); }

  TrainingData open_training_data(World& world, Log& log) const override {
    return open_training_arrays(spec_, world, log);
  }

  std::unique_ptr<TaskData> open_test_data(World& world, Log& log) const override {
    return open_test_arrays(spec_, world, log);
  }

  void predict(const TrainedModel& model, const OutputSettings& out,
               Session& session) const override {
    const auto data = open_test_arrays(spec_, session.world(), session.log());
    const ArrayDataset& arrays = data->arrays();
    const Tiles* tiles = data->tiles();
    const std::vector<Shape>& outputs = arrays.geometry().outputs;  // Of one sample or tile.
    const std::vector<Shape> written = tiles ? tiles->whole_outputs() : outputs;
    std::unique_ptr<PredictionWriter> writer;
    session.world().on_root([&] {
      if (!spec_.data.tile.empty() && !tiles) {
        throw InputError(
            "the model cannot be run on tiles of " + to_string(spec_.data.tile) + ".",
            "Only outputs with a value at each position can be joined. Leave out --tile.");
      }
      writer = std::make_unique<PredictionWriter>(out, arrays,
                                                  predicted_outputs(spec_, arrays, written));
    });
    const auto stitcher = tiles ? std::make_unique<Stitcher>(*tiles) : nullptr;
    const auto write = [&](std::vector<Sample>& batch) {
      for (std::size_t k = 0; k < batch.size(); ++k) {
        arrays.descriptions().targets[k].restore(batch[k].values<float>());
      }
      if (!stitcher) return writer->append(batch);
      stitcher->add(batch,
                    [&](std::int64_t, std::vector<Sample>& image) { writer->append(image); });
    };
    predict_batches(model, data->dataset(), spec_.data.path, outputs, session, write);
    session.world().on_root([&] {
      session.log().say(fmt::format("Wrote {} to {}", writer->finish(), out.path.string()));
    });
  }
};

}  // namespace

std::unique_ptr<Task> supervised_task(const TaskSpec& spec) {
  return std::make_unique<SupervisedTask>(spec);
}

}  // namespace trainer
