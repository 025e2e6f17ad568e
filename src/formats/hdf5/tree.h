#pragma once

#include <map>
#include <span>
#include <string>

#include "formats/hdf5/file.h"

namespace trainer {

/// An HDF5 file as h5py's users know it: groups with text attributes, and arrays of any rank that
/// are read and written whole. The root group's name is "/".
class Hdf5Tree {
 public:
  /// Refuses a file whose damage would crash the library.
  static Hdf5Tree open(const Path& path);
  /// A file that lies in memory. `path` is for messages.
  static Hdf5Tree open_image(const std::string& bytes, const Path& path);
  /// Plain enough for HDF5 1.8.
  static Hdf5Tree create(const Path& path);

  const Path& path() const { return path_; }
  bool has(const std::string& name) const;
  /// The shapes of all arrays of numbers, by their paths. Links to other files are not followed.
  std::map<std::string, Shape> arrays() const;
  void read(const std::string& name, std::span<float> values) const;
  /// An attribute that is one string or a list of them. Empty where there is no such attribute.
  Names texts(const std::string& object, const std::string& attribute) const;

  void add_group(const std::string& name);
  void write(const std::string& name, const Shape& shape, std::span<const float> values);
  void set_text(const std::string& object, const char* attribute, const std::string& text);
  void set_texts(const std::string& object, const char* attribute, const Names& texts);
  /// Throws if anything could not be written.
  void close();

 private:
  Hdf5Tree(Hdf5Handle file, Path path) : file_(std::move(file)), path_(std::move(path)) {}
  /// Meets every attribute and array, whatever is wrong with them.
  void touch_all() const;
  void set_strings(const std::string& object, const char* attribute, const Names& texts,
                   const Hdf5Handle& space);

  Hdf5Handle file_;
  Path path_;
};

}  // namespace trainer
