#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/data_reader.h"
#include "cli/job_reader.h"
#include "cli/setting_values.h"
#include "data/pack/pack.h"
#include "train/data_needs.h"
#include "train/job_data.h"

namespace trainer {
namespace {

namespace fs = std::filesystem;

Path destination(const Config& settings, const Path& data) {
  Path out = require(settings, "out", "Name the file to write, such as --out data.h5.").string();
  if (std::error_code unrelated; fs::equivalent(out, data, unrelated) || fs::is_directory(out)) {
    throw InputError(fmt::format("--out {} is {}.", out.string(),
                                 fs::is_directory(out) ? "a folder" : "the data itself"),
                     "Name a new file, such as packed.h5.");
  }
  if (fs::exists(out) && !is_on(settings, "overwrite") && !is_pack(out)) {
    throw InputError(out.string() + " exists, and is no pack.",
                     "Choose another --out, or pass --overwrite.");
  }
  try {
    if (out.has_parent_path()) fs::create_directories(out.parent_path());
    Replacement::remove_drafts(out);
    File::create(Replacement(out).draft());
  } catch (const std::exception&) {
    throw InputError(current_error().what(), "Choose another --out.");
  }
  return out;
}

}  // namespace

ExitCode pack_command(const Invocation& invocation) {
  const Config& settings = invocation.settings;
  World& world = invocation.world;
  DataSettings data;
  world.together([&] { data = read_source(settings); });
  const int threads = loader_threads(data, world);
  if (world.size() > 1) invocation.log.note("rank 0 packs alone. It needs no launcher.");
  world.on_root([&] {
    const Path out = destination(settings, data.path);
    SourceOptions options = source_options(data, Purpose::training);
    if (settings.find("model")) {
      Config job = settings;
      job.set("split-by", {});
      const Job read = read_job(job, command_train);
      if (const std::optional<OwnObjective>& own = read.model.own_objective()) {
        throw InputError(fmt::format("data for {} cannot be packed.", own->task),
                         "Train on it as it is. Decoded images are cached on each node.");
      }
      describe_model(needs_of(read), options);
    }
    options.progress = part_of(world, invocation.log).progress;
    const PackResult result = write_pack(data.path, options, threads, out);
    report_skipped(result.skipped, invocation.log);
    invocation.log.say(fmt::format("Wrote {} ({}): {}", out.string(),
                                   format_bytes(fs::file_size(out)), join(result.parts, "; ")));
  });
  return ExitCode::done;
}

}  // namespace trainer
