#include "data/sources/files/pattern_search.h"

#include <fmt/format.h>

#include <set>

#include "data/sources/files/proposals.h"
#include "data/sources/images/image_folder.h"
#include "data/sources/names.h"

namespace trainer {
namespace {

using WantedList = std::vector<WantedFiles>;

FileList files_in_reach(const Path& folder, const WantedList& wanted,
                        const SourceOptions& options) {
  const auto enters = [&](const std::string& relative) {
    return std::ranges::any_of(
        wanted, [&](const WantedFiles& one) { return one.pattern.may_match_within(relative); });
  };
  return FileTree(folder, options, enters).samples;
}

FileList files_matching(const PathPattern& pattern, const FileList& files) {
  return files.where([&](std::string_view name) { return pattern.match(name).has_value(); });
}

/// Whether a file lies among the inputs, and is neither one of them nor named after one.
bool has_strangers(const FoundFiles& found) {
  const FileList& inputs = found.matching.files[0].files;
  const FileList& others = found.matching.unmatched;
  const PathPattern& pattern = found.wanted[0].pattern;
  const std::optional<std::size_t> id = pattern.field("id");
  std::set<std::string_view> folders, ids;
  for (std::int64_t i = 0; i < inputs.size(); ++i) {
    folders.insert(folder_of(inputs.name(i)));
    if (id) ids.insert(pattern.match(inputs.name(i)).value()[*id]);
  }
  const PathPattern around_id("*{id}*");
  for (std::int64_t i = 0; i < others.size(); ++i) {
    if (!folders.contains(folder_of(others.name(i)))) continue;
    const auto is_known = [&](const PathPattern::Values& values) {
      return ids.contains(values[0]);
    };
    if (!around_id.match(others.name(i), is_known)) return true;
  }
  return false;
}

class FileSearch {
 public:
  FileSearch(const Path& folder, std::size_t input_count, const SourceOptions& options)
      : folder_(folder), input_count_(input_count), options_(options) {}

  std::optional<FoundFiles> run(WantedList wanted) {
    const PathPattern& leader = wanted[0].pattern;
    const bool adapts = options_.purpose != Purpose::training;
    if (adapts && options_.insists_on_inputs) {
      parts_ = {leader.part().value_or(Purpose::training)};
    } else if (adapts) {
      parts_ = parts_in_turn(options_.purpose);
    }
    std::erase(parts_, Purpose::training);
    while (true) {
      for (const Purpose part : parts_) {
        const std::optional<WantedList> moved = moved_to(wanted, part);
        if (moved && fits(*moved)) return std::move(found_);
      }
      if (fits(wanted)) return std::move(found_);
      if (!adapts || options_.insists_on_inputs || !drop_first_folders(wanted)) break;
    }
    return std::move(incomplete_);
  }

 private:
  /// Nothing unless the inputs move, or were named for that part.
  std::optional<WantedList> moved_to(WantedList wanted, Purpose part) const {
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      if (i < input_count_ ? options_.insists_on_inputs : options_.insists_on_targets) continue;
      const std::optional<PathPattern> moved = wanted[i].pattern.moved_to(part);
      if (!moved && i == 0) return std::nullopt;
      if (moved) wanted[i].pattern = *moved;
    }
    return wanted;
  }

  /// False if that changes nothing, or makes two patterns one.
  static bool drop_first_folders(WantedList& wanted) {
    if (!wanted[0].pattern.without_first_folder()) return false;
    for (WantedFiles& one : wanted) {
      one.pattern = one.pattern.without_first_folder().value_or(one.pattern);
    }
    // masks/{id}.png must not claim the images of a folder that has no masks.
    std::erase_if(wanted, [leader = wanted[0].pattern](const WantedFiles& one) {
      return one.count == WantedFiles::Count::none && one.pattern.letters() <= leader.letters();
    });
    std::set<std::string> texts;
    for (const WantedFiles& one : wanted) texts.insert(one.pattern.text());
    return texts.size() == wanted.size();
  }

  bool fits(const WantedList& wanted) {
    if (!wanted[0].pattern.part()) {
      const FolderListing top(folder_, options_);
      const std::optional<std::string> part = top.part_folder(options_.purpose);
      if (part && fits_within(folder_ / *part, wanted)) {
        found_.value().has_validation = top.has_validation_folder();
        return true;
      }
    }
    return fits_within(folder_, wanted);
  }

  bool fits_within(const Path& folder, const WantedList& wanted) {
    FileList files = files_in_reach(folder, wanted, options_);
    const FileList leaders = files_matching(wanted[0].pattern, files);
    if (leaders.size() == 0) return false;
    bool has_validation = false;
    // A wildcard may stand for train, val and test.
    if (const OnePart part(leaders, options_.purpose);
        !part.has_files_of_no_part && part.files.size() < leaders.size()) {
      has_validation = part.has_validation;
      files = OnePart(files, options_.purpose).files;
    }
    FoundFiles found{wanted, Matching(files, wanted), has_validation};
    if (found.matching.samples() == 0) {
      if (!incomplete_) incomplete_ = std::move(found);
      return false;
    }
    const bool is_optional =
        options_.target_count == 0 && !options_.insists_on_inputs && input_count_ == 1;
    if (is_optional && has_strangers(found)) return false;
    if (found.matching.orphans.size() > 0) refuse_other_extensions(files, found);
    found.has_validation = has_validation || has_validation_files(folder, wanted[0].pattern);
    found_ = std::move(found);
    return true;
  }

  bool has_validation_files(const Path& folder, const PathPattern& leader) const {
    const std::optional<PathPattern> moved = leader.moved_to(Purpose::validation);
    if (options_.purpose != Purpose::training || !moved) return false;
    return files_matching(*moved, files_in_reach(folder, {{*moved}}, options_)).size() > 0;
  }

  static void refuse_other_extensions(const FileList& files, const FoundFiles& found) {
    WantedList loose = found.wanted;
    loose[0].pattern = loose[0].pattern.with_any_extension();
    const Matching matching(files, loose);
    const std::int64_t more = matching.samples() - found.matching.samples();
    if (more <= 0 || !matching.clash.empty()) return;
    throw LayoutError(
        fmt::format("the pattern {} misses {} with another extension.",
                    in_quotes(found.wanted[0].pattern.text()), counted(more, "sample")),
        "End it in .* to take them all.");
  }

  const Path& folder_;
  std::size_t input_count_;
  const SourceOptions& options_;
  std::vector<Purpose> parts_;  ///< Those to try before the patterns as they are.
  std::optional<FoundFiles> found_, incomplete_;
};

}  // namespace

std::optional<FoundFiles> find_files(const Path& folder, const std::vector<WantedFiles>& wanted,
                                     std::size_t input_count, const SourceOptions& options) {
  return FileSearch(folder, input_count, options).run(wanted);
}

}  // namespace trainer
