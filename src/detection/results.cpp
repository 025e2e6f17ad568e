#include "detection/results.h"

#include <fmt/format.h>

#include <set>
#include <unordered_set>

#include "detection/drawing.h"
#include "formats/image.h"
#include "train/prediction_writer.h"

namespace trainer::detection {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFirstWords = "[\n{\"image_id\": ", kNoResults = "[\n]\n";
constexpr const char* kResultsName = "results.json";

bool holds_results(const Path& path) {
  if (!fs::is_regular_file(path)) return false;
  const std::string head = File::open(path).head(kFirstWords.size());
  return head == kFirstWords || head == kNoResults;
}

/// Not even --overwrite may cost the data or the model.
void require_apart(const Job& job, const Album& album) {
  std::set<Path> inputs{job.data.path, job.weights, album.source.path};
  for (const Photo& photo : album.photos) inputs.insert(fs::absolute(photo.file).parent_path());
  for (const Path& input : inputs) {
    if (std::error_code unrelated; !fs::equivalent(job.out, input, unrelated)) continue;
    throw InputError(fmt::format("--out {} is one of the inputs.", job.out.string()),
                     "Name a new file, such as results.json, or a new folder.");
  }
}

std::string stem_of(const Photo& photo) {
  return without_image_ending(photo.file.filename().native());
}

}  // namespace

Results::Results(const Job& job, const Scenes& scenes) : scenes_(scenes) {
  require_apart(job, scenes.album());
  try {
    if (!job.out.has_extension() || fs::is_directory(job.out)) {
      prepare_folder(job);
    } else if (job.out.extension() != ".json") {
      throw InputError(fmt::format("objects cannot be written to {}.", job.out.string()),
                       "End --out with .json for COCO results, or with / for pictures too.");
    } else if (fs::exists(job.out) && !job.overwrite && !holds_results(job.out)) {
      refuse_to_replace(job.out);
    }
    const Path path = folder_.empty() ? job.out : folder_ / kResultsName;
    if (path.has_parent_path()) fs::create_directories(path.parent_path());
    Replacement::remove_drafts(path);
    file_ = File::create(replacement_.emplace(path).draft());
    file_->write("[");
  } catch (const std::exception&) {
    // Before any work is done, a place that cannot be written is a wrong setting.
    const Error error = current_error();
    throw InputError(error.what(), error.remedy());
  }
}

void Results::prepare_folder(const Job& job) {
  folder_ = job.out;
  if (fs::exists(folder_) && !job.overwrite && !fs::is_empty(folder_) &&
      !fs::exists(folder_ / kPredictionsMarker)) {
    refuse_to_replace(folder_);
  }
  std::unordered_set<std::string> stems;
  for (std::int64_t sample = 0; sample < scenes_.size(); ++sample) {
    numbers_pictures_ |= !stems.insert(stem_of(scenes_.photo(sample))).second;
  }
  fs::create_directories(folder_);
  replace_file(folder_ / kPredictionsMarker, "");
}

Path Results::picture_of(std::int64_t sample) const {
  const std::string number = numbers_pictures_ ? fmt::format("{}-", sample + 1) : "";
  return folder_ / (number + stem_of(scenes_.photo(sample)) + ".png");
}

void Results::add(std::int64_t sample, const Objects& found) {
  const Photo& photo = scenes_.photo(sample);
  const Categories& categories = scenes_.classes().all();
  std::string text;
  for (const Object& object : found) {
    const Box& box = object.box;
    text += fmt::format(R"({}{{"image_id": {}, "file_name": {}, "category_id": {}, "score": {}, )"
                        R"("bbox": [{:.7g}, {:.7g}, {:.7g}, {:.7g}], )"
                        R"("segmentation": {{"size": [{}, {}], "counts": {}}}}})",
                        objects_++ == 0 ? "\n" : ",\n", photo.id, json_string(photo.name),
                        categories[object.category].id, object.score, box.left, box.top,
                        box.width(), box.height(), object.mask.size().height,
                        object.mask.size().width, json_string(object.mask.to_text()));
  }
  file_.value().write(text);
  if (folder_.empty()) return;
  File::create(picture_of(sample)).write(draw(photo.file, found, categories, true).png);
}

std::string Results::finish() {
  file_.value().write("\n]\n");
  file_.reset();
  replacement_.value().commit();
  return fmt::format("{} in {}{}", counted(objects_, "object"), counted(scenes_.size(), "image"),
                     folder_.empty() ? "" : ", as results.json and as pictures,");
}

}  // namespace trainer::detection
