// Predictions as CSV: a row for each sample, with its name and its outputs.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "data/shapes.h"
#include "formats/csv.h"
#include "tasks/supervised/prediction/writer.h"

namespace trainer {
namespace {

constexpr std::int64_t kMostColumns = 16'000;  // What spreadsheets open.

/// An output's part of a row.
class OutputCells {
 public:
  explicit OutputCells(PredictedOutput output)
      : output_(std::move(output)),
        kind_(output_.description.kind),
        classes_(output_.channels() > 1 ? output_.channel_names() : Names{}) {
    if (classes_.empty()) classes_ = output_.description.classes;
    if (has_free_size(output_.shape) || width() > kMostColumns) {
      throw InputError(
          fmt::format("an output of shape {} is too wide for a table.", to_string(output_.shape)),
          "End --out with .npy or .h5, or with / for a folder of masks or images.");
    }
  }

  const PredictedOutput& output() const { return output_; }
  std::int64_t width() const { return element_count(output_.shape); }

  Names header() const {
    if (kind_ != Description::Kind::one_class) return value_names();
    Names names;
    const std::int64_t channels = output_.channels(), steps = width() / channels;
    for (std::int64_t step = 1; step <= steps; ++step) {
      const std::string extension = steps > 1 ? fmt::format("_{}", step) : "";
      names.push_back("class" + extension);
      for (std::int64_t c = 0; c < channels; ++c) {
        names.push_back(fmt::format("score_{}{}", class_name(channels == 1 ? 1 : c), extension));
      }
    }
    return names;
  }

  /// Each cell brings the comma before it.
  void print(std::span<const float> values, std::string& row) const {
    const bool is_squashed = kind_ == Description::Kind::labels && output_.gives_logits;
    const std::size_t channels = output_.channels();
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (kind_ == Description::Kind::one_class && i % channels == 0) {
        row += ',' + class_cell(values.subspan(i, channels));
      }
      fmt::format_to(std::back_inserter(row), ",{}",
                     is_squashed ? 1 / (1 + std::exp(-values[i])) : values[i]);
    }
  }

 private:
  std::string class_name(std::size_t number) const {
    return number < classes_.size() ? classes_[number] : std::to_string(number);
  }

  std::string class_cell(std::span<const float> scores) const {
    if (std::ranges::any_of(scores, [](float score) { return std::isnan(score); })) return "";
    return csv_text(class_name(output_.class_of(scores)));
  }

  /// Where the targets' names come round again, as in a forecast, their steps count from 1.
  Names value_names() const {
    const bool has_labels = kind_ == Description::Kind::labels;
    const Names& given = has_labels && !classes_.empty() ? classes_ : output_.description.columns;
    const std::int64_t count = std::ssize(given);
    if (count == width()) return given;
    Names names;
    for (std::int64_t i = 0; i < width(); ++i) {
      if (count > 0 && width() % count == 0) {
        names.push_back(fmt::format("{}_{}", given[i % count], i / count + 1));
      } else if (output_.description.is_points()) {
        names.push_back(fmt::format("{}_{}", i % 2 == 0 ? 'x' : 'y', i / 2 + 1));
      } else if (has_labels) {
        names.push_back(fmt::format("label_{}", i));
      } else {
        names.push_back(width() == 1 ? "prediction" : fmt::format("prediction_{}", i));
      }
    }
    return names;
  }

  PredictedOutput output_;
  Description::Kind kind_;
  Names classes_;
};

class TableWriter : public SampleWriter {
 public:
  TableWriter(const OutputSettings& out, const ArrayDataset& data, std::vector<OutputCells> outputs,
              Path path)
      : source_(data.columns().source),
        outputs_(std::move(outputs)),
        path_(std::move(path)),
        destination_(path_.parent_path(), prediction_request(out, data)),
        replacement_(path_),
        file_(File::create(replacement_.draft())) {
    destination_.claim(path_);
    for (const Column& input : data.columns().inputs) {
      if (!input.array().file(data.selection()[0]).empty()) files_.push_back(&input.array());
    }
    file_.write(header());
  }

  void write(std::int64_t first, const std::vector<Sample>& outputs) override {
    for (std::int64_t row = 0; row < outputs[0].shape()[0]; ++row) {
      begin_row(first + row);
      for (const OutputCells& cells : outputs_) {
        const std::span<const float> all = outputs[cells.output().position].values<float>();
        cells.print(all.subspan(row * cells.width(), cells.width()), text_);
      }
      end_row();
    }
  }

  void skip(std::int64_t index) override {
    begin_row(index);
    for (const OutputCells& cells : outputs_) {
      cells.print(std::vector<float>(cells.width(), NAN), text_);
    }
    end_row();
  }

  std::string finish() override {
    file_.write(text_);
    destination_.commit(replacement_, path_);
    return counted(rows_, "row");
  }

 private:
  std::string header() const {
    Names names{files_.empty() ? "sample" : "file"};
    while (names.size() < files_.size()) names.push_back(fmt::format("file_{}", names.size() + 1));
    names.insert(names.end(), source_.key_names.begin(), source_.key_names.end());
    for (const OutputCells& cells : outputs_) {
      for (const std::string& name : cells.header()) {
        names.push_back(outputs_.size() > 1 ? cells.output().name + "_" + name : name);
      }
    }
    return as_cells(names) + "\n";
  }

  static std::string as_cells(Names texts) {
    for (std::string& text : texts) text = csv_text(text);
    return join(texts, ",");
  }

  void begin_row(std::int64_t index) {
    Names names;
    for (const Array* input : files_) names.push_back(input->file(index).string());
    if (names.empty()) {
      names.push_back(source_.name_of ? source_.name_of(index) : std::to_string(index));
    }
    if (source_.keys_of) std::ranges::copy(source_.keys_of(index), std::back_inserter(names));
    text_ += as_cells(std::move(names));
  }

  void end_row() {
    constexpr std::size_t kWorthAWrite = 1U << 16U;
    text_ += '\n';
    ++rows_;
    if (text_.size() >= kWorthAWrite) file_.write(std::exchange(text_, {}));
  }

  const Source& source_;
  std::vector<const Array*> files_;  ///< The inputs that have a file for each sample.
  std::vector<OutputCells> outputs_;
  Path path_;
  Destination destination_;
  Replacement replacement_;
  File file_;
  std::string text_;
  std::int64_t rows_ = 0;
};

}  // namespace

std::unique_ptr<SampleWriter> create_table_writer(const OutputSettings& out,
                                                  const ArrayDataset& data,
                                                  const PredictedOutputs& outputs,
                                                  const Path& path) {
  return std::make_unique<TableWriter>(
      out, data, std::vector<OutputCells>(outputs.begin(), outputs.end()), path);
}

}  // namespace trainer
