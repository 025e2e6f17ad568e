// Predictions as arrays, which hold the outputs as they are.

#include <cmath>

#include "base/error.h"
#include "data/shapes.h"
#include "formats/array_writer.h"
#include "formats/axes.h"
#include "tasks/supervised/prediction/writer.h"

namespace trainer {
namespace {

class ArraysWriter : public SampleWriter {
 public:
  ArraysWriter(const OutputSettings& out, const ArrayDataset& data, const PredictedOutputs& outputs)
      : path_(out.path),
        destination_(path_.parent_path(), prediction_request(out, data)),
        replacement_(path_) {
    for (const PredictedOutput& output : outputs) {
      if (has_free_size(output.shape)) {
        throw InputError("the images differ in size, so their predictions make no array.",
                         "Give --out the name of a folder, for a file each.");
      }
      const bool is_turned = output.shape.size() > 1 && output.channels_first;
      orders_.push_back(is_turned ? AxisOrder{{0}, {output.shape.size()}} : AxisOrder{});
      for (std::size_t axis = 1; is_turned && axis < output.shape.size(); ++axis) {
        orders_.back().push_back({axis});
      }
      arrays_.push_back(
          {output.name, with_batch(data.columns().size,
                                   is_turned ? with_channels_first(output.shape) : output.shape)});
    }
    destination_.claim(path_);
    writer_ = ArrayWriter::create(replacement_.draft(), path_.extension(), arrays_);
  }

  void write(std::int64_t /*first*/, const std::vector<Sample>& outputs) override {
    for (std::size_t k = 0; k < outputs.size(); ++k) {
      Sample batch = outputs[k];
      reorder_axes(batch, orders_[k]);
      writer_->append(k, batch.values<float>().data(), batch.shape()[0]);
    }
  }

  void skip(std::int64_t /*index*/) override {
    for (std::size_t k = 0; k < arrays_.size(); ++k) {
      const std::vector<float> gap(element_count(without_batch(arrays_[k].shape)), NAN);
      writer_->append(k, gap.data(), 1);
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

}  // namespace

std::unique_ptr<SampleWriter> create_arrays_writer(const OutputSettings& out,
                                                   const ArrayDataset& data,
                                                   const PredictedOutputs& outputs) {
  return std::make_unique<ArraysWriter>(out, data, outputs);
}

}  // namespace trainer
