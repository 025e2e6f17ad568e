#include "tasks/detection/coco_file.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <cmath>
#include <fstream>

#include "base/error.h"
#include "formats/images/image.h"
#include "tasks/detection/dataset.h"

namespace trainer::detection {
namespace {

using Json = nlohmann::json;

constexpr int kMostDepth = 32;
constexpr const char* kRemedy =
    "Give a COCO file, which is a JSON object with the lists 'images', 'annotations' and "
    "'categories', or a folder of images and instance masks.";

/// What is wrong with an entry. It completes "it ...".
struct Flaw : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Null where it is absent.
const Json& member(const Json& entry, const char* key) {
  static const Json kAbsent;
  const auto found = entry.find(key);
  return found == entry.end() ? kAbsent : *found;
}

/// Some tools write numbers in quotes.
std::optional<double> number_in(const Json& value) {
  if (value.is_number()) return value.get<double>();
  return value.is_string() ? parse_number(value.get_ref<const std::string&>()) : std::nullopt;
}

std::optional<std::int64_t> integer_in(const Json& value) {
  constexpr double kLargestExact = 9e15;
  const std::optional<double> number = number_in(value);
  if (!number || *number != std::floor(*number) || std::abs(*number) > kLargestExact) return {};
  return static_cast<std::int64_t>(*number);
}

std::string read_text(const Json& entry, const char* key) {
  const Json& value = member(entry, key);
  if (!value.is_string() && !value.is_number()) throw Flaw(fmt::format("has no '{}'", key));
  return value.is_string() ? value.get<std::string>() : value.dump();
}

CocoId read_id(const Json& entry, const char* key) {
  const Json& value = member(entry, key);
  if (value.is_string()) return {value.get<std::string>()};
  if (value.is_number_integer()) return {value.dump(), value.get<std::int64_t>()};
  if (const auto number = integer_in(value)) return {std::to_string(*number), number};
  throw Flaw(fmt::format("has no '{}' that is a whole number or a text", key));
}

Size read_size(const Json& height, const Json& width) {
  const Size size{integer_in(height).value_or(0), integer_in(width).value_or(0)};
  if (size.height < 1 || size.width < 1 || size.height > kMaxImageValues / size.width) {
    throw Flaw(
        fmt::format("has a height and width that are not whole, positive and {} pixels at "
                    "most",
                    with_commas(kMaxImageValues)));
  }
  return size;
}

std::vector<double> read_coordinates(const Json& list, const char* what) {
  std::vector<double> values;
  values.reserve(list.size());
  for (const Json& item : list) values.push_back(number_in(item).value_or(INFINITY));
  const auto is_near = [](double value) { return std::abs(value) <= Corner::kLargestCoordinate; };
  if (!list.is_array() || !std::ranges::all_of(values, is_near)) {
    throw Flaw(fmt::format("has a {} that is no list of numbers from -{:g} to {:g}", what,
                           Corner::kLargestCoordinate, Corner::kLargestCoordinate));
  }
  return values;
}

std::optional<Box> read_box(const Json& list) {
  if (list.empty()) return std::nullopt;
  const std::vector<double> box = read_coordinates(list, "'bbox'");
  if (box.size() != 4 || box[2] < 0 || box[3] < 0) {
    throw Flaw("has a 'bbox' that is not [x, y, width, height]");
  }
  return Box{box[0], box[1], box[0] + box[2], box[1] + box[3]};
}

Polygon read_polygon(const Json& list) {
  const std::vector<double> values = read_coordinates(list, "polygon");
  if (values.size() % 2 != 0) throw Flaw("has a polygon with an odd count of coordinates");
  Polygon polygon(values.size() / 2);
  for (std::size_t i = 0; i < polygon.size(); ++i) {
    polygon[i] = Corner::nearest(values[2 * i], values[2 * i + 1]);
  }
  return polygon;
}

Mask read_runs(const Json& runs) {
  const Json& sides = member(runs, "size");
  if (!sides.is_array() || sides.size() != 2) throw Flaw("has run lengths without a 'size'");
  const Size size = read_size(sides[0], sides[1]);
  const Json& counts = member(runs, "counts");
  std::optional<Mask> mask;
  if (counts.is_string()) {
    mask = Mask::from_text(size, counts.get_ref<const std::string&>());
  } else {
    std::vector<std::int64_t> numbers;
    numbers.reserve(counts.size());
    for (const Json& count : counts) numbers.push_back(integer_in(count).value_or(-1));
    mask = Mask::from_counts(size, numbers);
  }
  if (!mask) throw Flaw("has run lengths that do not add up to their 'size'");
  return *std::move(mask);
}

bool read_crowd(const Json& flag) {
  if (flag.is_null()) return false;
  if (flag.is_boolean()) return flag.get<bool>();
  if (const auto number = integer_in(flag)) return *number != 0;
  throw Flaw("has an 'iscrowd' that is neither 0 nor 1");
}

void read_shape(const Json& entry, CocoFile::Annotation& annotation) {
  annotation.category = read_id(entry, "category_id").text;
  annotation.is_crowd = read_crowd(member(entry, "iscrowd"));
  annotation.box = read_box(member(entry, "bbox"));
  const Json& outline = member(entry, "segmentation");
  if (outline.empty()) throw Flaw("has no 'segmentation' to learn a mask from");
  if (outline.is_object()) {
    annotation.runs = read_runs(outline);
  } else if (outline.is_array() && outline[0].is_array()) {
    for (const Json& part : outline) annotation.polygons.push_back(read_polygon(part));
  } else {
    annotation.polygons.push_back(read_polygon(outline));
  }
  if (!outline.is_object() && std::ranges::all_of(annotation.polygons, &Polygon::empty)) {
    throw Flaw("has no 'segmentation' to learn a mask from");
  }
}

/// Takes the entries of the three lists from the parser as they are finished.
class Reader {
 public:
  Reader(const Path& path, const std::function<void(std::int64_t)>& progress)
      : path_(path), progress_(progress) {}

  /// Whether the parser should keep the value.
  bool take(int depth, Json::parse_event_t event, const Json& value) {
    using Event = Json::parse_event_t;
    if (depth > kMostDepth) refuse(fmt::format("is nested more than {} deep", kMostDepth));
    if (depth == 0 && (event == Event::array_start || event == Event::value)) {
      refuse("is no JSON object");
    }
    if (depth == 1 && event == Event::key) {
      list_ = value.get<std::string>();
      position_ = 0;
    }
    const bool is_whole =
        event == Event::object_end || event == Event::array_end || event == Event::value;
    if (depth != 2 || !is_whole) return true;
    try {
      add(value);
    } catch (const Flaw& flaw) {
      throw InputError(fmt::format("{}: {}[{}] {}.", path_.string(), list_, position_, flaw.what()),
                       "Mend that entry, or export the file again.");
    }
    progress_(++position_);
    return false;
  }

  [[noreturn]] void refuse(const std::string& why) const {
    throw InputError(fmt::format("{} {}.", path_.string(), why), kRemedy);
  }

  CocoFile file;

 private:
  void add(const Json& entry) {
    if (list_ == "images") {
      const Json &height = member(entry, "height"), &width = member(entry, "width");
      file.images.push_back(
          {read_id(entry, "id"), read_text(entry, "file_name"),
           height.is_null() || width.is_null() ? Size{} : read_size(height, width)});
    } else if (list_ == "categories") {
      file.categories.push_back({read_id(entry, "id"), read_text(entry, "name")});
    } else if (list_ == "annotations") {
      file.annotations.push_back({position_, read_id(entry, "image_id").text});
      try {
        read_shape(entry, file.annotations.back());
      } catch (const Flaw& flaw) {
        file.annotations.back().flaw = flaw.what();
      }
    }
  }

  const Path& path_;
  const std::function<void(std::int64_t)>& progress_;
  std::string list_;
  std::int64_t position_ = 0;
};

}  // namespace

CocoFile CocoFile::read(const Path& path,
                        const std::function<void(std::int64_t entries)>& progress) {
  File::open(path);  // For its refusals.
  std::ifstream stream(path, std::ios::binary);
  Reader reader(path, progress);
  try {
    const Json rest = Json::parse(stream, std::bind_front(&Reader::take, &reader));
    if (!member(rest, "images").is_array()) reader.refuse("has no list of 'images'");
  } catch (const Json::exception& error) {
    // The library's words come after its code, and before a quotation of any length.
    std::string_view words = error.what();
    words = words.substr(0, words.find("; last read")).substr(words.find("] ") + 2, 200);
    reader.refuse(fmt::format("is not JSON in UTF-8: {}", words));
  }
  return std::move(reader.file);
}

std::string json_string(const std::string& text) {
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace trainer::detection
