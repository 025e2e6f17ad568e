#include "data/sources/own_results.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "base/error.h"
#include "formats/images/image.h"
#include "formats/manifest.h"

namespace trainer {
namespace {

namespace fs = std::filesystem;

/// The names of the files and folders in paths and patterns.
std::set<std::string> parts_of_paths(const Names& paths) {
  std::set<std::string> parts;
  for (const std::string& path : paths) {
    for (const Path& part : Path(path)) parts.insert(part.string());
  }
  return parts;
}

/// These have no checksum: they grow, or carry their own proof.
bool is_name_in_a_run(const std::string& name) {
  constexpr std::array<std::string_view, 5> kNames{"last.h5", "previous.h5", "best.h5", "train.log",
                                                   "tensorboard"};
  return std::ranges::count(kNames, name) > 0;
}

class OwnResults {
 public:
  OwnResults(const Path& root, const SourceOptions& options)
      : root_((root / "").parent_path()),
        inputs_(parts_of_paths(options.inputs)),
        targets_(parts_of_paths(options.targets)),
        wants_targets_(options.target_count > 0) {
    targets_.merge(parts_of_paths(options.weights));
    is_root_meant_ = holds_only_results(root_);
  }

  bool has(const fs::directory_entry& entry) {
    met_prediction_ = false;
    if (is_root_meant_ || !is_result(entry)) return false;
    const Path relative = entry.path().lexically_relative(root_);
    left_out_.insert(relative);
    if (std::error_code gone; met_prediction_ && entry.is_directory(gone)) {
      predicted_folders_.insert(*relative.begin());
    }
    return true;
  }

  Names remarks() const {
    if (left_out_.empty()) return {};
    const std::string first = left_out_.begin()->string();
    const std::size_t more = left_out_.size() - 1;
    return {fmt::format("Left out {}{}, which trainer wrote.", in_quotes(first),
                        more == 0 ? "" : fmt::format(" and {} more", more))};
  }

  /// For a refusal, which they may have caused.
  std::string advice() const {
    std::string text = "\n" + join(remarks());
    if (!wants_targets_ || predicted_folders_.empty()) return text;
    return text + " To learn from predictions, name them: --targets " +
           shell_word(predicted_folders_.begin()->string());
  }

 private:
  struct Listed {
    Path folder;
    std::shared_ptr<const Manifest> manifest;
  };

  /// Those of `folder` and of the folders above it, up to the root.
  const std::vector<Listed>& manifests_for(const Path& folder) {
    if (folder == last_folder_) return chain_;
    last_folder_ = folder;
    chain_.clear();
    for (Path above = folder; above.native().size() >= root_.native().size();
         above = above.parent_path()) {
      if (std::error_code missing; fs::exists(above / Manifest::kName, missing)) {
        std::shared_ptr<const Manifest>& manifest = manifests_[above];
        if (!manifest) manifest = std::make_shared<const Manifest>(above);
        chain_.push_back({above, manifest});
      }
      if (above == above.parent_path()) break;
    }
    return chain_;
  }

  /// Predictions below a folder of inputs are never meant as more inputs.
  bool is_named(const Path& file, const Path& written_to) const {
    const auto is_given = [&](const Path& name) {
      return inputs_.contains(name.string()) || targets_.contains(name.string());
    };
    if (!has_image_extension(file.native())) {
      if (is_given(file.filename()) || is_given(file.stem())) return true;
      if (written_to == root_) return false;
    }
    if (written_to == root_ || is_given(written_to.filename())) return true;
    const Path relative = written_to.lexically_relative(root_);
    return std::any_of(relative.begin(), relative.end(),
                       [&](const Path& part) { return targets_.contains(part.string()); });
  }

  bool is_listed(const Path& file) {
    return std::ranges::any_of(manifests_for(file.parent_path()), [&](const Listed& listed) {
      if (listed.folder == file.parent_path() && is_name_in_a_run(file.filename().string())) {
        if (listed.manifest->lists("run")) return true;
      }
      if (is_named(file, listed.folder)) return false;
      const std::string label = listed.manifest->label_of(file).value_or("");
      met_prediction_ |= label.starts_with("predict");
      return !label.empty() && !label.starts_with("pack");  // A pack is data.
    });
  }

  /// A link is not followed, as it may lead in a circle.
  bool is_result(const fs::directory_entry& entry) {
    std::error_code broken;
    return is_listed(entry.path()) || (entry.is_directory(broken) && !entry.is_symlink(broken) &&
                                       holds_only_results(entry.path()));
  }

  bool holds_only_results(const Path& folder) {
    if (manifests_for(folder).empty()) return false;
    std::error_code failure;
    bool has_any = false;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder, failure)) {
      if (entry.path().filename().native().starts_with('.')) continue;
      if (!is_result(entry)) return false;
      has_any = true;
    }
    return has_any;
  }

  Path root_;
  std::set<std::string> inputs_, targets_;
  bool wants_targets_;
  bool met_prediction_ = false;
  bool is_root_meant_ = false;  ///< There is nothing else in it.
  std::map<Path, std::shared_ptr<const Manifest>> manifests_;
  std::optional<Path> last_folder_;
  std::vector<Listed> chain_;
  std::set<Path> left_out_, predicted_folders_;
};

}  // namespace

Names without_own_results(const Path& folder, const SourceOptions& options,
                          const std::function<void(const SourceOptions&)>& open) {
  const auto results = std::make_shared<OwnResults>(folder, options);
  SourceOptions aware = options;
  aware.is_result = [results](const fs::directory_entry& entry) { return results->has(entry); };
  try {
    open(aware);
  } catch (const InputError& error) {
    if (results->remarks().empty()) throw;
    throw InputError(error.what(), error.remedy() + results->advice());
  }
  return results->remarks();
}

}  // namespace trainer
