#include "tasks/splitter.h"

#include <fmt/format.h>

#include <algorithm>

#include "data/splits/carried_split.h"
#include "tasks/opener.h"

namespace trainer {
namespace {

/// From this fraction on, the validation data is not other data at all.
constexpr double kMostCopies = 0.25;

/// Data sets hold a few duplicates, and their published scores include them.
bool are_stray(const Copies& copies) {
  constexpr double kStrayFraction = 0.01;
  constexpr std::size_t kStrayCount = 3;
  return copies.fraction <= kStrayFraction || copies.positions.size() <= kStrayCount;
}

bool are_most(const Copies& copies) {
  return copies.fraction > kMostCopies && (copies.positions.size() > 1 || copies.fraction == 1);
}

std::string how_many(double fraction) {
  return fraction == 1 ? "all" : fmt::format("about {:.0f}%", 100 * fraction);
}

}  // namespace

void Splitter::watch(Population& data) const {
  data.progress = [this, part = part_of(world_, log_),
                   before = std::int64_t{0}](std::int64_t done) mutable {
    if (std::exchange(before, done) != done) world_.waiter().tick();
    part.progress("samples", done);
  };
}

std::vector<std::int64_t> Splitter::decide(
    const std::function<std::vector<std::int64_t>()>& on_root) {
  std::vector<std::int64_t> positions;
  world_.on_root([&] { positions = on_root(); });
  std::size_t count = positions.size();
  world_.broadcast(std::as_writable_bytes(std::span(&count, 1)));
  positions.resize(count);
  if (count > 0) world_.broadcast(std::as_writable_bytes(std::span(positions)));
  return positions;
}

void Splitter::recall(const ReopenData& reopen) {
  earlier_run_ = EarlierRun::of(spec_.start);
  if (!earlier_run_) return;
  const EarlierRun& run = *earlier_run_;
  if (std::optional<Exposures> saved = run.exposures()) {
    earlier_ = *std::move(saved);
  } else if (!run.is_resumed) {
    earlier_ = released_exposures(run.file, spec_.data, data_, reopen);
  }
}

std::optional<Division> Splitter::divide(Population data, const ReopenData& reopen) {
  data_ = std::move(data);
  watch(data_);
  const DataSettings& settings = spec_.data;
  const Selection::Split split{settings.validation_fraction, settings.split, spec_.data.seed,
                               settings.split_by, settings.fold};
  Division division{data_.selection, Selection(0)};
  world_.together([&] {
    if (split.fraction > 0) division = Division::draw(data_.selection, *data_.source, split);
  });
  std::string carried;
  world_.on_root([&] {
    recall(reopen);
    if (split.fraction > 0 && !earlier_.empty()) carried = carry(division, split);
  });
  world_.broadcast(carried);
  if (!carried.empty()) {
    division =
        Division::of(data_.selection, *data_.source, flags_from_text(carried, data_.source_size));
  }
  training_ = division.training;
  const std::vector<std::int64_t> twice = decide([&] {
    census_ = Census::quick(data_, training_);
    own_ = Exposure::of(data_, census_, division.validation);
    own_.is_carried = !carried.empty();
    const double held_out = static_cast<double>(division.validation.size()) /
                            static_cast<double>(data_.selection.size());
    own_.fraction = own_.is_carried ? std::min(split.fraction, held_out) : split.fraction;
    return files_on_both_sides(division.validation);
  });
  division.validation = division.validation.without(twice);
  division.validation = division.validation.without(
      decide([&] { return copies_on_both_sides(division.validation); }));
  return split.fraction > 0 ? std::optional(division) : std::nullopt;
}

/// The flags of the held-out samples, as text. Empty where the drawn split stands.
std::string Splitter::carry(const Division& drawn, const Selection::Split& split) {
  const EarlierRun& run = earlier_run_.value();
  if (run.is_resumed) {
    const Exposure& own = earlier_.back();
    return own.is_carried && own.is_of(data_) ? flags_to_text(own.is_held_out) : "";
  }
  const auto flags = carry_split(data_, drawn, split, earlier_, run.file);
  if (!flags) return "";
  if (split.fold.count > 0) {
    throw InputError(
        fmt::format("{} has trained on samples of fold {}.", run.file.string(),
                    split.fold.number + 1),
        "Start each fold from a model that has not seen this data, or from that fold's own run.");
  }
  remarks_.push_back(fmt::format("The split goes on from {}, which has trained on none of these.",
                                 run.file.string()));
  return flags_to_text(*flags);
}

/// A list may name a file twice, and a folder may link to one.
std::vector<std::int64_t> Splitter::files_on_both_sides(const Selection& validation) {
  if (std::ranges::count(census_.identities, 0U, &Identity::file) ==
      std::ssize(census_.identities)) {
    return {};
  }
  const Census held_out = Census::quick(data_, validation);
  std::vector<std::int64_t> twice = in_same_files(census_, held_out);
  if (twice.empty()) return twice;
  if (!census_.is_whole() || !held_out.is_whole()) {
    twice = in_same_files(Census::whole(data_, training_), Census::whole(data_, validation));
  }
  if (std::ssize(twice) < validation.size()) {
    remarks_.push_back(fmt::format("Left out {} whose file is also listed for training.",
                                   counted(std::ssize(twice), "sample")));
    return twice;
  }
  if (is_resumed()) return {};
  throw InputError(
      fmt::format("{} names its files several times, so each that is held out is also trained on, "
                  "as {} is.",
                  data_.source->path.string(), data_.name_of(validation[twice[0]])),
      "Name each file once; --repeat and --class-weight make samples count more. Or name "
      "the column of the paths in both --inputs and --split-by.");
}

/// Rare classes are often saved several times over.
std::vector<std::int64_t> Splitter::copies_on_both_sides(const Selection& validation) {
  const auto is_trained = [&](std::uint64_t digest) {
    return std::ranges::binary_search(own_.trained, digest);
  };
  if (std::ranges::none_of(own_.held_out, is_trained)) return {};
  const Census held_out = Census::quick(data_, validation);
  Copies copies(own_.trained, own_.coverage, held_out);
  if (!copies.are_detailed || are_stray(copies)) return {};
  if (!census_.is_whole() || !held_out.is_whole()) {
    copies = Copies(Census::whole(data_, training_).digests(), 1, Census::whole(data_, validation));
  }
  const std::string example = data_.name_of(validation[copies.positions.at(0)]);
  if (std::ssize(copies.positions) < validation.size()) {
    remarks_.push_back(fmt::format("Left out {} of which training has a copy, such as {}.",
                                   counted(std::ssize(copies.positions), "sample"), example));
    return copies.positions;
  }
  if (is_resumed()) return {};
  throw InputError(
      fmt::format("{} holds its samples several times, so each that is held out is also trained "
                  "on, as {} is.",
                  data_.source->path.string(), example),
      "Keep one copy of each; --repeat and --class-weight make samples count more. Or do without "
      "validation: --validation-split 0.");
}

std::vector<std::int64_t> Splitter::screen(Population validation) {
  watch(validation);
  if (!validation.source->is_from_script) return decide([&] { return copies_in(validation); });
  return decide([&] {
    const Copies copies(own_.trained, own_.coverage,
                        Census::quick(validation, validation.selection));
    if (are_most(copies)) {
      log_.note(fmt::format(
          "{} of the validation samples are also trained on, so their scores mean little.",
          how_many(copies.fraction)));
    }
    return std::vector<std::int64_t>{};
  });
}

std::vector<std::int64_t> Splitter::copies_in(const Population& validation) {
  const std::string path = validation.source->path.string();
  const auto example = [&](const std::vector<std::int64_t>& positions) {
    return validation.name_of(validation.selection[positions.at(0)]);
  };
  Census census = Census::quick(validation, validation.selection);
  if (const std::vector<std::int64_t> same = in_same_files(census_, census); !same.empty()) {
    refuse_shared(fmt::format(
        "{} of the validation samples in {} are the training samples' own files, such as {}.",
        std::ssize(same) == validation.selection.size() ? "all" : with_commas(std::ssize(same)),
        path, example(same)));
    return {};
  }
  std::vector<std::int64_t> left_out;
  const auto compare = [&](const Exposure& exposure, const std::string& what) {
    Copies copies(exposure.trained, exposure.coverage, census);
    if (exposure.coverage == 0 && exposure.is_of(validation)) {
      copies.positions = census.positions;
      copies.fraction = 1 - exposure.fraction;
    }
    if (are_most(copies)) {
      return refuse_shared(fmt::format("{} of the validation samples in {} are {}, such as {}.",
                                       how_many(copies.fraction), path, what,
                                       example(copies.positions)));
    }
    // Windows that two files share are the same rows, and no duplicates.
    if (copies.positions.empty() || (are_stray(copies) && !validation.source->rows_of)) return;
    if (!census.is_whole()) census = Census::whole(validation, validation.selection);
    const bool can_know_all = &exposure == &own_ && !census_.is_whole();
    copies = can_know_all ? Copies(Census::whole(data_, training_).digests(), 1, census)
                          : Copies(exposure.trained, exposure.coverage, census);
    left_out.insert(left_out.end(), copies.positions.begin(), copies.positions.end());
  };
  compare(own_, "the training samples of " + data_.source->path.string());
  for (const Exposure& exposure : earlier_) {
    if (exposure.is_of(data_)) continue;
    compare(exposure,
            fmt::format("samples that {} has trained on", earlier_run_.value().file.string()));
  }
  std::ranges::sort(left_out);
  left_out.erase(std::unique(left_out.begin(), left_out.end()), left_out.end());
  if (left_out.empty()) return {};
  if (std::ssize(left_out) == validation.selection.size()) {
    refuse_shared(fmt::format("all validation samples in {} are training samples.", path));
    return {};
  }
  remarks_.push_back(fmt::format("Left out {} that the model also trains on, such as {}.",
                                 counted(std::ssize(left_out), "sample"), example(left_out)));
  return left_out;
}

/// A run that an earlier version began can only go on with the data that it had.
void Splitter::refuse_shared(const std::string& cause) const {
  if (is_resumed()) return log_.note(cause + " So the validation scores mean little.");
  throw InputError(cause,
                   "Validate on other samples. To hold some of the training data out, pass "
                   "--validation-split 0.2 in place of --validation.");
}

Exposures Splitter::exposures() && {
  add_exposure(earlier_, std::move(own_));
  return std::move(earlier_);
}

}  // namespace trainer
