// Predictions as CSV: a row for each sample, with its name, its class and its outputs.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/error.h"
#include "data/shapes.h"
#include "formats/csv.h"
#include "train/prediction/writer.h"

namespace trainer {
namespace {

constexpr std::int64_t kMostColumns = 16'000;  // What spreadsheets open.

bool has_class(const PredictedOutput& output) {
  return output.shape.size() <= 1 &&
         (output.gives_probabilities || !output.description.classes.empty());
}

std::string class_name(const PredictedOutput& output, std::size_t number) {
  return number < output.description.classes.size() ? output.description.classes[number]
                                                    : std::to_string(number);
}

Names column_names(const PredictedOutput& output) {
  const std::int64_t width = element_count(output.shape);
  const Names& targets = output.description.columns;
  Names names;
  if (has_class(output)) names.emplace_back("class");
  for (std::int64_t i = 0; i < width; ++i) {
    if (has_class(output)) {
      names.push_back("score_" + class_name(output, width == 1 ? 1 : i));
    } else if (std::ssize(targets) == width) {
      names.push_back(targets[i]);
    } else if (!targets.empty() && width % targets.size() == 0) {
      names.push_back(fmt::format("{}_{}", targets[i % targets.size()], i / targets.size() + 1));
    } else {
      names.push_back(width == 1 ? "prediction" : fmt::format("prediction_{}", i));
    }
  }
  return names;
}

std::string header_for(const Dataset& data, const PredictedOutputs& outputs) {
  const Columns& columns = data.columns();
  Names names;
  for (const Column& input : columns.inputs) {
    if (input.array().file(0).empty()) continue;
    names.push_back(names.empty() ? "file" : fmt::format("file_{}", names.size() + 1));
  }
  if (names.empty()) names.emplace_back("sample");
  for (const PredictedOutput& output : outputs) {
    if (has_free_size(output.shape) || element_count(output.shape) > kMostColumns) {
      throw InputError(
          fmt::format("an output of shape {} is too wide for a table.", to_string(output.shape)),
          "End --out with .npy or .h5, or with / for a folder of masks.");
    }
    for (const std::string& name : column_names(output)) {
      names.push_back(csv_text(outputs.size() > 1 ? output.name + "_" + name : name));
    }
  }
  return join(names, ",") + "\n";
}

class TableWriter : public PredictionWriter {
 public:
  TableWriter(const Job& job, const std::string& header, const Dataset& data,
              PredictedOutputs outputs)
      : data_(data),
        outputs_(std::move(outputs)),
        path_(job.out),
        destination_(path_.parent_path(), prediction_request(job, data)),
        replacement_(path_),
        file_(File::create(replacement_.draft())) {
    destination_.claim(path_);
    file_.write(header);
  }

  void append(const std::vector<Sample>& outputs) override {
    std::string text;
    for (std::int64_t row = 0; row < outputs[0].shape()[0]; ++row) {
      text += names_of(data_.selection()[written_++]);
      for (std::size_t k = 0; k < outputs.size(); ++k) {
        const PredictedOutput& output = outputs_[k];
        const std::size_t width = element_count(output.shape);
        const std::span<const float> values =
            outputs[k].values<float>().subspan(row * width, width);
        if (has_class(output)) text += "," + csv_text(class_name(output, output.class_of(values)));
        text += fmt::format(",{}", fmt::join(values, ","));
      }
      text += '\n';
    }
    file_.write(text);
  }

  std::string finish() override {
    destination_.commit(replacement_, path_);
    return counted(written_, "row");
  }

 private:
  std::string names_of(std::int64_t index) const {
    const Columns& columns = data_.columns();
    Names files;
    for (const Column& input : columns.inputs) {
      if (const Path file = input.array().file(index); !file.empty()) {
        files.push_back(csv_text(file.string()));
      }
    }
    if (!files.empty()) return join(files, ",");
    return columns.source.name_of ? csv_text(columns.source.name_of(index)) : std::to_string(index);
  }

  const Dataset& data_;
  PredictedOutputs outputs_;
  Path path_;
  Destination destination_;
  Replacement replacement_;
  File file_;
  std::int64_t written_ = 0;
};

}  // namespace

std::unique_ptr<PredictionWriter> create_table_writer(const Job& job, const Dataset& data,
                                                      PredictedOutputs outputs) {
  const std::string header = header_for(data, outputs);
  return std::make_unique<TableWriter>(job, header, data, std::move(outputs));
}

}  // namespace trainer
