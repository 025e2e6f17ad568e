#pragma once

#include <sys/stat.h>

#include <cstddef>
#include <cstdint>
#include <utility>

namespace trainer {

/// A descriptor that is read and written at any place, by any thread. Unlike a File it has no name
/// to refuse by: what fails throws a std::system_error.
class OpenFile {
 public:
  /// Takes over what `open` has returned, even a failure.
  explicit OpenFile(int descriptor = -1) : descriptor_(descriptor) {}
  OpenFile(OpenFile&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  OpenFile& operator=(OpenFile&& other) noexcept;
  ~OpenFile();

  explicit operator bool() const { return descriptor_ >= 0; }
  int descriptor() const { return descriptor_; }
  struct stat status() const;
  std::uint64_t size() const { return static_cast<std::uint64_t>(status().st_size); }

  /// False unless all of them could be read.
  bool read_at(std::uint64_t offset, void* bytes, std::size_t count) const;
  void write_at(std::uint64_t offset, const void* bytes, std::size_t count) const;
  void resize(std::uint64_t bytes) const;

  /// Keeps other processes from taking the same turn. Some network file systems do not.
  class Turn {
   public:
    Turn() = default;
    Turn(const OpenFile& file, std::int64_t number);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();

   private:
    void set(short kind) const;

    int descriptor_ = -1;
    std::int64_t number_ = 0;
  };

 private:
  int descriptor_;
};

[[noreturn]] void throw_errno();

}  // namespace trainer
