#include <set>

#include "data/shapes.h"
#include "data/sources/files/family_roles.h"
#include "data/sources/files/matching.h"
#include "data/sources/files/proposals.h"
#include "data/sources/names.h"

namespace trainer {
namespace {

using SortedMembers = std::vector<SortedFamilies::Member>;

Names patterns_of(const SortedMembers& members) {
  Names patterns;
  for (const auto& member : members) patterns.push_back(member.family.pattern);
  return patterns;
}

/// Patterns for a job, and what comes of them.
struct TriedPatterns {
  TriedPatterns(const FileList& all, Names input_patterns, Names target_patterns)
      : inputs(std::move(input_patterns)),
        targets(std::move(target_patterns)),
        matching(all, wanted()) {}

  std::vector<WantedFiles> wanted() const {
    std::vector<WantedFiles> all;
    for (const std::string& text : inputs) all.push_back({PathPattern(text)});
    for (const std::string& text : targets) {
      all.push_back({PathPattern(text), WantedFiles::Count::several});
    }
    return all;
  }

  /// A looser pattern also takes files that belong to no sample, or to the wrong one.
  bool is_no_worse_than(const TriedPatterns& other) const {
    if (!matching.clash.empty()) return false;
    return !other.matching.clash.empty() ||
           (matching.samples() >= other.matching.samples() &&
            matching.lacking.size() <= other.matching.lacking.size());
  }

  Names inputs, targets;
  Matching matching;
};

/// `*` also reaches folders of another depth.
std::string with_star_for_folders(std::string text) {
  for (const std::string field : {"{folder}", "{folder2}", "{folder3}"}) {
    const std::size_t at = text.find(field + '/');
    if (at == std::string::npos || text.find(field) != text.rfind(field)) continue;
    const bool follows_star = at >= 2 && text.compare(at - 2, 2, "*/") == 0;
    text.replace(at, field.size() + 1, follows_star ? "" : "*/");
  }
  for (std::size_t at = 0; (at = text.find("*/*/")) != std::string::npos;) text.erase(at, 2);
  return text;
}

/// Those within "train", such as a city, which the other parts name otherwise.
Names folders_within_part(const std::string& pattern) {
  const Names folders = split(folder_of(pattern), '/');
  const auto part = std::ranges::find_if(
      folders, [](const std::string& name) { return part_named(lower_case(name)).has_value(); });
  return {part, folders.end()};
}

/// Puts * for each of those folders that all patterns spell out alike.
Names with_common_folders_free(Names patterns, const Names& folders) {
  for (const std::string& name : folders) {
    const auto place = [&](const std::string& text) { return ('/' + text).find('/' + name + '/'); };
    const auto has_it = [&](const std::string& text) { return place(text) != std::string::npos; };
    if (PathPattern::is_pattern(name) || PartName(name).part ||
        !std::ranges::all_of(patterns, has_it)) {
      continue;
    }
    for (std::string& text : patterns) {
      text = with_star_for_folders(text.replace(place(text), name.size(), "*"));
    }
  }
  return patterns;
}

std::string with_star_for_extension(const std::string& text) {
  return PathPattern(text).with_any_extension().text();
}

/// Ever looser ways to take an image's further masks: {id}_mask*, {id}_*, {id}*.
Names looser_masks(const std::string& pattern) {
  const std::string stem(pattern.ends_with(".*") ? pattern.substr(0, pattern.size() - 2)
                                                 : sample_stem(pattern));
  const std::size_t tail = std::max(stem.rfind('}') + 1, stem.rfind('/') + 1);
  Names looser;
  for (const std::size_t kept : {stem.find_last_not_of("0123456789*") + 1, tail + 1, tail}) {
    if (kept > stem.size() || stem[kept - (kept > 0 ? 1 : 0)] == '*') continue;
    looser.push_back(stem.substr(0, kept) + '*' + pattern.substr(stem.size()));
  }
  return looser;
}

/// The one pattern for two that differ in one place, such as leftMask and rightMask.
std::string joined_pattern(const std::string& one, const std::string& other) {
  const auto start = std::ranges::mismatch(one, other).in1 - one.begin();
  const auto most = std::min(std::ssize(one), std::ssize(other)) - start;
  const auto end = std::mismatch(one.rbegin(), one.rbegin() + most, other.rbegin()).first;
  const std::string between(one.begin() + start, end.base());
  if (between.find_first_of("{}/.") != std::string::npos) return "";
  return one.substr(0, start) + '*' + std::string(end.base(), one.end());
}

class MaskProposer {
 public:
  MaskProposer(const FileList& files, const SourceOptions& options, const SortedFamilies& sorted,
               Proposals& proposals)
      : files_(files), options_(options), proposals_(proposals), sorted_(sorted) {}

  std::int64_t most_samples = 0;  ///< Of any line.

  void propose() {
    if (options_.target_count == 0) return propose_inputs_alone();
    if (sorted_.masks.empty()) return propose_images_as_targets();
    const std::vector<Names> targets = choices_of_masks();
    for (const Names& inputs : choices_of_inputs(sorted_.images)) {
      for (const Names& masks : targets) add(with_all_masks(widened({files_, inputs, masks})));
    }
  }

 private:
  void propose_inputs_alone() {
    if (sorted_.images.empty()) return;
    for (const Names& inputs : choices_of_inputs(sorted_.images)) {
      add(widened({files_, inputs, {}}));
    }
  }

  /// Names cannot tell the noisy from the clean.
  void propose_images_as_targets() {
    constexpr std::size_t kMostToChooseFrom = 4;
    if (!options_.targets_are_values || sorted_.images.size() > kMostToChooseFrom) return;
    for (std::size_t k = 0; k < sorted_.images.size(); ++k) {
      SortedMembers others = sorted_.images;
      others.erase(others.begin() + static_cast<std::ptrdiff_t>(k));
      for (const Names& inputs : choices_of_inputs(others)) {
        add(widened({files_, inputs, {sorted_.images[k].family.pattern}}));
      }
    }
  }

  /// As many families as fill the model's inputs or channels, or else each on its own.
  std::vector<Names> choices_of_inputs(const SortedMembers& images) const {
    const std::vector<Shape>& shapes = options_.input_shapes;
    const Names all = patterns_of(images);
    if (shapes.empty() || shapes.size() == all.size()) return {all};
    if (shapes.size() > all.size()) return {};
    if (shapes.size() > 1) return {{all.begin(), all.begin() + std::ssize(shapes)}};
    std::int64_t channels = 0;
    for (std::size_t i = 0; i < images.size() && is_spatial(shapes[0]); ++i) {
      const Shape& found = images[i].looks.shape;
      channels += found.size() == shapes[0].size() ? found.back() : 1;
      if (i == 0 || channels != shapes[0].back()) continue;
      return {{all.begin(), all.begin() + static_cast<std::ptrdiff_t>(i) + 1}};
    }
    std::vector<Names> each;
    for (const std::string& pattern : all) each.push_back({pattern});
    return each;
  }

  SortedMembers likeliest_masks() const {
    SortedMembers masks = sorted_.masks;
    const auto prefer = [&](const auto& is_meant) {
      if (std::ranges::any_of(masks, is_meant)) std::erase_if(masks, std::not_fn(is_meant));
    };
    prefer([&](const auto& one) {
      return is_named_for_objects(one.family.pattern) == (options_.mask_use == MaskUse::objects);
    });
    // Beside class numbers, colours are a preview.
    prefer([](const auto& one) { return one.looks.is_flat && !one.looks.is_coloured; });
    return masks;
  }

  std::vector<Names> choices_of_masks() {
    const SortedMembers masks = likeliest_masks();
    const Names all = patterns_of(masks);
    proposals_.kinds_of_masks = all.size();
    if (all.size() == options_.target_count) return {all};
    if (options_.target_count > 1) return {};
    std::string joined = all[0];
    for (const std::string& other : all) {
      if (!joined.empty() && other != all[0]) joined = joined_pattern(joined, other);
    }
    // Masks that differ only in their numbers are pieces of one.
    const auto is_numbered = [&](const std::string& one) {
      const bool has_number = one.find('*', folder_of(one).size()) != std::string::npos;
      return folder_of(one) == folder_of(all[0]) &&
             (has_number || without_digits(one) == without_digits(all[0]));
    };
    if (!joined.empty() && std::ranges::all_of(all, is_numbered)) return {{joined}};
    const bool are_binary =
        std::ranges::all_of(masks, [](const auto& one) { return one.looks.is_binary; });
    if (are_binary && options_.mask_use == MaskUse::overlapping_labels &&
        options_.target_shapes[0].back() == std::ssize(all)) {
      return {all};
    }
    std::vector<Names> choices;
    for (const std::string& pattern : all) choices.push_back({pattern});
    if (are_binary && !joined.empty()) choices.push_back({joined});
    return choices;
  }

  TriedPatterns with_folders_free(const TriedPatterns& strict, const Names& folders) const {
    Names all = strict.inputs;
    all.insert(all.end(), strict.targets.begin(), strict.targets.end());
    all = with_common_folders_free(all, folders);
    const auto first_target = all.begin() + std::ssize(strict.inputs);
    return {files_, {all.begin(), first_target}, {first_target, all.end()}};
  }

  TriedPatterns widened(TriedPatterns best) const {
    const auto changed = [](Names names, const auto& change) {
      std::ranges::transform(names, names.begin(), change);
      return names;
    };
    TriedPatterns starred(files_, changed(best.inputs, with_star_for_folders),
                          changed(best.targets, with_star_for_folders));
    if (starred.is_no_worse_than(best)) best = std::move(starred);
    // Without masks, a * would take them for images.
    if (!best.targets.empty()) {
      TriedPatterns portable = with_folders_free(best, folders_within_part(best.inputs[0]));
      if (portable.is_no_worse_than(best)) best = std::move(portable);
    }
    // The data may be of several depths.
    TriedPatterns wide = with_folders_free(best, split(folder_of(best.inputs[0]), '/'));
    if (wide.matching.clash.empty() && wide.matching.samples() > best.matching.samples()) {
      best = std::move(wide);
    }
    for (const int sides : {1, 2, 3}) {
      TriedPatterns loose(
          files_, (sides & 1) != 0 ? changed(best.inputs, with_star_for_extension) : best.inputs,
          (sides & 2) != 0 ? changed(best.targets, with_star_for_extension) : best.targets);
      if (loose.is_no_worse_than(best) && loose.matching.samples() > best.matching.samples()) {
        best = std::move(loose);
      }
    }
    return best;
  }

  TriedPatterns with_all_masks(TriedPatterns best) const {
    if (best.targets.size() != 1) return best;
    for (const std::string& pattern : looser_masks(best.targets[0])) {
      TriedPatterns loose(files_, best.inputs, {pattern});
      if (loose.is_no_worse_than(best) && adds_only_masks(loose, best)) best = std::move(loose);
    }
    return best;
  }

  /// It must add some, and none of another family.
  bool adds_only_masks(const TriedPatterns& loose, const TriedPatterns& strict) const {
    const PathPattern known(strict.targets[0]);
    const FileList& files = loose.matching.files.back().files;
    std::set<Path> added;
    for (std::int64_t i = 0; i < files.size(); ++i) {
      if (!known.match(files.name(i))) added.insert(files.path(i));
    }
    const auto is_taken = [&](const auto& one) { return added.contains(one.family.examples[0]); };
    return !added.empty() && std::ranges::none_of(sorted_.images, is_taken) &&
           std::ranges::none_of(sorted_.masks, is_taken) &&
           Looks({*added.begin(), *added.rbegin()}).is_flat;
  }

  void add(const TriedPatterns& tried) {
    constexpr std::size_t kMostLines = 8;
    const Matching& matching = tried.matching;
    if (!matching.clash.empty() || matching.samples() == 0) return;
    std::string line = "--inputs " + shell_word(join(tried.inputs, ","));
    if (!tried.targets.empty()) line += " --targets " + shell_word(join(tried.targets, ","));
    if (!matching.lacking.empty()) line += " --skip-bad-samples";
    most_samples = std::max(most_samples, matching.samples());
    Names& lines = proposals_.lines;
    proposals_.leaves_samples_out =
        !matching.lacking.empty() && (lines.empty() || proposals_.leaves_samples_out);
    if (lines.size() < kMostLines && !is_among(line, lines)) lines.push_back(line);
  }

  const FileList& files_;
  const SourceOptions& options_;
  Proposals& proposals_;
  const SortedFamilies& sorted_;
};

}  // namespace

void propose_masks(const FileList& files, const SourceOptions& options, Proposals& proposals) {
  const Proposals none = proposals;
  std::int64_t most_samples = 0;
  // Once its patterns have been loosened, a less likely reading may take more samples.
  for (const SortedFamilies& sorted : SortedFamilies::among(files, options)) {
    Proposals own = none;
    MaskProposer proposer(files, options, sorted, own);
    proposer.propose();
    if (proposer.most_samples <= most_samples) continue;
    most_samples = proposer.most_samples;
    proposals = own;
  }
}

}  // namespace trainer
