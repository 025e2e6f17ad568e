#include "data/sources/files/matching.h"

#include <fmt/format.h>

#include <numeric>
#include <span>

namespace trainer {
namespace {

using Count = WantedFiles::Count;

std::uint64_t key_of_fields(const PathPattern::Values& values,
                            const std::vector<std::size_t>& fields) {
  std::uint64_t key = stable_hash("");
  for (const std::size_t field : fields) key = stable_hash("/", stable_hash(values[field], key));
  return key;
}

/// One pattern, and how its files find those of the leader.
struct Follower {
  Follower(const WantedFiles& own, const PathPattern& leader) : wanted(own) {
    for (std::size_t i = 0; i < leader.fields().size(); ++i) {
      const std::optional<std::size_t> field = own.pattern.field(leader.fields()[i]);
      if (!field) continue;
      leaders_fields.push_back(i);
      own_fields.push_back(*field);
    }
  }

  std::span<const KeyedFile> leaders_for(const PathPattern::Values& values) const {
    return with_key(leaders, key_of_fields(values, own_fields));
  }

  const WantedFiles& wanted;
  std::vector<std::size_t> leaders_fields, own_fields;
  std::vector<KeyedFile> leaders;
  std::vector<KeyedFile> pairs;  ///< A leader's file, and its own.
};

class FileSorter {
 public:
  FileSorter(const FileList& all, const std::vector<WantedFiles>& wanted, Matching& result)
      : all_(all), leader_(wanted[0].pattern), result_(result), is_sample_(all.size()) {
    for (const WantedFiles& one : wanted) followers_.emplace_back(one, leader_);
    order_.resize(wanted.size());
    std::iota(order_.begin(), order_.end(), 0);
    std::ranges::stable_sort(order_, std::greater<>(),
                             [&](std::size_t i) { return wanted[i].pattern.letters(); });
  }

  void find_leaders() {
    for (std::int64_t file = 0; file < all_.size(); ++file) {
      const auto values = leader_.match(all_.name(file));
      if (!values) continue;
      is_sample_[file] = true;
      for (Follower& follower : followers_) {
        follower.leaders.emplace_back(key_of_fields(*values, follower.leaders_fields), file);
      }
    }
    for (Follower& follower : followers_) std::ranges::sort(follower.leaders);
  }

  void place_files() {
    std::vector<std::int64_t> orphans, unmatched;
    counts_.resize(all_.size());
    for (std::int64_t file = 0; file < all_.size() && result_.clash.empty(); ++file) {
      bool is_orphan = false;
      if (!place(file, is_orphan)) (is_orphan ? orphans : unmatched).push_back(file);
    }
    result_.orphans = all_.select(orphans);
    result_.unmatched = all_.select(unmatched);
    for (Follower& follower : followers_) std::ranges::sort(follower.pairs);
  }

  /// Two files that the leader's fields do not tell apart would get each other's companions.
  void find_twins() {
    const auto is_used = [](const Follower& one) { return one.wanted.count != Count::none; };
    if (std::ranges::count_if(followers_, is_used) < 2) return;
    const KeyedFile* last = nullptr;
    for (const KeyedFile& next : followers_[0].leaders) {
      if (!is_sample_[next.second]) continue;
      if (last != nullptr && last->first == next.first) {
        return clash(last->second, next.second, "are one sample of " + in_quotes(leader_.text()));
      }
      last = &next;
    }
  }

  void gather_samples() {
    std::vector<std::vector<std::int64_t>> kept(followers_.size()), ends(followers_.size());
    for (std::int64_t file = 0; file < all_.size(); ++file) {
      if (!is_sample_[file] || !is_complete(file)) continue;
      kept[0].push_back(file);
      for (std::size_t i = 1; i < followers_.size(); ++i) {
        for (const auto& [leader, own] : with_key(followers_[i].pairs, file)) {
          kept[i].push_back(own);
        }
        ends[i].push_back(std::ssize(kept[i]));
      }
    }
    for (std::size_t i = 0; i < followers_.size(); ++i) {
      if (kept[i].size() == kept[0].size()) ends[i].clear();
      result_.files.push_back({all_.select(kept[i]), std::move(ends[i])});
    }
  }

 private:
  /// The most explicit pattern that has a use for the file gets it.
  bool place(std::int64_t file, bool& is_orphan) {
    for (const std::size_t i : order_) {
      if (i == 0 && is_sample_[file]) return true;
      if (i == 0) continue;
      bool has_matched = false;
      const auto is_taken = [&](const PathPattern::Values& values) {
        has_matched = true;
        return join_leaders(followers_[i], values, file);
      };
      if (followers_[i].wanted.pattern.match(all_.name(file), is_taken)) {
        is_sample_[file] = false;
        return true;
      }
      is_orphan = is_orphan || has_matched;
      // 9_mask.png is a mask without an image. But case_9.png matches {id}_*.png by chance.
      if (has_matched && !followers_[i].wanted.pattern.has_star()) is_sample_[file] = false;
    }
    return false;
  }

  bool join_leaders(Follower& follower, const PathPattern::Values& values, std::int64_t file) {
    bool has_joined = false;
    for (const auto& [key, leader] : follower.leaders_for(values)) {
      if (leader == file || !is_sample_[leader]) continue;
      if (follower.wanted.count == Count::none) return true;
      follower.pairs.emplace_back(leader, file);
      has_joined = true;
      if (++counts_[leader] <= kMostJoinedMasks + std::ssize(followers_)) continue;
      result_.clash = fmt::format("more than {} files go with {}.", with_commas(kMostJoinedMasks),
                                  all_.path(leader).string());
    }
    return has_joined;
  }

  bool is_complete(std::int64_t file) {
    for (const Follower& follower : std::span(followers_).subspan(1)) {
      const std::span found = with_key(follower.pairs, file);
      if (found.size() > 1 && follower.wanted.count == Count::one) {
        clash(found[0].second, found[1].second, "go with " + all_.path(file).string());
      }
      if (!found.empty() || follower.wanted.count == Count::none) continue;
      result_.lacking.push_back(fmt::format("{} has no file among {}.", all_.path(file).string(),
                                            in_quotes(follower.wanted.pattern.text())));
      return false;
    }
    return true;
  }

  void clash(std::int64_t one, std::int64_t other, const std::string& what) {
    if (!result_.clash.empty()) return;
    result_.clash =
        fmt::format("both {} and {} {}.", all_.path(one).string(), all_.path(other).string(), what);
  }

  const FileList& all_;
  const PathPattern& leader_;
  Matching& result_;
  std::vector<bool> is_sample_;
  std::vector<std::int32_t> counts_;  ///< Of the files that go with each.
  std::vector<Follower> followers_;   ///< The first is the leader itself.
  std::vector<std::size_t> order_;
};

}  // namespace

Matching::Matching(const FileList& all, const std::vector<WantedFiles>& wanted)
    : orphans(all.root()), unmatched(all.root()) {
  FileSorter sorter(all, wanted, *this);
  sorter.find_leaders();
  sorter.place_files();
  sorter.find_twins();
  sorter.gather_samples();
}

}  // namespace trainer
