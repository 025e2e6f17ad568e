#include "tasks/detection/results.h"

#include <fmt/format.h>

#include <set>
#include <unordered_set>

#include "formats/images/image.h"
#include "tasks/detection/drawing.h"

namespace trainer::detection {
namespace {

namespace fs = std::filesystem;

/// Empty where --out is a file.
Path picture_folder(const Path& out) {
  if (!out.has_extension() || fs::is_directory(out)) return out;
  if (out.extension() == ".json") return {};
  throw InputError(fmt::format("objects cannot be written to {}.", out.string()),
                   "End --out with .json for COCO results, or with / for pictures too.");
}

Destination::Request results_request(const OutputSettings& out, const Path& data,
                                     const DetectionDataset& dataset) {
  Destination::Request request = out.request(Destination::Kind::predictions, dataset.source.path);
  const Path place = fs::weakly_canonical(out.path);
  if (!fs::exists(place)) return request;
  std::set<Path> folders{data};
  for (const DetectionImage& image : dataset.images) {
    request.inputs.add(image.file);
    folders.insert(fs::absolute(image.file).parent_path());
  }
  // Pictures among the images would be taken for data the next time.
  for (const Path& folder : folders) {
    if (std::error_code unrelated; !fs::equivalent(place, folder, unrelated)) continue;
    throw InputError(fmt::format("--out {} is one of the inputs.", out.path.string()),
                     "Name a new file, such as results.json, or a new folder.");
  }
  return request;
}

std::string stem_of(const DetectionImage& image) {
  return without_image_extension(image.file.filename().native());
}

}  // namespace

Results::Results(const OutputSettings& out, const Path& data, const DetectionSamples& samples)
    : samples_(samples),
      folder_(picture_folder(out.path)),
      path_(folder_.empty() ? out.path : folder_ / "results.json"),
      destination_(path_.parent_path(), results_request(out, data, samples.dataset())),
      replacement_(path_) {
  try {
    if (!folder_.empty()) claim_pictures();
    destination_.claim(path_);
    file_ = File::create(replacement_.draft());
    file_->write("[");
  } catch (const std::exception&) {
    // Before any work is done, a place that cannot be written is a wrong setting.
    const Error error = current_error();
    throw InputError(error.what(), error.remedy());
  }
}

void Results::claim_pictures() {
  destination_.claim_folder();
  std::unordered_set<std::string> stems;
  for (std::int64_t sample = 0; sample < samples_.size(); ++sample) {
    numbers_pictures_ |= !stems.insert(stem_of(samples_.image(sample))).second;
  }
  for (std::int64_t sample = 0; sample < samples_.size(); ++sample) {
    destination_.claim(picture_of(sample));
  }
}

Path Results::picture_of(std::int64_t sample) const {
  const std::string number = numbers_pictures_ ? fmt::format("{}-", sample + 1) : "";
  return folder_ / (number + stem_of(samples_.image(sample)) + ".png");
}

void Results::add(std::int64_t sample, const Objects& found) {
  const DetectionImage& image = samples_.image(sample);
  const Categories& categories = samples_.classes().all();
  std::string text;
  for (const Object& object : found) {
    const Box& box = object.box;
    text += fmt::format(R"({}{{"image_id": {}, "file_name": {}, "category_id": {}, "score": {}, )"
                        R"("bbox": [{:.7g}, {:.7g}, {:.7g}, {:.7g}], )"
                        R"("segmentation": {{"size": [{}, {}], "counts": {}}}}})",
                        objects_++ == 0 ? "\n" : ",\n", image.id, json_string(image.name),
                        categories[object.category].id, object.score, box.left, box.top,
                        box.width(), box.height(), object.mask.size().height,
                        object.mask.size().width, json_string(object.mask.to_text()));
  }
  file_.value().write(text);
  if (folder_.empty()) return;
  destination_.write(picture_of(sample), [&](const Path& draft) {
    File::create(draft).write(draw(image, found, categories, true).png);
  });
}

std::string Results::finish() {
  file_.value().write("\n]\n");
  file_.reset();
  destination_.commit(replacement_, path_);
  return fmt::format("{} in {}{}", counted(objects_, "object"), counted(samples_.size(), "image"),
                     folder_.empty() ? "" : ", as results.json and as pictures,");
}

}  // namespace trainer::detection
