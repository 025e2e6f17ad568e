#include "data/splits/exposure.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <sstream>

#include "base/error.h"

namespace trainer {
namespace {

constexpr std::string_view kHexDigits = "0123456789abcdef";
constexpr std::size_t kDigestDigits = 16;

// A list's text starts with a mark, so that an empty one is still a word of its line.

std::string digests_to_text(const std::vector<std::uint64_t>& digests) {
  return fmt::format(":{:016x}", fmt::join(digests, ""));
}

std::vector<std::uint64_t> digests_from_text(std::string_view text) {
  std::vector<std::uint64_t> digests((text.size() - 1) / kDigestDigits);
  for (std::size_t i = 0; i < digests.size(); ++i) {
    const char* first = text.data() + 1 + i * kDigestDigits;
    std::from_chars(first, first + kDigestDigits, digests[i], 16);
  }
  return digests;
}

std::string exposure_line(const Exposure& one) {
  return fmt::format("{} {} {} {:d} {} {} {} {} {}\n", one.fingerprint, one.place, one.fraction,
                     one.is_carried, one.is_held_out.size(), flags_to_text(one.is_held_out),
                     one.coverage, digests_to_text(one.trained), digests_to_text(one.held_out));
}

}  // namespace

Exposure Exposure::of(const Population& data, const Census& training, const Selection& held_out) {
  Exposure exposure{.fingerprint = data.fingerprint,
                    .place = place_of(data.source->path),
                    .trained = training.digests(),
                    .held_out = Census::quick(data, held_out).digests(),
                    .coverage = training.coverage};
  if (held_out.size() > 0) exposure.is_held_out.resize(data.source_size);
  for (std::int64_t i = 0; i < held_out.size(); ++i) exposure.is_held_out[held_out[i]] = true;
  return exposure;
}

bool Exposure::is_of(const Population& data) const {
  // A released checkpoint's fingerprint goes on with that of its validation data.
  return fingerprint.starts_with(data.fingerprint) &&
         (is_held_out.empty() || std::ssize(is_held_out) == data.source_size);
}

std::uint64_t place_of(const Path& data) {
  std::error_code unknown;
  return stable_hash(
      std::filesystem::weakly_canonical(std::filesystem::absolute(data), unknown).native());
}

void add_exposure(Exposures& all, Exposure newest) {
  std::erase_if(all, [&](const Exposure& old) {
    return old.fingerprint == newest.fingerprint ||
           (old.coverage == 1 && std::includes(newest.trained.begin(), newest.trained.end(),
                                               old.trained.begin(), old.trained.end()));
  });
  all.push_back(std::move(newest));
}

std::string to_text(const Exposures& all) {
  std::string text;
  for (const Exposure& one : all) text += exposure_line(one);
  return text;
}

std::string to_brief_text(const Exposures& all) {
  constexpr std::size_t kMostFlags = 1U << 22U;
  std::string text;
  std::size_t flags = 0;
  for (std::size_t i = all.size(); i-- > 0;) {
    const Exposure& one = all[i];
    Exposure brief{one.fingerprint, one.place, one.fraction};
    // Without its flags, all of that data counts as trained on.
    flags += one.is_held_out.size();
    if (flags <= kMostFlags) brief.is_held_out = one.is_held_out;
    text.insert(0, exposure_line(brief));
  }
  return text;
}

Exposures parse_exposures(std::string_view text, const Path& file) {
  Exposures all;
  std::istringstream words{std::string(text)};
  for (Exposure one; words >> one.fingerprint; one = {}) {
    std::int64_t count = 0;
    std::string flags, trained, held_out;
    words >> one.place >> one.fraction >> one.is_carried >> count >> flags >> one.coverage >>
        trained >> held_out;
    if (!words || count < 0 || count > 4 * std::ssize(flags)) {
      throw InputError(
          fmt::format("{} is damaged: it no longer says which samples it has trained on.",
                      file.string()),
          "Use another checkpoint of that run.");
    }
    one.is_held_out = flags_from_text(flags, count);
    one.trained = digests_from_text(trained);
    one.held_out = digests_from_text(held_out);
    all.push_back(std::move(one));
  }
  return all;
}

std::string flags_to_text(const std::vector<bool>& flags) {
  std::string text = ":";
  for (std::size_t first = 0; first < flags.size(); first += 4) {
    std::size_t digit = 0;
    for (std::size_t i = first; i < std::min(first + 4, flags.size()); ++i) {
      digit |= static_cast<std::size_t>(flags[i]) << (i - first);
    }
    text += kHexDigits[digit];
  }
  return text;
}

std::vector<bool> flags_from_text(std::string_view text, std::int64_t count) {
  std::vector<bool> flags(count);
  for (std::size_t i = 0; i < flags.size() && 1 + i / 4 < text.size(); ++i) {
    flags[i] = (kHexDigits.find(text[1 + i / 4]) >> i % 4 & 1U) != 0;
  }
  return flags;
}

}  // namespace trainer
