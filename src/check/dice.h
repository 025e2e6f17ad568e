#pragma once

#include <random>
#include <vector>

namespace trainer {

/// The engine's numbers are the same with every standard library; its distributions' are not.
class CaseDice {
 public:
  explicit CaseDice(unsigned seed) : engine_(seed) {}
  std::size_t below(std::size_t count) { return engine_() % count; }
  template <class Item>
  Item among(const std::vector<Item>& items) {
    return items[below(items.size())];
  }

 private:
  std::mt19937 engine_;
};

}  // namespace trainer
