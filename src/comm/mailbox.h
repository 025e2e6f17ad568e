#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/text.h"

namespace trainer {

/// Short letters between any two ranks, beside all collectives. No call waits for a peer. All
/// ranks make it together, and then one thread uses it.
class Mailbox {
 public:
  struct Letter {
    int sender;
    Names words;
  };

  Mailbox();
  Mailbox(const Mailbox&) = delete;
  Mailbox& operator=(const Mailbox&) = delete;
  ~Mailbox();

  void send(int rank, const Names& words);
  std::optional<Letter> receive();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace trainer
