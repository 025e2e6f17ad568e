#include "data/sources/tables/table_columns.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include "base/error.h"
#include "data/sources/classes.h"
#include "data/sources/files/path_columns.h"
#include "data/sources/names.h"
#include "data/sources/tables/table_categories.h"
#include "data/sources/tables/time_columns.h"

namespace trainer {
namespace {

using Kind = TableFile::Kind;
using Role = ColumnGroup::Role;

class ColumnChooser {
 public:
  ColumnChooser(const TableFile& table, const SourceOptions& options)
      : table_(table), options_(options), inputs_(exact_names(options.inputs)) {
    // These two words say how drawn pairs are labelled.
    const Names& named = options.targets;
    const bool names_pairing = named.size() == 1 && is_among(named[0], {"same", "different"}) &&
                               !table.has_column(named[0]);
    choice_.series = choose_series_columns(table, options);
    for (const Names& names : {inputs_, options.weights, {options.split_by}, choice_.series}) {
      for (const std::string& name : exact_names(names)) taken_.insert(name);
    }
    choice_.targets = named.empty() || names_pairing ? evident_targets() : exact_names(named);
    choice_.time = choose_time_columns(table, choice_.targets, options);
    if (!options.table.time.empty()) taken_.insert(choice_.time.begin(), choice_.time.end());
  }

  ColumnChoice choose(const std::vector<Path>& files) {
    const bool has_targets = options_.target_count > 0;
    if (has_targets) require_targets();
    if (inputs_.empty()) inputs_ = evident_inputs();
    if (inputs_.empty()) {
      throw InputError(table_.path().string() + " has no column of numbers or of image paths.",
                       "Check that it is the right file, or name the columns with --inputs.");
    }
    categories_ = find_categories(table_, files, inputs_, options_);
    add_inputs();
    if (!has_targets) return choice_;
    add_targets();
    for (const std::string& name : exact_names(options_.weights)) add(Role::weight, {name});
    return choice_;
  }

 private:
  Kind kind_of(const std::string& name) const { return table_.kind_of(table_.column(name)); }

  /// As the file has them. One that it lacks is refused when it is needed.
  Names exact_names(Names names) const {
    for (std::string& name : names) {
      if (!name.empty() && table_.is_unique(name)) name = table_.exact_name(name);
    }
    return names;
  }

  /// The named columns that have no other use.
  template <class Test>
  Names free_columns(const Test& test) const {
    Names names;
    for (std::size_t i = 0; i < table_.columns().size(); ++i) {
      const std::string& name = table_.columns()[i];
      if (!name.empty() && !taken_.contains(name) && test(name, table_.kind_of(i))) {
        names.push_back(name);
      }
    }
    return names;
  }

  Names evident_targets() const {
    Names found = free_columns([](const std::string& name, Kind kind) {
      const Names words = words_of(name);
      if (kind == Kind::paths) return std::ranges::any_of(words, is_word_for_masks);
      return is_among(lower_case(name), {"y", "label", "class", "target"});
    });
    const bool lists_files = std::ranges::any_of(
        table_.columns(), [&](const std::string& name) { return has_image_paths(name); });
    if (found.empty() && lists_files) {
      found = free_columns([&](const std::string& name, Kind kind) {
        return kind != Kind::paths && kind != Kind::empty && !is_field_of_patterns(name, options_);
      });
      // Beside boxes or sizes, the column of a trained model's classes is evident too.
      const auto holds_classes = [&](const std::string& name) {
        return !table_.head().empty() && table_.is_unique(name) &&
               is_among(table_.head().front().cells[table_.column(name)], options_.classes);
      };
      if (found.size() > 1) std::erase_if(found, std::not_fn(holds_classes));
      // People are both the classes of pairs and the groups of their split.
      if (found.empty() && table_.has_column(options_.split_by)) found = {options_.split_by};
    }
    return found.size() == 1 ? found : Names{};
  }

  bool has_image_paths(const std::string& name) const {
    return table_.is_unique(name) && kind_of(name) == Kind::paths;
  }

  /// A target's past is an input like any other.
  bool targets_lie_ahead() const { return options_.window > 0 && options_.horizon > 0; }

  Names evident_inputs() const {
    const std::unordered_set<std::string> targets(choice_.targets.begin(), choice_.targets.end());
    const auto is_free = [&](const std::string& name) {
      return targets_lie_ahead() || !targets.contains(name);
    };
    Names paths = free_columns(
        [&](const std::string& name, Kind kind) { return kind == Kind::paths && is_free(name); });
    if (!paths.empty()) return paths;
    const Names one_hot = exact_names(options_.table.one_hot),
                stated = exact_names(options_.table.categories);
    const Names numbers = free_columns([&](const std::string& name, Kind kind) {
      return (kind == Kind::numbers && is_free(name)) || is_among(name, one_hot) ||
             is_among(name, stated);
    });
    return default_inputs(table_, numbers, choice_, options_);
  }

  /// How many numbers a column's cell becomes.
  std::int64_t width_of(const std::string& column) const {
    const auto own = std::ranges::find(categories_, column, &Categories::column);
    return own == categories_.end() ? 1 : static_cast<std::int64_t>(own->width());
  }

  /// Each column of paths is an input. The numbers fill the model's other inputs in turn.
  void add_inputs() {
    const std::vector<Shape>& shapes = options_.input_shapes;
    for (auto next = inputs_.begin(); next != inputs_.end();) {
      const auto is_paths = [&](const std::string& name) { return kind_of(name) == Kind::paths; };
      std::int64_t room = kMaxElements;
      if (choice_.groups.size() + 1 < shapes.size()) {
        const Shape& shape = shapes[choice_.groups.size()];
        room = std::ssize(shape) > (options_.window > 0 ? 1 : 0) ? shape.back() : 1;
      }
      if (is_paths(*next)) room = 0;
      auto end = next;
      do {
        room -= width_of(*end++);
      } while (room > 0 && end != inputs_.end() && !is_paths(*end));
      add(Role::input, Names(next, end));
      next = end;
    }
  }

  /// A table with a yes or no for each of the output's labels has no column of tags.
  void require_every_label() const {
    if (options_.label_sets.size() != 1 || choice_.targets.size() > 1) return;
    const std::int64_t count = options_.label_sets[0].count;
    if (count < 2 || (count == 2 && !choice_.targets.empty())) return;
    const Names flags = free_columns([&](const std::string& name, Kind kind) {
      return kind == Kind::numbers && table_.is_unique(name) &&
             std::ranges::all_of(table_.head(), [&](const CsvRow& row) {
               return is_among(row.cells[table_.column(name)], {"0", "1", "0.0", "1.0"});
             });
    });
    if (std::ssize(flags) != count) return;
    if (!choice_.targets.empty() && !is_among(choice_.targets[0], flags)) return;
    throw InputError(
        fmt::format("the model's output has {} labels, and {} has a column for each.", count,
                    table_.path().string()),
        "Name them in the order of its units: --targets " + shell_word(join(flags, ",")));
  }

  void require_targets() const {
    for (const std::string& name : choice_.targets) table_.column(name);
    const bool is_told = choice_.targets.size() == 1 && inputs_.size() > 1 &&
                         is_among(choice_.targets[0], inputs_) && !targets_lie_ahead();
    if (is_told && options_.purpose == Purpose::training &&
        kind_of(choice_.targets[0]) != Kind::paths) {
      throw InputError(fmt::format("the column {} of {} is both the target and an input.",
                                   in_quotes(choice_.targets[0]), table_.path().string()),
                       "Take it out of --inputs. To forecast it from its past, add --window.");
    }
    require_every_label();
    if (!choice_.targets.empty() || options_.input_shapes.empty()) return;
    Names others = free_columns([](auto&, Kind kind) { return kind != Kind::empty; });
    std::string example;
    if (!others.empty()) {
      example = ", as in --targets " + shell_word(others.back());
      if (!targets_lie_ahead()) others.pop_back();
      std::erase_if(others, [&](const std::string& name) {
        return !table_.is_unique(name) || kind_of(name) != Kind::numbers;
      });
    }
    constexpr std::int64_t kMostShown = 20;
    const std::int64_t width = model_width(options_);
    if (inputs_.empty() && width > 0 && width < std::min(std::ssize(others), kMostShown)) {
      others.resize(width);
      example += " --inputs " + shell_word(join(others, ","));
    }
    throw InputError(
        fmt::format("cannot tell which column of {} holds the targets.", table_.path().string()),
        "Name it" + (example.empty() ? " with --targets." : example));
  }

  void add_targets() {
    const Names& targets = choice_.targets;
    if (targets.empty()) return;
    if (options_.target_count == 1) return add(Role::target, targets);
    if (options_.target_count != targets.size()) {
      throw InputError(
          fmt::format("--targets names {}, but the model has {}.",
                      counted(std::ssize(targets), "column"),
                      counted(static_cast<std::int64_t>(options_.target_count), "output")),
          "Name one column for each, in the model's order.");
    }
    for (const std::string& name : targets) add(Role::target, {name});
  }

  /// One column, for an output that answers for several labels.
  LabelSet tags_for(Role role, const Names& columns) const {
    const auto k = static_cast<std::size_t>(
        std::ranges::count(choice_.groups, Role::target, &ColumnGroup::role));
    const bool may_be_tags = role == Role::target && columns.size() == 1 &&
                             k < options_.label_sets.size() && kind_of(columns[0]) != Kind::paths;
    return may_be_tags ? options_.label_sets[k] : LabelSet{};
  }

  Content content_of(Role role, const Names& columns) const {
    for (const std::string& name : columns) table_.column(name);
    if (columns.size() > 1) return Content::numbers;
    const Kind kind = kind_of(columns[0]);
    if (kind == Kind::paths) {
      return role == Role::target && !options_.targets_are_values ? Content::masks
                                                                  : Content::images;
    }
    if (role != Role::target) return Content::numbers;
    const auto inputs = std::ranges::count(choice_.groups, Role::input, &ColumnGroup::role);
    const bool named_classes = !options_.classes.empty() && options_.target_count == 1;
    const bool labels = (kind == Kind::text && !options_.targets_are_values) || named_classes;
    return labels || draws_pairs(options_, inputs) ? Content::labels : Content::numbers;
  }

  void add(Role role, const Names& columns) {
    ColumnGroup group{role, content_of(role, columns), columns, join(columns, ",")};
    group.tags = tags_for(role, columns);
    if (group.tags.count > 0) group.content = Content::labels;
    for (const std::string& name : role == Role::input ? columns : Names{}) {
      const auto own = std::ranges::find(categories_, name, &Categories::column);
      if (own != categories_.end()) group.categories.push_back(*own);
    }
    if (options_.window > 0 && role != Role::input) group.name = "next " + group.name;
    if (options_.window > 0 &&
        (group.content == Content::images || group.content == Content::masks)) {
      throw InputError(fmt::format("--window needs numbers, but the column {} of {} holds paths.",
                                   in_quotes(columns[0]), table_.path().string()),
                       "Leave out --window, or name other columns.");
    }
    choice_.groups.push_back(group);
  }

  const TableFile& table_;
  const SourceOptions& options_;
  Names inputs_;
  std::unordered_set<std::string> taken_;
  std::vector<Categories> categories_;
  ColumnChoice choice_;
};

}  // namespace

ColumnChoice choose_columns(const TableFile& table, const std::vector<Path>& files,
                            const SourceOptions& options) {
  return ColumnChooser(table, options).choose(files);
}

}  // namespace trainer
