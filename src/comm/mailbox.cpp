#include "comm/mailbox.h"

#include <mpi.h>

#include <list>
#include <tuple>

namespace trainer {

struct Mailbox::State {
  struct Outgoing {
    std::string bytes;
    MPI_Request request = MPI_REQUEST_NULL;
  };
  MPI_Comm communicator = MPI_COMM_NULL;
  std::list<Outgoing> on_their_way;
};

Mailbox::Mailbox() : state_(std::make_unique<State>()) {
  MPI_Comm_dup(MPI_COMM_WORLD, &state_->communicator);
  // A letter to a dead rank must not end the job before anyone has said why.
  MPI_Comm_set_errhandler(state_->communicator, MPI_ERRORS_RETURN);
}

Mailbox::~Mailbox() {
  // MPI may still read a letter that has not arrived, so it is left to the end of the process.
  if (!state_->on_their_way.empty()) std::ignore = state_.release();
}

void Mailbox::send(int rank, const Names& words) {
  State::Outgoing& letter = state_->on_their_way.emplace_back();
  for (const std::string& word : words) {
    letter.bytes.append(word, 0, word.find('\0')).push_back('\0');
  }
  MPI_Isend(letter.bytes.data(), static_cast<int>(letter.bytes.size()), MPI_CHAR, rank, 0,
            state_->communicator, &letter.request);
}

std::optional<Mailbox::Letter> Mailbox::receive() {
  state_->on_their_way.remove_if([](State::Outgoing& letter) {
    int done = 0;
    MPI_Test(&letter.request, &done, MPI_STATUS_IGNORE);
    return done != 0;
  });
  // The first probe may only be what brings a letter in.
  int has_come = 0;
  MPI_Status status;
  for (int attempt = 0; attempt < 2 && has_come == 0; ++attempt) {
    MPI_Iprobe(MPI_ANY_SOURCE, 0, state_->communicator, &has_come, &status);
  }
  if (has_come == 0) return std::nullopt;
  int length = 0;
  MPI_Get_count(&status, MPI_CHAR, &length);
  std::string bytes(length, '\0');
  MPI_Recv(bytes.data(), length, MPI_CHAR, status.MPI_SOURCE, 0, state_->communicator,
           MPI_STATUS_IGNORE);
  Letter letter{status.MPI_SOURCE};
  for (std::size_t at = 0; at < bytes.size();) {
    at += letter.words.emplace_back(&bytes[at]).size() + 1;
  }
  return letter;
}

}  // namespace trainer
