#pragma once

#include <string>

#include "base/error.h"
#include "data/sources/files/file_tree.h"
#include "data/sources/source.h"
#include "data/sources/tables/table_file.h"

namespace trainer {

/// The files are not laid out as the reader or the job expects. Path patterns may settle it.
struct LayoutError : InputError {
  using InputError::InputError;
};

/// Flags for a shell, each line of which has been tried on the files' names.
struct Proposals {
  Proposals(const Path& folder, const SourceOptions& options);

  Names lines;
  std::size_t kinds_of_masks = 0;
  bool leaves_samples_out = false;
  std::string obstacle;  ///< A remedy, where no pattern can help.
};

/// A remedy that gives each of `lines` a line of its own.
std::string offer(const Names& lines);

/// Throws `error` again, with the patterns that work for `folder` as its remedy if there are any.
[[noreturn]] void refuse_layout(const LayoutError& error, const Path& folder,
                                const SourceOptions& options);

/// Adds a line for each way in which the families among `files` can serve the model.
void propose_masks(const FileList& files, const SourceOptions& options, Proposals& proposals);

/// A line of flags for each table at the top of `tree`, or of a part in it, that lists its files.
Names propose_tables(const FileTree& tree, const SourceOptions& options);

/// Refuses a table that cannot fill the model's input, but holds the ids of files that could.
void refuse_ids_as_inputs(const TableFile& table, const SourceOptions& options);

}  // namespace trainer
