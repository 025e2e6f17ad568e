#pragma once

#include <functional>
#include <set>

#include "checkpoint/input_files.h"
#include "formats/manifest.h"

namespace trainer {

/// The folder in which a command writes, and the one rule for what it may replace there: its own
/// earlier output while that is unchanged, any other file under --overwrite, and an input never.
class Destination {
 public:
  enum class Kind { run, predictions, model, pack, comparison };
  struct Request {
    Kind kind;
    InputFiles inputs;
    bool overwrite = false;
    Names arrays;  ///< Those that were chosen from the data, which may be files of its folder.
  };

  /// Makes the folder. An empty path is the working folder.
  Destination(const Path& folder, Request request);

  /// Refuses unless the file is absent or may be replaced. `is_own` is for a file that carries its
  /// own proof.
  void claim(const Path& file, bool is_own = false);
  /// Refuses to mix results among files of any other kind.
  void claim_folder() const;
  bool is_own(const Path& file) const;
  bool has_earlier_output() const;
  InputFiles& inputs() { return request_.inputs; }

  /// Claims the file once more, as it may have appeared during the work, and puts the draft there.
  void commit(Replacement& replacement, const Path& file);
  void write(const Path& file, const std::function<void(const Path& draft)>& fill);
  /// For a file that was claimed at the start and is kept up to date. Any thread may call it.
  void update(const Path& file, std::string_view contents);
  /// Takes files that are already there as its own.
  void adopt(const std::vector<Path>& files) { manifest_.adopt(files, label_); }

 private:
  Path folder_;
  Request request_;
  std::string label_;
  Manifest manifest_;
  std::set<Path> swept_;  ///< The folders that have been cleared of abandoned drafts.
};

}  // namespace trainer
