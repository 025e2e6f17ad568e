#pragma once

#include "data/sources/source.h"

namespace trainer {

/// An array that has another's files, and changes only what is read from them.
class WrappedArray : public Array {
 public:
  explicit WrappedArray(std::unique_ptr<Array> inner) : inner_(std::move(inner)) {}
  explicit WrappedArray(const ArrayEntry& entry) : inner_(entry.open()) {}

  std::uint64_t decoding_bytes(std::int64_t index, std::uint64_t decoded) const override {
    return inner_->decoding_bytes(index, decoded);
  }
  std::optional<std::uint64_t> digest(std::int64_t index) const override {
    return inner_->digest(index);
  }
  Path file(std::int64_t index) const override { return inner_->file(index); }
  std::vector<Path> files(std::int64_t index) const override { return inner_->files(index); }
  std::optional<std::uint64_t> stamp(std::int64_t index) const override {
    return inner_->stamp(index);
  }
  std::optional<Pose> pose(std::int64_t index) const override { return inner_->pose(index); }
  void check_headers(std::int64_t index) const override { inner_->check_headers(index); }

 protected:
  const Array& inner() const { return *inner_; }

 private:
  std::unique_ptr<Array> inner_;
};

}  // namespace trainer
