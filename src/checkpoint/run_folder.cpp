#include "checkpoint/run_folder.h"

#include <fmt/format.h>

#include <algorithm>

#include "formats/yaml.h"
#include "interop/keras/export/files.h"

namespace trainer {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kJobHeader = "# The settings of this run, as trainer resolved them.\n";

Path new_numbered_folder() {
  const Path runs = "runs";
  fs::create_directories(runs);
  std::int64_t number = 0;
  for (const auto& entry : fs::directory_iterator(runs)) {
    number = std::max(number, parse_integer(entry.path().filename().string()).value_or(0));
  }
  // Creating is the test, so two jobs that start at once get different numbers.
  Path folder;
  do {
    folder = runs / fmt::format("{:03}", ++number);
  } while (!fs::create_directory(folder));
  return folder;
}

bool opens_as_checkpoint(const Path& file) {
  try {
    const CheckpointFile checkpoint(file);
  } catch (const NewerCheckpoint&) {
    return true;
  } catch (const InputError&) {
    return false;
  }
  return true;
}

bool is_resolved_job(const Path& file) {
  return fs::exists(file) && File::open(file).head(kJobHeader.size()) == kJobHeader;
}

void set_aside_as_damaged(const Path& file) {
  Path aside = Path(file) += ".damaged";
  for (int number = 2; fs::exists(fs::symlink_status(aside)); ++number) {
    aside = fmt::format("{}.damaged-{}", file.string(), number);
  }
  fs::rename(file, aside);
}

[[noreturn]] void refuse_used_folder(const Path& folder) {
  throw InputError(
      fmt::format("{} is already in use: it is not empty.", folder.string()),
      "Pass --resume to continue there, --overwrite to start afresh, or choose another --out.");
}

}  // namespace

RunFolder::RunFolder(Request request) : request_(std::move(request)), path_(request_.path) {
  std::error_code missing;
  if (path_.empty()) return;
  if (!fs::exists(path_, missing)) {
    // Such as new/../mine, which leads to a folder as soon as new is made.
    const Path meant = fs::weakly_canonical(path_, missing);
    if (!fs::exists(meant, missing)) return;
    path_ = meant;
  }
  if (!fs::is_directory(path_)) {
    throw InputError(fmt::format("--out {} is a file.", path_.string()),
                     "Name a folder for the run.");
  }
  open();
}

std::vector<Path> RunFolder::results() const {
  return {keras_2(), keras_3(), history(), summary(), report(), trace()};
}

void RunFolder::open() {
  if (!request_.resume && !request_.overwrite && !fs::is_empty(path_)) refuse_used_folder(path_);
  lock_.emplace(path_);
  destination_ = std::make_unique<Destination>(
      path_, Destination::Request{Destination::Kind::run, InputFiles(request_.inputs),
                                  request_.overwrite});

  // A run may lack its manifest: a copy can leave it behind, and earlier versions wrote none.
  const bool is_listed = destination_->has_earlier_output();
  const bool has_checkpoint = std::ranges::any_of(checkpoints(), opens_as_checkpoint);
  if (!is_listed && is_resolved_job(job_file()) && (has_checkpoint || fs::exists(log()))) {
    unlisted_ = results();
    std::erase_if(unlisted_, [&](const Path& file) {
      return !fs::is_regular_file(fs::symlink_status(file)) ||
             ((file == keras_2() || file == keras_3()) && !keras::was_exported(file));
    });
    unlisted_.push_back(job_file());
  }
  claim_job_file();
  for (const Path& file : results()) {
    destination_->claim(file, std::ranges::count(unlisted_, file) > 0);
  }
  // These two grow, so they have no checksum.
  for (const Path& file : {log(), events()}) {
    std::error_code missing;
    destination_->claim(
        file, is_listed || has_checkpoint || !unlisted_.empty() || fs::is_empty(file, missing));
  }
}

void RunFolder::claim_job_file() {
  if (fs::exists(job_file()) && !is_resolved_job(job_file())) {
    throw InputError(
        fmt::format("{} is your own file, and the run would replace it.", job_file().string()),
        "Rename it, or choose another --out.");
  }
  if (!destination_->inputs().has(job_file())) {
    return destination_->claim(job_file(), !unlisted_.empty());
  }
  // A resumed run goes on from its own job.yaml, and notes there the flags that it was given.
  keeps_job_file_ = !request_.resume || (unlisted_.empty() && !destination_->is_own(job_file()));
}

void RunFolder::claim_checkpoints() {
  for (const Path& file : {last(), previous(), best()}) {
    if (request_.resume && file == last() && damaged_.empty() && fs::exists(file)) continue;
    destination_->claim(file, std::ranges::count(damaged_, file) > 0 || opens_as_checkpoint(file));
  }
}

std::vector<Path> RunFolder::checkpoints() const {
  std::vector<Path> files{last(), previous(), best()};
  std::erase_if(files, [&](const Path& file) { return path_.empty() || !fs::exists(file); });
  return files;
}

std::optional<CheckpointFile> RunFolder::newest_sound_checkpoint(Log& messages) {
  std::optional<InputError> first_damage;
  for (const Path& path : checkpoints()) {
    try {
      CheckpointFile file(path);
      file.verify();
      if (first_damage) {
        messages.note(fmt::format("{} is damaged, so the run goes back to {}: {}",
                                  damaged_[0].string(), path.string(), first_damage->what()));
      }
      return file;
    } catch (const NewerCheckpoint&) {
      throw;
    } catch (const InputError& error) {
      damaged_.push_back(path);
      if (!first_damage) first_damage = error;
    }
  }
  if (!first_damage) return std::nullopt;
  throw InputError(
      fmt::format("every checkpoint in {} is damaged: {}", path_.string(), first_damage->what()),
      "Restore one from a backup, or start afresh with --overwrite.");
}

void RunFolder::begin(const Config& job, Log& messages) {
  try {
    if (path_.empty()) path_ = new_numbered_folder();
    fs::create_directories(path_);
    if (!lock_) {
      open();
      // Another job has been here since this one looked.
      if (!request_.overwrite && !checkpoints().empty()) refuse_used_folder(path_);
    }
    claim_checkpoints();

    const bool continues = request_.resume && !checkpoints().empty();
    std::vector<Path> files = results();
    files.insert(files.end(), {last(), previous(), best()});
    for (const Path& file : files) Replacement::remove_drafts(file);
    Replacement::remove_drafts(job_file());
    if (!unlisted_.empty()) destination_->adopt(unlisted_);
    const std::string settings = std::string(kJobHeader) + to_yaml(job);
    if (!keeps_job_file_) {
      destination_->update(job_file(), settings);
    } else if (File::open(job_file()).head(settings.size() + 1) != settings) {
      messages.note(fmt::format(
          "{} is this job's own file, so it stays as it is and lacks this launch's flags.",
          job_file().string()));
    }
    for (const Path& file : damaged_) set_aside_as_damaged(file);
    if (continues) return;
    for (const Path& file : files) fs::remove(file);
    if (fs::is_directory(events().parent_path())) fs::remove(events());
    if (request_.overwrite) fs::remove(log());
  } catch (const InputError&) {
    throw;
  } catch (const std::exception&) {
    throw InputError(current_error().what(),
                     "Choose a folder for --out that you can write to, with free space.");
  }
}

}  // namespace trainer
