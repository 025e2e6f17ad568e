#include "data/loader/pairs.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "kernels/philox.h"

namespace trainer {

PairDrawer::PairDrawer(std::vector<std::int32_t> labels) : by_class_(labels.size()) {
  std::iota(by_class_.begin(), by_class_.end(), 0);
  std::ranges::stable_sort(by_class_, {}, [&](std::int32_t sample) { return labels[sample]; });
  for (std::int64_t at = 0; at < std::ssize(labels); ++at) {
    if (at == 0 || labels[by_class_[at]] != labels[by_class_[at - 1]]) classes_.push_back({at, 0});
    ++classes_.back().size;
  }
  if (classes_.size() < 2) {
    throw InputError("pairs cannot be drawn from samples of one class.",
                     "Give training and validation at least two classes each.");
  }
  const auto alone = std::stable_partition(classes_.begin(), classes_.end(),
                                           [](Class one) { return one.size > 1; });
  classes_with_pairs_ = alone - classes_.begin();
  if (classes_with_pairs_ == 0) {
    throw InputError("pairs cannot be drawn where no class has two samples.",
                     "Check the labels, or hold out whole classes with --split-by.");
  }
}

PairDrawer::Pair PairDrawer::draw(std::uint64_t seed, std::int64_t epoch,
                                  std::int64_t position) const {
  const kernels::Words bits =
      kernels::philox(seed, {{static_cast<std::uint32_t>(position), 0,
                              static_cast<std::uint32_t>(epoch), kernels::pair_choice}});
  const auto below = [&](int word, std::int64_t count) { return bits.word[word] * count >> 32; };
  const auto other_than = [&](std::int64_t taken, int word, std::int64_t count) {
    return (taken + 1 + below(word, count - 1)) % count;
  };

  // Classes are equally likely whatever their sizes, so a large one does not fill the pairs.
  const bool same = position % 2 == 0;
  const std::int64_t chosen = below(0, same ? classes_with_pairs_ : std::ssize(classes_));
  const Class& one = classes_[chosen];
  const Class& other = same ? one : classes_[other_than(chosen, 1, std::ssize(classes_))];
  const std::int64_t first = below(2, one.size);
  const std::int64_t second = same ? other_than(first, 3, one.size) : below(3, other.size);
  return {by_class_[one.start + first], by_class_[other.start + second], same};
}

}  // namespace trainer
