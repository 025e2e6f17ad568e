#include "data/sources/script/connection.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cstddef>

#include "base/error.h"
#include "formats/yaml.h"

namespace trainer {
namespace {

bool connect_as_same_user(int socket, const std::string& name) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const std::size_t length = name.copy(&address.sun_path[1], sizeof address.sun_path - 1);
  ucred peer{};
  socklen_t peer_bytes = sizeof peer;
  return connect(socket, reinterpret_cast<const sockaddr*>(&address),
                 offsetof(sockaddr_un, sun_path) + 1 + length) == 0 &&
         getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &peer_bytes) == 0 &&
         peer.uid == geteuid();
}

}  // namespace

ScriptConnection::ScriptConnection(const std::string& name)
    : socket_(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  if (connect_as_same_user(socket_, name)) return;
  close(socket_);
  throw InputError("the data came from a Python script, which is not running on this host.",
                   "Run the script again, or pass files as --data.");
}

ScriptConnection::~ScriptConnection() { close(socket_); }

Config ScriptConnection::ask(const std::string& question) const {
  const std::string line = question + "\n";
  bool is_alive = send(socket_, line.data(), line.size(), MSG_NOSIGNAL) == std::ssize(line);
  std::string text;
  while (is_alive && !text.ends_with('\n')) {
    std::array<char, 4096> bytes{};
    const ssize_t count = recv(socket_, bytes.data(), bytes.size(), 0);
    is_alive = count > 0;
    if (is_alive) text.append(bytes.data(), count);
  }
  if (!is_alive) {
    throw RunError("the Python script that serves the data has ended.",
                   "Run it again, with resume=True to go on from the last checkpoint.");
  }
  Config answer = parse_yaml(text, "the script's answer");
  if (const Config* cause = answer.find("cause")) {
    throw RunError(cause->string(), answer.at("remedy").string());
  }
  return answer;
}

}  // namespace trainer
