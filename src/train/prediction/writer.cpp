#include "train/prediction/writer.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "data/shapes.h"
#include "formats/array_writer.h"
#include "formats/axes.h"
#include "model/channels_first.h"

namespace trainer {
namespace {

namespace fs = std::filesystem;

class ArraysWriter : public PredictionWriter {
 public:
  ArraysWriter(const Job& job, const Dataset& data, const PredictedOutputs& outputs)
      : path_(job.out),
        destination_(path_.parent_path(), prediction_request(job, data)),
        replacement_(path_) {
    for (const PredictedOutput& output : outputs) {
      if (has_free_size(output.shape)) {
        throw InputError("the images differ in size, so their predictions make no array.",
                         "Give --out the name of a folder, for a mask each.");
      }
      const bool is_turned = output.shape.size() > 1 && is_channels_first(job.model, output.name);
      orders_.push_back(is_turned ? AxisOrder{{0}, {output.shape.size()}} : AxisOrder{});
      for (std::size_t axis = 1; is_turned && axis < output.shape.size(); ++axis) {
        orders_.back().push_back({axis});
      }
      arrays_.push_back(
          {output.name,
           with_batch(data.size(), is_turned ? with_channels_first(output.shape) : output.shape)});
    }
    destination_.claim(path_);
    writer_ = ArrayWriter::create(replacement_.draft(), path_.extension(), arrays_);
  }

  void append(const std::vector<Sample>& outputs) override {
    for (std::size_t k = 0; k < outputs.size(); ++k) {
      Sample batch = outputs[k];
      reorder_axes(batch, orders_[k]);
      writer_->append(k, batch.values<float>().data(), batch.shape()[0]);
    }
  }

  std::string finish() override {
    writer_->finish();
    destination_.commit(replacement_, path_);
    Names shapes;
    for (const ArrayWriter::Array& array : arrays_) shapes.push_back(to_string(array.shape));
    return "predictions of shape " + join(shapes, " and ");
  }

 private:
  Path path_;
  Destination destination_;
  Replacement replacement_;
  std::vector<ArrayWriter::Array> arrays_;
  std::vector<AxisOrder> orders_;
  std::unique_ptr<ArrayWriter> writer_;
};

PredictedOutputs outputs_of(const Job& job, const Dataset& data, const std::vector<Shape>& shapes) {
  PredictedOutputs outputs;
  for (std::size_t k = 0; k < shapes.size(); ++k) {
    const ModelOutput& output = job.model.outputs()[k];
    outputs.push_back({output.name, output.shape.empty() ? Shape{} : shapes[k],
                       data.descriptions().targets[k], output.gives_probabilities});
  }
  return outputs;
}

}  // namespace

std::int64_t PredictedOutput::class_of(std::span<const float> row) const {
  if (row.size() == 1) return row[0] > (gives_probabilities ? 0.5F : 0) ? 1 : 0;
  return std::ranges::max_element(row) - row.begin();
}

Destination::Request prediction_request(const Job& job, const Path& data_file) {
  std::vector<Path> inputs = job.input_files;
  if (!fs::is_directory(data_file)) inputs.push_back(data_file);
  return {.kind = Destination::Kind::predictions,
          .inputs = InputFiles(std::move(inputs)),
          .overwrite = job.overwrite};
}

Destination::Request prediction_request(const Job& job, const Dataset& data) {
  Destination::Request request = prediction_request(job, data.path());
  for (const Column* column : data.columns().all()) request.arrays.push_back(column->entry().name);
  if (!fs::exists(fs::weakly_canonical(job.out))) return request;
  for (const ArrayEntry& entry : data.columns().source.arrays) {
    if (!entry.sizes_vary()) continue;
    const std::unique_ptr<Array> images = entry.open();
    for (std::int64_t i = 0; i < entry.shape[0]; ++i) request.inputs.add(images->file(i));
  }
  return request;
}

std::unique_ptr<PredictionWriter> PredictionWriter::create(const Job& job, const Dataset& data,
                                                           const std::vector<Shape>& shapes) {
  const Path ending = job.out.extension();
  const PredictedOutputs outputs = outputs_of(job, data, shapes);
  try {
    if (ending.empty() || fs::is_directory(job.out)) return create_masks_writer(job, data, outputs);
    if (ending != ".csv" && ending != ".npy" && ending != ".h5" && ending != ".hdf5") {
      throw InputError(fmt::format("cannot tell a format from the name {}.", job.out.string()),
                       "End --out with .npy, .h5 or .csv, or with / for a folder of masks.");
    }
    if (ending == ".csv") return create_table_writer(job, data, outputs);
    return std::make_unique<ArraysWriter>(job, data, outputs);
  } catch (const std::exception&) {
    // Before any work is done, a place that cannot be written is a wrong setting.
    const Error error = current_error();
    throw InputError(error.what(), error.remedy());
  }
}

}  // namespace trainer
