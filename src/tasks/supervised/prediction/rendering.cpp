#include "tasks/supervised/prediction/rendering.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "data/shapes.h"
#include "data/sources/files/path_pattern.h"
#include "data/sources/names.h"

namespace trainer {
namespace {

/// The words that a pattern spells out: "liver", of {id}/liver.nii.gz.
std::string spelt_words(const std::string& pattern) {
  std::string text;
  bool is_field = false;
  for (const char letter : sample_stem(pattern)) {
    is_field |= letter == '{';
    text += is_field || letter == '*' ? ' ' : letter;
    is_field &= letter != '}';
  }
  return join(words_of(text), "_");
}

/// The channels' names where each makes a folder of its own, and else their numbers.
Names channel_folders(const PredictedOutput& output) {
  Names names = output.channel_names();
  for (std::string& name : names) {
    while (name.ends_with('/')) name.pop_back();
    if (PathPattern::is_pattern(name)) name = spelt_words(name);
  }
  const auto is_plain = [](const std::string& name) {
    constexpr std::size_t kLongest = 200;
    return !name.empty() && name.size() <= kLongest && !name.starts_with('.') &&
           name.find_first_of("/\n") == std::string::npos;
  };
  const std::set distinct(names.begin(), names.end());
  if (std::ssize(distinct) == output.channels() && std::ranges::all_of(names, is_plain)) {
    return names;
  }
  names.clear();
  for (std::int64_t c = 0; c < output.channels(); ++c) names.push_back(std::to_string(c));
  return names;
}

std::vector<std::vector<float>> palette_of(const Description& mask, std::size_t classes) {
  const MaskLabels& labels = mask.labels;
  std::vector<std::vector<float>> palette;
  for (std::size_t k = 0; k < classes; ++k) {
    const float number = static_cast<float>(mask.is_white && labels.empty() ? 255 * k : k);
    const float value =
        k < mask.classes.size() ? labels.value_of(mask.classes[k]).value_or(number) : number;
    if (const std::optional<Rgb> colour = colour_of(value)) {
      palette.emplace_back(colour->begin(), colour->end());
    } else {
      palette.emplace_back(labels.has_colours() ? 3 : 1, value);
    }
  }
  return palette;
}

Shape input_size(const ArrayDataset& data) {
  return without_last(data.geometry().inputs[data.columns().leader.value()]);
}

const Framing& framing_of(const ArrayDataset& data) {
  return data.columns().inputs[data.columns().leader.value()].framing();
}

/// A model that enlarges its input enlarges the image too, unless that was shrunk for it.
Shape size_of_result(const Shape& stored, const Shape& input, const Shape& output) {
  const auto is_within = [](const Shape& size, const Shape& bounds) {
    return std::ranges::equal(size, bounds, std::less_equal());
  };
  if (is_within(output, input) || is_within(output, stored)) return stored;
  Shape size = stored;
  for (std::size_t axis = 0; axis < size.size(); ++axis) {
    size[axis] = std::max<std::int64_t>(stored[axis] * output[axis] / input[axis], 1);
  }
  return size;
}

}  // namespace

int Rendering::bits() const {
  const Description& description = output->description;
  if (palette.empty()) return description.kind == Description::Kind::image ? description.bits : 32;
  int needed = 8;
  for (const std::vector<float>& pixel : palette) {
    const float value = pixel[0];
    if (value < 0 || value > 65535 || value != std::floor(value)) return 32;
    if (value > 255) needed = 16;
  }
  return needed;
}

Shape Rendering::shape(Shape scores) const {
  if (!palette.empty()) scores.back() = std::ssize(palette[0]);
  return scores;
}

void Rendering::paint(const Sample& scores, Sample& pixels) const {
  const Description& description = output->description;
  const std::span<const float> from = scores.values<float>();
  const std::span<float> to = pixels.make_floats(shape(scores.shape()));
  if (palette.empty()) {
    std::ranges::transform(from, to.begin(),
                           [&](float value) { return value / description.scale; });
    return;
  }
  const std::size_t channels = output->channels();
  for (std::size_t i = 0; i < from.size() / channels; ++i) {
    const std::span<const float> row = from.subspan(i * channels, channels);
    const std::vector<float>& pixel =
        palette[channel ? std::int64_t{row[*channel] > output->threshold} : output->class_of(row)];
    std::ranges::copy(pixel, &to[i * pixel.size()]);
  }
}

std::vector<Rendering> renderings_of(const PredictedOutput& output, bool is_one_of_several) {
  const Path folder = is_one_of_several ? std::to_string(output.position) : "";
  const Description& description = output.description;
  if (!description.has_classes()) return {{&output, std::nullopt, folder}};
  if (description.kind != Description::Kind::overlapping_masks) {
    const auto classes = std::max<std::size_t>(
        {2, static_cast<std::size_t>(output.channels()), description.classes.size()});
    return {{&output, std::nullopt, folder, palette_of(description, classes)}};
  }
  const float yes = description.is_white ? 255 : 1;
  std::vector<Rendering> all;
  for (const std::string& name : channel_folders(output)) {
    all.push_back({&output, std::ssize(all), folder / name, {{0}, {yes}}});
  }
  return all;
}

bool covers_image(const ArrayDataset& data, const Shape& scores) {
  const Geometry& geometry = data.geometry();
  return framing_of(data).way != Framing::Way::crop &&
         (geometry.is_tiled || (std::ranges::all_of(geometry.transforms, &Transform::resizes) &&
                                !is_inset(without_last(scores), input_size(data))));
}

Placement fit_to_image(Scratch& scratch, const Scratch& image, const ArrayDataset& data,
                       const PredictedOutput& output) {
  const Shape& stored = image.stored_size;
  const Shape made = without_last(scratch.sample.shape());
  const bool is_whole = covers_image(data, scratch.sample.shape());
  const Shape read = without_last(image.sample.shape());
  const Shape input = data.geometry().is_tiled ? read : input_size(data);
  // The part that it shows, in the pixels of the image as it was read.
  Shape shown = is_inset(made, input) ? made : input;
  Shape frame = framing_of(data).frame(stored, read);
  if (is_whole) {
    const bool is_plain = output.description.has_classes() || frame != stored;
    resize(scratch, is_plain ? frame : size_of_result(stored, input, made), Filter::bilinear);
    if (frame != stored) crop_centre(scratch, stored);
    shown = read;
    frame = stored;
  }
  Placement placement;
  for (std::size_t axis = 0; axis < stored.size(); ++axis) {
    const auto size = static_cast<double>(stored[axis]);
    placement.push_back(AxisPlacement::centred(
        static_cast<double>(scratch.sample.shape()[axis]),
        static_cast<double>(frame[axis] * shown[axis]) / static_cast<double>(read[axis]), size));
  }
  return placement;
}

}  // namespace trainer
