#include "formats/images/tiff_axes.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <pugixml.hpp>

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "base/text.h"

namespace trainer {
namespace {

using AxisList = std::vector<TiffAxis>;

std::int64_t pages_in(const AxisList& axes) {
  Shape sizes;
  for (const TiffAxis& axis : axes) sizes.push_back(std::max<std::int64_t>(axis.size, 0));
  return element_count(sizes);
}

/// Lines such as "channels=2". Channels vary fastest, then slices, then frames.
AxisList imagej_axes(const TiffStack& stack, const ImageFile& file) {
  const auto count = [&](const std::string& key) -> std::int64_t {
    for (const std::string& line : split(stack.description, '\n')) {
      if (line.starts_with(key)) return parse_integer(line.substr(key.size())).value_or(1);
    }
    return 1;
  };
  const std::int64_t images = count("images=");
  if (stack.pages == 1 && images > 1 && file.bytes.size() / images >= stack.page_bytes) {
    file.refuse_unsupported("an ImageJ stack that lists only its first page");
  }
  return {{'T', count("frames=")}, {'Z', count("slices=")}, {'C', count("channels=")}};
}

std::vector<pugi::xml_node> ome_children(const pugi::xml_node& parent, std::string_view name) {
  std::vector<pugi::xml_node> found;
  for (const pugi::xml_node& child : parent.children()) {
    const std::string_view own = child.name();
    if (own.substr(own.find(':') + 1) == name) found.push_back(child);
  }
  return found;
}

/// A TiffData element may put any plane on any page.
void require_ome_order(const pugi::xml_node& pixels, const AxisList& axes, const ImageFile& file) {
  for (const pugi::xml_node& planes : ome_children(pixels, "TiffData")) {
    std::int64_t page = 0;
    for (const TiffAxis& axis : axes) {
      const std::string key = std::string("First") + axis.letter;
      page = page * axis.size + planes.attribute(key.c_str()).as_int();
    }
    if (page == planes.attribute("IFD").as_int()) continue;
    file.refuse_unsupported("OME planes in another order than their DimensionOrder");
  }
}

AxisList ome_axes(const TiffStack& stack, const ImageFile& file) {
  pugi::xml_document document;
  document.load_buffer(stack.description.data(), stack.description.size());
  const std::vector<pugi::xml_node> images = ome_children(document.document_element(), "Image");
  if (images.empty() || ome_children(images[0], "Pixels").empty()) return {};
  const pugi::xml_node pixels = ome_children(images[0], "Pixels")[0];
  const std::string_view order = pixels.attribute("DimensionOrder").value();
  if (!std::ranges::is_permutation(order, std::string_view("XYZCT"))) return {};
  AxisList axes;
  for (const char letter : order.substr(2)) {
    const std::int64_t size = pixels.attribute((std::string("Size") + letter).c_str()).as_int(1);
    axes.insert(axes.begin(), {letter, letter == 'C' ? size / stack.samples : size});
  }
  if (images.size() > 1 && pages_in(axes) < stack.pages) {
    throw InputError(fmt::format("{} holds {} OME images.", file.name, images.size()),
                     "Save each as a file of its own.");
  }
  if (pages_in(axes) == stack.pages) require_ome_order(pixels, axes, file);
  return axes;
}

/// {"shape": [4, 2, 64, 64], "axes": "ZCYX"}, of the array that was saved.
AxisList shaped_axes(const std::string& description) {
  constexpr std::size_t kLongest = 1U << 20U, kMostAxes = 32;
  if (description.size() > kLongest) return {};
  const auto json = nlohmann::json::parse(description, nullptr, false);
  const auto shape = json.find("shape"), names = json.find("axes");
  if (shape == json.end() || !shape->is_array() || shape->size() > kMostAxes) return {};
  std::string letters = names != json.end() && names->is_string() ? names->get<std::string>() : "";
  if (letters.size() != shape->size()) letters.assign(shape->size(), 'Q');
  AxisList axes;
  for (const nlohmann::json& size : *shape) {
    if (!size.is_number_integer()) return {};
    const char letter =
        static_cast<char>(std::toupper(static_cast<unsigned char>(letters[axes.size()])));
    const bool is_known = std::string_view("ZTCYXS").find(letter) != std::string_view::npos;
    axes.push_back({is_known ? letter : 'Q', size.get<std::int64_t>()});
  }
  return axes;
}

}  // namespace

TiffAxes stated_axes(const TiffStack& stack, const ImageFile& file) {
  AxisList axes;
  if (stack.description.starts_with("ImageJ=")) {
    axes = imagej_axes(stack, file);
  } else if (stack.description.starts_with('{')) {
    axes = shaped_axes(stack.description);
    const auto has = [&](char letter) {
      return std::ranges::count(axes, letter, &TiffAxis::letter) == 1;
    };
    if (has('Y') && has('X') &&
        pages_in(axes) == stack.pages * stack.height * stack.width * stack.samples) {
      if (axes.back().letter == 'C' || axes.back().letter == 'Q') axes.back().letter = 'S';
      return {axes, stack.is_planar && stack.samples > 1};
    }
    // Without names, the shape still tells along how many axes the pages run.
    while (!axes.empty() && pages_in(axes) > stack.pages) axes.pop_back();
    for (TiffAxis& axis : axes) axis.letter = axis.letter == 'C' ? 'C' : 'Q';
  } else if (stack.pages > 1 && stack.description.find("OME") != std::string::npos) {
    axes = ome_axes(stack, file);
  }
  // A description outlives the tools that take pages out of a file.
  if (pages_in(axes) != stack.pages) axes = {{'Q', stack.pages}};
  axes.insert(axes.end(), {{'Y', stack.height}, {'X', stack.width}, {'S', stack.samples}});
  return {axes};
}

}  // namespace trainer
