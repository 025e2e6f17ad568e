#include "tasks/detection/samples.h"

#include <fmt/format.h>

#include <cmath>
#include <cstring>

#include "base/error.h"
#include "data/column.h"
#include "data/gaps.h"
#include "data/sources/spread.h"
#include "data/transforms/augment.h"
#include "data/transforms/value_range.h"
#include "tasks/detection/patches.h"

namespace trainer::detection {
namespace {

/// Whatever `read` refuses is a bad sample, and the message says that it can be skipped.
template <class Read>
auto as_sample(const Read& read) {
  try {
    return read();
  } catch (const InputError& error) {
    refuse_sample(error.what(), error.remedy());
  }
}

/// The same draws turn a mask of 2 x 2 numbered pixels, whose first then tells what they did.
Flips flips_of(const Transforms& transforms, const Draws& draws, Scratch& scratch) {
  constexpr std::array<std::uint8_t, 4> kNumbers{0, 1, 2, 3};
  std::ranges::copy(kNumbers, scratch.sample.make_bytes({2, 2, 1}).begin());
  augment(scratch, transforms, draws, Subject::mask);
  const std::uint8_t first = scratch.sample.values<std::uint8_t>()[0];
  return {first % 2 == 1, first / 2 == 1};
}

Box flipped(const Box& box, Flips flips, Size image) {
  const auto width = static_cast<double>(image.width), height = static_cast<double>(image.height);
  return {flips.horizontal ? width - box.right : box.left,
          flips.vertical ? height - box.bottom : box.top,
          flips.horizontal ? width - box.left : box.right,
          flips.vertical ? height - box.top : box.bottom};
}

/// No crowds and nothing without an extent; and of too many, the largest.
Objects learnable(Objects objects, Size image, std::int64_t most) {
  // Narrower boxes would have no width at all as floats.
  constexpr double kLeastSide = 0.01;
  for (Object& object : objects) object.box = object.box.within(image);
  std::erase_if(objects, [](const Object& object) {
    return object.is_crowd || std::min(object.box.width(), object.box.height()) < kLeastSide;
  });
  if (std::ssize(objects) > most) {
    std::ranges::stable_sort(objects, std::greater{}, [](const Object& o) { return o.box.area(); });
    objects.resize(most);
  }
  return objects;
}

void write_targets(const Objects& objects, Size image, Flips flips, const Needs& needs,
                   const BatchRow& to) {
  for (const Field& field : to.layout.targets) {
    std::memset(to.memory(field), 0, field.sample_bytes());
  }
  float* row = to.floats(to.layout.targets[0]);
  auto* patch = reinterpret_cast<std::uint8_t*>(to.memory(to.layout.targets[1]));
  for (const Object& object : objects) {
    const Box box = flipped(object.box, flips, image).resized(image, needs.fitted(image));
    for (const double edge : {box.left, box.top, box.right, box.bottom}) {
      *row++ = static_cast<float>(edge);
    }
    *row++ = static_cast<float>(object.category + 1);
    cut_patch(object.mask, object.box, flips, needs.patch_side, patch);
    patch += needs.patch_side * needs.patch_side;
  }
}

}  // namespace

DetectionSamples::DetectionSamples(const TaskSpec& spec, DetectionDataset dataset, Purpose purpose,
                                   const Descriptions& trained, int threads)
    : dataset_(std::make_shared<const DetectionDataset>(std::move(dataset))),
      needs_(spec),
      classes_(*dataset_, needs_.classes, trained),
      selection_(std::ssize(dataset_->images)),
      seed_(spec.data.seed),
      repeats_(spec.data.repeat),
      threads_(threads),
      is_training_(purpose == Purpose::training),
      has_targets_(spec.objective.has_value()) {
  if (size() > kMaxElements) {
    throw InputError(
        fmt::format("--repeat {} makes an epoch of {}.", repeats_, counted(size(), "sample")),
        fmt::format("Lower it: the most is {}.", with_commas(kMaxElements)));
  }
  probe();
  if (spec.data.cache_bytes == 0) return;
  std::error_code unknown;
  const std::string identity =
      fmt::format("{} with its gaps, fitted to {} {} {}",
                  std::filesystem::canonical(dataset_->source.path, unknown).string(),
                  needs_.input.height, needs_.input.width, needs_.channels);
  cache_ = std::make_shared<SampleCache>(
      CacheSettings{spec.data.cache_folder, spec.data.cache_bytes}, identity, selection_.size());
}

void DetectionSamples::probe() {
  constexpr std::int64_t kProbes = 8;
  for (const DetectionImage& one : dataset_->images) {
    digest_ = stable_hash(one.file.filename().native(), digest_);
  }
  for (const Category& one : dataset_->categories) {
    digest_ = stable_hash(one.name + one.id, digest_);
  }
  Scratch scratch;
  for (const std::int64_t sample : spread_over(selection_.size(), kProbes)) {
    try {
      decode(image(sample), scratch);
    } catch (const InputError&) {
      continue;  // It is named, or skipped, when it is read.
    }
    probes_.all_bytes &= scratch.sample.holds_bytes();
    const std::span<const std::byte> pixels = scratch.sample.memory();
    digest_ = stable_hash({reinterpret_cast<const char*>(pixels.data()), pixels.size()}, digest_);
    std::as_const(scratch.sample).visit([&](auto values) { probes_.take_in(values); });
  }
  needs_.transforms = fit_value_ranges(needs_.transforms, {.range = probes_.range()},
                                       {probes_.least, probes_.most}, false);
}

void DetectionSamples::leave_out(const std::vector<std::int64_t>& samples) {
  selection_ = selection_.without(samples);
}

DetectionSamples DetectionSamples::hold_out(const Division& division) {
  DetectionSamples rest = *this;
  selection_ = division.training;
  rest.selection_ = division.validation;
  rest.is_training_ = false;
  return rest;
}

BatchLayout DetectionSamples::fields() const {
  const bool stays_bytes =
      probes_.all_bytes && std::ranges::all_of(needs_.transforms, &Transform::keeps_bytes);
  BatchLayout layout = needs_.fields(stays_bytes ? DataType::u8 : DataType::f32);
  return has_targets_ ? layout : BatchLayout{layout.inputs};
}

Names DetectionSamples::take_notes() const {
  const std::optional<std::string> note = cache_ ? cache_->take_note() : std::nullopt;
  return note ? Names{*note} : Names{};
}

void DetectionSamples::decode(const DetectionImage& own, Scratch& scratch) const {
  own.read(static_cast<int>(needs_.channels), scratch.sample);
  const Shape shape = scratch.sample.shape();
  if (shape.size() != 3 || shape[2] != needs_.channels) {
    throw InputError(
        fmt::format("{} has the shape {}, but the model takes images with {}.", own.file.string(),
                    to_string(shape), counted(needs_.channels, "channel")),
        "Convert it, or change the model's Input.");
  }
  if (!scratch.sample.holds_bytes()) {
    if (const std::optional<float> stray = mark_gaps(scratch, Content::images, std::nullopt)) {
      throw InputError(fmt::format("{} holds the value {}.", own.file.string(), *stray),
                       "Replace it, or tag it as the file's no-data value.");
    }
  }
  scratch.stored_size = {shape[0], shape[1]};
  const Size size = needs_.fitted({shape[0], shape[1]});
  resize(scratch, std::array{size.height, size.width}, Filter::antialiased);
}

Size DetectionSamples::load(std::int64_t sample, Scratch& scratch) const {
  const DetectionImage& own = image(sample);
  std::optional<std::uint64_t> stamp = cache_ ? file_stamp(own.file) : std::nullopt;
  if (stamp && own.alignment) {
    // These decide whether it is turned.
    stamp = stable_hash(fmt::format("{} {}", own.size.height, static_cast<int>(*own.alignment)),
                        *stamp);
  }
  if (!stamp || !cache_->find(index_of(sample), *stamp, scratch)) {
    as_sample([&] { decode(own, scratch); });
    if (stamp) cache_->keep(index_of(sample), *stamp, scratch);
  }
  const Size size{scratch.stored_size[0], scratch.stored_size[1]};
  if (own.size.area() > 0 && own.size != size) {
    const bool is_turned = own.size == Size{size.width, size.height};
    refuse_sample(
        fmt::format("{} is {}x{}, but {} says {}x{}.", own.file.string(), size.height, size.width,
                    dataset_->source.path.string(), own.size.height, own.size.width),
        is_turned ? "It has no orientation tag that would turn it. Use the image as it was "
                    "labelled, or correct the two sizes."
                  : "Use the image that was labelled, or scale its annotations too.");
  }
  if (probes_.all_bytes != scratch.sample.holds_bytes()) {
    refuse_sample(fmt::format("{} has values of {} 8 bits, unlike others.", own.file.string(),
                              probes_.all_bytes ? "more than" : "only"),
                  "Save all of them with the same depth, or they will not be on one scale.");
  }
  return size;
}

Size DetectionSamples::size_of(std::int64_t sample, Scratch& scratch) const {
  return image(sample).size.area() > 0 ? image(sample).size : load(sample, scratch);
}

Objects DetectionSamples::objects_of(std::int64_t sample, Size size) const {
  Objects objects = as_sample([&] { return dataset_->read_objects(index_of(sample), size); });
  classes_.renumber(objects);
  return objects;
}

Objects DetectionSamples::detections_in(std::array<const float*, 2> outputs, std::int64_t row,
                                        Size size) const {
  const std::int64_t most = needs_.outputs[0][0];
  const std::int64_t patch_size = element_count(needs_.outputs[1]) / most;
  Objects objects;
  for (std::int64_t i = row * most; i < (row + 1) * most; ++i) {
    const float* found = outputs[0] + i * kDetectionColumns;
    const float score = found[4], label = found[5];
    const Box box =
        Box{found[0], found[1], found[2], found[3]}.resized(needs_.fitted(size), size).within(size);
    const bool is_class = label >= 1 && label <= static_cast<float>(needs_.classes);
    if (!is_class || !std::isfinite(score) || box.is_empty()) continue;
    const std::span patch(outputs[1] + i * patch_size, patch_size);
    objects.push_back({.box = box,
                       .mask = paste_patch(patch, box, size),
                       .category = std::lround(label) - 1,
                       .score = score});
  }
  return objects;
}

void DetectionSamples::check(std::int64_t sample, Scratch& scratch) const {
  const Size size = load(sample, scratch);
  if (has_targets_) as_sample([&] { dataset_->read_objects(index_of(sample), size); });
}

void DetectionSamples::read(std::int64_t sample, std::int64_t epoch, const BatchRow& to,
                            Scratch& scratch) const {
  const Draws draws{seed_, epoch, sample};
  const Flips flips = is_augmented() ? flips_of(needs_.transforms, draws, scratch) : Flips{};
  const Size size = load(sample, scratch);
  if (is_augmented()) augment(scratch, needs_.transforms, draws, Subject::input);
  if (to.layout.inputs[0].type != DataType::u8) {
    scratch.convert_to_floats();
    for (float& value : scratch.sample.values<float>()) value *= needs_.rescale;
    fill_gaps(scratch.sample.values<float>(), 0);
  }
  write_image(scratch.sample, to);
  if (!has_targets_) return;
  write_targets(learnable(objects_of(sample, size), size, needs_.most_objects), size, flips, needs_,
                to);
}

void DetectionSamples::write_image(const Sample& pixels, const BatchRow& to) const {
  const Field& field = to.layout.inputs[0];
  const std::size_t room = field.sample_bytes() / needs_.input.height;
  const std::size_t line = pixels.memory().size() / pixels.shape()[0];
  std::memset(to.memory(field), 0, field.sample_bytes());
  for (std::int64_t y = 0; y < pixels.shape()[0]; ++y) {
    std::memcpy(to.memory(field) + y * room, &pixels.memory()[y * line], line);
  }
}

}  // namespace trainer::detection
