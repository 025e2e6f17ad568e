#include "report/profile.h"

#include <fmt/format.h>

#include <algorithm>

namespace trainer {
namespace {

void add_to(Profile::Cost& total, const Profile::Cost& cost, double weight) {
  total.seconds += cost.seconds * weight;
  total.flops += cost.flops * weight;
  total.bytes += cost.bytes * weight;
}

void add_table(const std::vector<Profile::Row>& rows, Names& lines) {
  constexpr std::size_t kMostRows = 20;
  for (std::size_t r = 0; r < std::min(rows.size(), kMostRows); ++r) {
    const Profile::Cost& cost = rows[r].cost;
    const bool multiplies = cost.flops > 0;
    lines.push_back(fmt::format(
        "{:6.1f}% {:9.3f} ms {:8.1f} {:<8} {}", 100 * rows[r].fraction, 1e3 * cost.seconds,
        (multiplies ? cost.flops : cost.bytes) / std::max(cost.seconds, 1e-12) / 1e9,
        multiplies ? "GFLOP/s" : "GB/s", rows[r].name));
  }
}

}  // namespace

void Profile::add(const std::string& layer, const std::string& operation, const Cost& cost) {
  add_to(costs_[{layer, operation}], cost, 1);
}

std::vector<Profile::Row> Profile::grouped(bool by_layer, bool by_operation) const {
  std::map<std::string, Cost> groups;
  double total = 0;
  for (const auto& [key, cost] : costs_) {
    Names name;
    if (by_layer) name.push_back(key.first.empty() ? "(loss and update)" : key.first);
    if (by_operation) name.push_back(key.second);
    add_to(groups[join(name, ": ")], cost, 1.0 / steps_);
    total += cost.seconds / steps_;
  }
  std::vector<Row> rows;
  rows.reserve(groups.size());
  for (const auto& [name, cost] : groups) {
    rows.push_back({name, cost, cost.seconds / std::max(total, 1e-12)});
  }
  std::ranges::sort(rows, std::greater{}, &Row::fraction);
  return rows;
}

std::vector<Profile::Row> Profile::by_layer() const { return grouped(true, false); }
std::vector<Profile::Row> Profile::by_operation() const { return grouped(false, true); }
std::vector<Profile::Row> Profile::by_both() const { return grouped(true, true); }

Names Profile::describe() const {
  Names lines{
      fmt::format("Profile of rank 0, the mean of {}, by operation:", counted(steps_, "step"))};
  add_table(by_operation(), lines);
  lines.emplace_back("And by layer:");
  add_table(by_both(), lines);
  return lines;
}

}  // namespace trainer
