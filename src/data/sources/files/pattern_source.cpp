// Samples whose files --inputs, --targets and --sample-weights name by path patterns.

#include <fmt/format.h>

#include "data/sources/classes.h"
#include "data/sources/files/family_roles.h"
#include "data/sources/files/file_entries.h"
#include "data/sources/files/pattern_search.h"
#include "data/sources/files/proposals.h"
#include "data/sources/names.h"
#include "data/sources/sources.h"

namespace trainer {
namespace {

/// Among patterns, a folder's name stands for all files in it.
PathPattern pattern_for_name(const std::string& name) {
  if (PathPattern::is_pattern(name)) return PathPattern(name);
  return PathPattern(name + (name.ends_with('/') ? "" : "/") + "**/{id}.*");
}

class PatternSource {
 public:
  PatternSource(const Path& folder, const SourceOptions& options)
      : options_(options),
        source_{.path = folder},
        leader_(pattern_for_name(options.inputs.front())),
        targets_(options.targets) {
    for (const char* name : {"class", "label"}) {
      if (targets_.empty() && leader_.field(name)) targets_ = {name};
    }
    for (const std::string& name : options.inputs) want(name, WantedFiles::Count::one);
    input_count_ = wanted_.size();
    for (std::size_t k = 0; k < targets_.size(); ++k) {
      const bool are_masks =
          target_use(k).content == Content::masks && !wants_flat_targets(options);
      want(targets_[k], options.target_count == 0 ? WantedFiles::Count::none
                        : are_masks               ? WantedFiles::Count::several
                                                  : WantedFiles::Count::one);
    }
  }

  std::optional<Source> open() {
    std::optional<FoundFiles> found;
    if (options_.target_count > 0 && !options_.weights.empty()) found = find_with_weights();
    if (!found) found = find_files(source_.path, wanted_, input_count_, options_);
    if (!found) return std::nullopt;
    require_samples(*found);
    found_ = std::move(*found);
    source_.has_validation = found_.has_validation;
    remark_on_rest();
    if (options_.target_count > 0) leave_masks_out_of_classes();
    add_arrays();
    add_groups();
    return std::move(source_);
  }

 private:
  FileUse target_use(std::size_t k) const { return FileUse::target(options_, targets_[k], k); }

  /// A target may be a field of the first input's path, or that input itself.
  bool is_own_array(const std::string& name) const {
    return !leader_.field(name) && name != "x" && name != "same" && name != "different";
  }

  void want(const std::string& name, WantedFiles::Count count) {
    if ((!names_.empty() && !is_own_array(name)) || is_among(name, names_)) return;
    names_.push_back(name);
    wanted_.push_back({pattern_for_name(name), count});
  }

  /// Validation data may lack them.
  std::optional<FoundFiles> find_with_weights() {
    const std::size_t without = wanted_.size();
    for (const std::string& name : options_.weights) want(name, WantedFiles::Count::one);
    std::optional<FoundFiles> found = find_files(source_.path, wanted_, input_count_, options_);
    if (options_.purpose == Purpose::validation && (!found || !is_held_out(*found))) {
      wanted_.erase(wanted_.begin() + static_cast<std::ptrdiff_t>(without), wanted_.end());
      names_.resize(without);
      return std::nullopt;
    }
    weights_ = options_.weights;
    return found;
  }

  bool is_held_out(const FoundFiles& found) const {
    const FileList& files = found.matching.files[0].files;
    return files.size() > 0 &&
           (leader_.part() != Purpose::training || !leader_.match(files.name(0)));
  }

  void require_samples(const FoundFiles& found) {
    const Matching& matching = found.matching;
    if (!matching.clash.empty()) {
      throw LayoutError(matching.clash,
                        "Tell them apart with one more field in each pattern, such as "
                        "{folder}/{id}.png, or give each channel a pattern of its own.");
    }
    if (matching.samples() == 0) {
      throw LayoutError(
          matching.lacking.empty() ? "the patterns leave no input." : matching.lacking[0],
          "Correct the patterns: {id} must be the same text in all files of a sample.");
    }
    if (!matching.lacking.empty() && !options_.skip_bad_samples) {
      throw LayoutError(matching.lacking[0],
                        "Add or rename it, or pass --skip-bad-samples to leave the sample out.");
    }
    source_.skipped = matching.lacking;
    if (options_.target_count == 0 || !targets_.empty() || options_.input_shapes.empty()) return;
    throw LayoutError(
        fmt::format("the files {} have no targets.", in_quotes(leader_.text())),
        "Name them with --targets: a pattern, or a field of the path such as {class}.");
  }

  void remark_on_rest() {
    const auto remark = [&](const FileList& files, const char* why) {
      if (files.size() == 0) return;
      source_.remarks.push_back(fmt::format("Ignored {} {}, such as {}.",
                                            counted(files.size(), "file"), why,
                                            in_quotes(files.name(0))));
    };
    remark(found_.matching.orphans, "without an image");
    remark(found_.matching.unmatched, "that no pattern matches");
  }

  const FileList& leaders() const { return found_.matching.files[0].files; }

  /// Numbers the field's values in the order in which they come.
  std::vector<std::int32_t> values_of(const std::string& field, Numbering& values) const {
    const PathPattern& pattern = found_.wanted[0].pattern;
    const std::size_t place = pattern.field(field).value();
    std::vector<std::int32_t> numbers;
    for (std::int64_t i = 0; i < leaders().size(); ++i) {
      const PathPattern::Values found = pattern.match(leaders().name(i)).value();
      numbers.push_back(values.number_of(std::string(found[place])));
    }
    return numbers;
  }

  void leave_masks_out_of_classes() {
    if (wanted_.size() > 1 || targets_.empty() || !leader_.field(targets_[0])) return;
    Numbering classes;
    found_.matching.files[0].files = leaders().select(
        without_masks(leaders(), values_of(targets_[0], classes), options_, source_.remarks));
  }

  ArrayEntry entry_of_field(const std::string& name, bool is_quantity) const {
    Numbering texts;
    const std::vector<std::int32_t> places = values_of(name, texts);
    std::vector<float> by_text;
    Names classes;
    if (is_quantity) {
      for (const std::string& text : texts.names()) by_text.push_back(number_in(name, text));
    } else {
      const bool own = draws_pairs(options_, input_count_) || options_.target_count > 1;
      const ClassList list(texts.names(), own ? Names{} : options_.classes, source_.path);
      by_text.assign(list.number_of_found.begin(), list.number_of_found.end());
      classes = list.names;
      require_two_classes(name, classes);
    }
    std::vector<float> numbers(places.size());
    std::ranges::transform(places, numbers.begin(), [&](auto place) { return by_text[place]; });
    ArrayEntry entry = number_entry(name, std::move(numbers));
    entry.content = is_quantity ? Content::numbers : Content::labels;
    entry.classes = classes;
    return entry;
  }

  void require_two_classes(const std::string& name, const Names& classes) const {
    if (classes.size() > 1 || options_.purpose != Purpose::training) return;
    throw LayoutError(fmt::format("the field {} is {} in every file of {}.", in_quotes(name),
                                  in_quotes(classes[0]), source_.path.string()),
                      "Put it where the paths name their classes.");
  }

  float number_in(const std::string& field, const std::string& text) const {
    if (const std::optional<double> number = parse_number(text)) return static_cast<float>(*number);
    throw InputError(fmt::format("the field {} is {} in a file of {}, which is not a number.",
                                 in_quotes(field), in_quotes(text), source_.path.string()),
                     "A field takes as much as it can. Spell out what follows it, as in "
                     "{age}_*_*.jpg, or use a loss on classes.");
  }

  std::string add_array(const std::string& name, const FileUse& use, bool is_quantity) {
    if (!is_among(name, names_) && !leader_.field(name)) return source_.arrays[0].name;
    ArrayEntry entry;
    if (is_among(name, names_)) {
      const std::size_t i = std::ranges::find(names_, name) - names_.begin();
      const FileGroups& files = found_.matching.files[i];
      entry =
          file_entry(found_.wanted[i].pattern.text_for(files.files.name(0)), files, use, leaders());
    } else {
      entry = entry_of_field(name, is_quantity);
    }
    if (source_.find(entry.name) == nullptr) source_.arrays.push_back(entry);
    return entry.name;
  }

  void add_arrays() {
    const Names& inputs = options_.inputs;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      source_.inputs.push_back(add_array(inputs[i], FileUse::input(options_, i), true));
    }
    if (options_.target_count == 0) return;
    const bool are_numbers = options_.targets_are_values && !draws_pairs(options_, inputs.size());
    for (std::size_t k = 0; k < targets_.size(); ++k) {
      source_.targets.push_back(add_array(targets_[k], target_use(k), are_numbers));
    }
    for (const std::string& name : weights_) {
      source_.weights.push_back(add_array(name, FileUse::weights(options_), true));
    }
  }

  void add_groups() {
    const std::string& name = options_.split_by;
    if (leader_.field(name)) {
      Numbering groups;
      source_.groups = values_of(name, groups);
      source_.remarks.push_back(fmt::format("The field {} has {}, such as {}.", in_quotes(name),
                                            counted(std::ssize(groups.names()), "value"),
                                            in_quotes(groups.names().front())));
    }
    describe_samples(leaders(), options_, source_);
    if (name.empty() || !source_.groups.empty()) return;
    throw InputError(
        fmt::format("the pattern {} has no field {}.", in_quotes(leader_.text()), in_quotes(name)),
        "Name the part of the path that says whose sample it is, as in --inputs "
        "'{patient}/{id}.png' --split-by patient.");
  }

  const SourceOptions& options_;
  Source source_;
  PathPattern leader_;
  Names targets_, weights_;
  Names names_;  ///< Of `wanted_`, as the job has them.
  std::vector<WantedFiles> wanted_;
  std::size_t input_count_ = 0;
  FoundFiles found_{{}, Matching(FileList(Path()), {{leader_}})};
};

}  // namespace

std::optional<Source> open_patterns(const Path& folder, const SourceOptions& options) {
  SourceOptions named = options;
  if (named.inputs.empty()) {
    named.inputs = FolderListing(folder, options).folders;
    std::erase_if(named.inputs,
                  [](const auto& name) { return !is_word_for_images(lower_case(name)); });
  }
  std::optional<Source> source;
  if (!named.inputs.empty()) source = PatternSource(folder, named).open();
  // Where a model's patterns do not fit new data, that may still follow a convention.
  const bool may_give_way = options.purpose != Purpose::training && options.inputs.size() < 2 &&
                            !options.insists_on_inputs && !options.insists_on_targets;
  if (source || may_give_way) return source;
  if (named.inputs.empty()) {
    throw LayoutError("--targets is a pattern, but nothing says where the inputs are.",
                      "Give --inputs a pattern with the same {id}.");
  }
  throw LayoutError(
      fmt::format("no file in {} matches {}.", folder.string(), in_quotes(named.inputs.front())),
      "A pattern starts below --data. A {field} stays within one name, and * also "
      "crosses folders.");
}

}  // namespace trainer
