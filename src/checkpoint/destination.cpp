#include "checkpoint/destination.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/drafts.h"
#include "base/error.h"

namespace trainer {
namespace {

namespace fs = std::filesystem;

struct OutputWords {
  const char* label;
  const char* denial;
};

const OutputWords& words_for(Destination::Kind kind) {
  static constexpr std::array<OutputWords, 5> kWords{
      {{"run", "was not written by a run"},
       {"predict", "does not hold predictions that trainer wrote"},
       {"export", "is not an earlier export"},
       {"pack", "is no pack that trainer wrote"},
       {"compare", "is not an earlier comparison"}}};
  return kWords.at(static_cast<std::size_t>(kind));
}

Path made_folder(const Path& folder) {
  if (folder.empty()) return ".";
  if (std::error_code failure; !fs::create_directories(folder, failure) && failure) {
    throw InputError(
        fmt::format("cannot make the folder {}: {}.", folder.string(), failure.message()),
        "Choose a place for --out that you can write to.");
  }
  return folder;
}

/// A result may lie in the folder of the data that it came from. So that it can be told from a
/// result that has become data, its label says what was read. No reader takes a run's files.
std::string label_for(const Path& folder, const Destination::Request& request) {
  const char* kind = words_for(request.kind).label;
  if (request.kind == Destination::Kind::run) return kind;
  Names read = request.arrays;
  for (const Path& input : request.inputs.folders()) read.push_back(fs::relative(input, folder));
  return fmt::format("{}:{:x}", kind, stable_hash(join(read)));
}

}  // namespace

Destination::Destination(const Path& folder, Request request)
    : folder_(made_folder(folder)),
      request_(std::move(request)),
      label_(label_for(folder_, request_)),
      manifest_(folder_) {
  remove_abandoned_drafts(folder_);
}

bool Destination::is_own(const Path& file) const {
  return manifest_.label_of(file).value_or("").starts_with(words_for(request_.kind).label);
}

bool Destination::has_earlier_output() const {
  return manifest_.lists(words_for(request_.kind).label);
}

void Destination::claim(const Path& file, bool is_own) {
  std::error_code missing;
  const fs::file_status status = fs::symlink_status(file, missing);
  if (!fs::exists(status)) return;
  const bool is_run = request_.kind == Kind::run;
  if (fs::is_directory(file, missing) || fs::is_other(status)) {
    throw InputError(fmt::format("{} is {}, where a file is to be written.", file.string(),
                                 fs::is_other(status) ? "a device or a pipe" : "a folder"),
                     "Choose another --out.");
  }
  if (inputs().has(file)) {
    throw InputError(fmt::format("{} is one of the inputs, and the {} would delete it.",
                                 file.string(), is_run ? "run" : "command"),
                     is_run ? "Choose another --out, or copy that file elsewhere and name the copy."
                            : "Choose another --out.");
  }
  const std::string label = is_own ? label_ : manifest_.label_of(file).value_or("");
  if (label == label_) return;
  if (inputs().has_in_a_folder(file)) {
    throw InputError(
        fmt::format("{} is one of the inputs: it belongs to a folder that is read.", file.string()),
        "Choose another --out. Not even --overwrite replaces such a file.");
  }
  if (request_.overwrite || label.starts_with(words_for(request_.kind).label)) return;
  // In a run's folder, --overwrite would cost the checkpoints too.
  throw InputError(
      fmt::format("{} {}, or has changed since.", file.string(), words_for(request_.kind).denial),
      is_run ? "Move it out of the folder, or choose another --out."
             : "Choose another --out, or pass --overwrite.");
}

void Destination::claim_folder() const {
  const auto is_hidden = [](const fs::directory_entry& entry) {
    return entry.path().filename().string().starts_with('.');
  };
  if (request_.overwrite || has_earlier_output() ||
      std::ranges::all_of(fs::directory_iterator(folder_), is_hidden)) {
    return;
  }
  throw InputError(
      fmt::format("{} is not empty, and {}.", folder_.string(), words_for(request_.kind).denial),
      "Choose another --out, or pass --overwrite.");
}

void Destination::commit(Replacement& replacement, const Path& file) {
  claim(file);
  manifest_.commit(replacement, file, label_);
}

void Destination::write(const Path& file, const std::function<void(const Path&)>& fill) {
  if (const Path folder = file.parent_path(); swept_.insert(folder).second) {
    remove_abandoned_drafts(folder);
  }
  Replacement replacement(file);
  fill(replacement.draft());
  commit(replacement, file);
}

void Destination::update(const Path& file, std::string_view contents) {
  Replacement replacement(file);
  File::create(replacement.draft()).write(contents);
  manifest_.commit(replacement, file, label_);
}

}  // namespace trainer
