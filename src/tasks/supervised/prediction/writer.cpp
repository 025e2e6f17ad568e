#include "tasks/supervised/prediction/writer.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"

namespace trainer {
namespace {

namespace fs = std::filesystem;

std::unique_ptr<SampleWriter> writer_for(const OutputSettings& out, const ArrayDataset& data,
                                         const PredictedOutputs& outputs) {
  const Path extension = out.path.extension();
  if (extension.empty() || fs::is_directory(out.path)) {
    return create_folder_writer(out, data, outputs);
  }
  if (extension == ".csv") return create_table_writer(out, data, outputs, out.path);
  if (extension == ".npy" || extension == ".h5" || extension == ".hdf5") {
    return create_arrays_writer(out, data, outputs);
  }
  throw InputError(fmt::format("cannot tell a format from the name {}.", out.path.string()),
                   "End --out with .npy, .h5 or .csv, or with / for a folder of masks or images.");
}

std::vector<Sample> rows_of(const std::vector<Sample>& outputs, std::int64_t first,
                            std::int64_t count) {
  std::vector<Sample> rows(outputs.size());
  for (std::size_t k = 0; k < outputs.size(); ++k) {
    const Shape shape = without_batch(outputs[k].shape());
    const std::span<float> to = rows[k].make_floats(with_batch(count, shape));
    std::ranges::copy(outputs[k].values<float>().subspan(first * element_count(shape), to.size()),
                      to.begin());
  }
  return rows;
}

}  // namespace

PredictionWriter::PredictionWriter(const OutputSettings& out, const ArrayDataset& data,
                                   const PredictedOutputs& outputs)
    : data_(data) {
  try {
    writer_ = writer_for(out, data, outputs);
  } catch (const std::exception&) {
    // Before any work is done, a place that cannot be written is a wrong setting.
    const Error error = current_error();
    throw InputError(error.what(), error.remedy());
  }
}

void PredictionWriter::append(const std::vector<Sample>& outputs) {
  const std::int64_t rows = outputs[0].shape()[0];
  const auto index_of = [&](std::int64_t row) { return data_.selection()[taken_ + row]; };
  for (std::int64_t row = 0, count = 0; row < rows; row += count) {
    skip_to(index_of(row));
    count = 1;
    while (row + count < rows && index_of(row + count) == next_index_ + count) ++count;
    if (count == rows) {
      writer_->write(next_index_, outputs);
    } else {
      writer_->write(next_index_, rows_of(outputs, row, count));
    }
    next_index_ += count;
  }
  taken_ += rows;
}

std::string PredictionWriter::finish() {
  const std::int64_t total = data_.columns().size;
  skip_to(total);
  std::string written = writer_->finish();
  if (taken_ == total) return written;
  return fmt::format("{} ({} without a prediction)", written, counted(total - taken_, "sample"));
}

void PredictionWriter::skip_to(std::int64_t index) {
  for (; next_index_ < index; ++next_index_) writer_->skip(next_index_);
}

Destination::Request prediction_request(const OutputSettings& out, const ArrayDataset& data) {
  Destination::Request request = out.request(Destination::Kind::predictions, data.path());
  for (const Column* column : data.columns().all()) request.arrays.push_back(column->entry().name);
  if (!fs::exists(fs::weakly_canonical(out.path))) return request;
  for (const ArrayEntry& entry : data.columns().source.arrays) {
    if (!entry.sizes_vary()) continue;
    const std::unique_ptr<Array> images = entry.open();
    for (std::int64_t i = 0; i < entry.shape[0]; ++i) request.inputs.add(images->file(i));
  }
  return request;
}

}  // namespace trainer
