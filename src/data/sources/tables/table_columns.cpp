#include "data/sources/tables/table_columns.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "data/sources/classes.h"
#include "data/sources/names.h"

namespace trainer {
namespace {

using Kind = TableFile::Kind;
using Role = ColumnGroup::Role;

class ColumnChooser {
 public:
  ColumnChooser(const TableFile& table, const SourceOptions& options)
      : table_(table), options_(options), inputs_(options.inputs), targets_(options.targets) {
    // These two words say how drawn pairs are labelled.
    if (targets_.size() == 1 && is_among(targets_[0], {"same", "different"}) &&
        !table.has_column(targets_[0])) {
      targets_.clear();
    }
    if (targets_.empty()) targets_ = evident_targets();
    if (inputs_.empty()) inputs_ = evident_inputs();
  }

  std::vector<ColumnGroup> groups() {
    if (inputs_.empty()) {
      throw InputError(table_.path().string() + " has no column of numbers or of image paths.",
                       "Check that it is the right file, or name the columns with --inputs.");
    }
    add_inputs();
    if (options_.target_count == 0) return groups_;
    add_targets();
    for (const std::string& name : options_.weights) add(Role::weight, {name});
    return groups_;
  }

 private:
  Kind kind_of(const std::string& name) const { return table_.kind_of(table_.column(name)); }

  /// The named columns that have no other use.
  template <class Test>
  Names free_columns(const Test& test) const {
    Names names;
    for (std::size_t i = 0; i < table_.columns().size(); ++i) {
      const std::string& name = table_.columns()[i];
      if (!name.empty() && name != options_.split_by && !is_among(name, options_.weights) &&
          !is_among(name, inputs_) && test(name, table_.kind_of(i))) {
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
      found =
          free_columns([](auto&, Kind kind) { return kind != Kind::paths && kind != Kind::empty; });
      // People are both the classes of pairs and the groups of their split.
      if (found.empty() && table_.has_column(options_.split_by)) found = {options_.split_by};
    }
    return found.size() == 1 ? found : Names{};
  }

  bool has_image_paths(const std::string& name) const {
    return std::ranges::count(table_.columns(), name) == 1 && kind_of(name) == Kind::paths;
  }

  Names evident_inputs() const {
    for (const Kind wanted : {Kind::paths, Kind::numbers}) {
      Names found = free_columns([&](const std::string& name, Kind kind) {
        // A target's past is an input like any other.
        return kind == wanted && (options_.window > 0 || !is_among(name, targets_));
      });
      if (!found.empty()) return found;
    }
    return {};
  }

  /// Each column of paths is an input. The numbers fill the model's other inputs in turn.
  void add_inputs() {
    const std::vector<Shape>& shapes = options_.input_shapes;
    for (auto next = inputs_.begin(); next != inputs_.end();) {
      const auto is_paths = [&](const std::string& name) { return kind_of(name) == Kind::paths; };
      auto end = std::find_if(next, inputs_.end(), is_paths);
      if (end == next) {
        ++end;
      } else if (groups_.size() + 1 < shapes.size()) {
        const Shape& shape = shapes[groups_.size()];
        const bool has_width = std::ssize(shape) > (options_.window > 0 ? 1 : 0);
        end = next + std::clamp<std::int64_t>(has_width ? shape.back() : 1, 1, end - next);
      }
      add(Role::input, Names(next, end));
      next = end;
    }
  }

  void add_targets() {
    if (targets_.empty() && options_.input_shapes.empty()) return;
    if (targets_.empty()) {
      throw InputError(
          fmt::format("cannot tell which column of {} holds the targets.", table_.path().string()),
          "Name it with --targets.");
    }
    if (options_.target_count == 1) return add(Role::target, targets_);
    if (options_.target_count != targets_.size()) {
      throw InputError(
          fmt::format("--targets names {}, but the model has {}.",
                      counted(std::ssize(targets_), "column"),
                      counted(static_cast<std::int64_t>(options_.target_count), "output")),
          "Name one column for each, in the model's order.");
    }
    for (const std::string& name : targets_) add(Role::target, {name});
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
    const auto inputs = std::ranges::count(groups_, Role::input, &ColumnGroup::role);
    const bool named_classes = !options_.classes.empty() && options_.target_count == 1;
    const bool labels = (kind == Kind::text && !options_.targets_are_values) || named_classes;
    return labels || draws_pairs(options_, inputs) ? Content::labels : Content::numbers;
  }

  void add(Role role, const Names& columns) {
    ColumnGroup group{role, content_of(role, columns), columns, join(columns, ",")};
    if (options_.window > 0 && role != Role::input) group.name = "next " + group.name;
    if (options_.window > 0 &&
        (group.content == Content::images || group.content == Content::masks)) {
      throw InputError(fmt::format("--window needs numbers, but the column {} of {} holds paths.",
                                   in_quotes(columns[0]), table_.path().string()),
                       "Leave out --window, or name other columns.");
    }
    groups_.push_back(group);
  }

  const TableFile& table_;
  const SourceOptions& options_;
  Names inputs_, targets_;
  std::vector<ColumnGroup> groups_;
};

}  // namespace

std::vector<ColumnGroup> choose_columns(const TableFile& table, const SourceOptions& options) {
  return ColumnChooser(table, options).groups();
}

}  // namespace trainer
