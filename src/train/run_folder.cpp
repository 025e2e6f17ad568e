#include "train/run_folder.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "formats/yaml.h"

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

}  // namespace

RunFolder::RunFolder(const Job& job) : path_(job.out) {
  std::error_code missing;
  if (path_.empty() || !fs::exists(path_, missing)) return;
  if (!fs::is_directory(path_)) {
    throw InputError(fmt::format("--out {} is a file.", path_.string()),
                     "Name a folder for the run.");
  }
  if (!job.resume && !job.overwrite && !fs::is_empty(path_)) {
    throw InputError(
        fmt::format("{} is already in use: it is not empty.", path_.string()),
        "Pass --resume to continue there, --overwrite to start afresh, or choose another --out.");
  }
  if (fs::exists(job_file()) && File::open(job_file()).head(kJobHeader.size()) != kJobHeader) {
    throw InputError(
        fmt::format("{} is your own file, and the run would replace it.", job_file().string()),
        "Rename it, or choose another --out.");
  }
  lock_.emplace(path_);
  const auto is_start = [&](const Path& file) {
    return fs::equivalent(job.weights, file, missing);
  };
  const bool starts_afresh = job.overwrite || checkpoints().empty();
  if (starts_afresh &&
      std::ranges::any_of(std::array{last(), previous(), best(), keras_2(), keras_3()}, is_start)) {
    throw InputError(fmt::format("{} would delete {}, which this run starts from.",
                                 job.overwrite ? "--overwrite" : "the run", job.weights.string()),
                     "Choose another --out.");
  }
}

std::vector<Path> RunFolder::checkpoints() const {
  std::vector<Path> files{last(), previous(), best()};
  std::erase_if(files, [&](const Path& file) { return path_.empty() || !fs::exists(file); });
  return files;
}

void RunFolder::begin(const Job& job) {
  try {
    if (path_.empty()) path_ = new_numbered_folder();
    fs::create_directories(path_);
    if (!lock_) lock_.emplace(path_);
    const bool continues = job.resume && !checkpoints().empty();
    const std::array results{last(),    previous(), best(),   keras_2(),
                             keras_3(), history(),  report(), trace()};
    for (const Path& file : results) Replacement::remove_drafts(file);
    for (const Path& file : {summary(), job_file()}) Replacement::remove_drafts(file);
    replace_file(job_file(), std::string(kJobHeader) + to_yaml(job.settings));
    if (continues) return;
    fs::remove(summary());
    for (const Path& file : results) fs::remove(file);
    if (job.overwrite) fs::remove(log());
  } catch (const InputError&) {
    throw;
  } catch (const std::exception&) {
    throw InputError(current_error().what(),
                     "Choose a folder for --out that you can write to, with free space.");
  }
}

}  // namespace trainer
