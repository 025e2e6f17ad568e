#include <fmt/format.h>

#include "checkpoint/destination.h"
#include "cli/commands.h"
#include "data/sources/pack/pack.h"
#include "job/job_reader.h"
#include "job/readers.h"
#include "job/setting_values.h"
#include "job/settings.h"
#include "tasks/data_needs.h"
#include "tasks/opener.h"

namespace trainer {
namespace {

namespace fs = std::filesystem;

/// Which files the data leads to, such as listed images or IDX labels, shows only as it is read.
/// None of those is HDF5.
void require_no_possible_input(const Path& out) {
  if (!fs::is_regular_file(out) || out.extension() == ".h5" || is_pack(out)) return;
  throw InputError(out.string() + " is no pack, and may be one of the inputs.",
                   "Name a file that ends in .h5.");
}

/// Before any work is done, a place that cannot be written is a wrong setting.
void require_writable(const Path& out) {
  try {
    File::create(Replacement(out).draft());
  } catch (const std::exception&) {
    throw InputError(current_error().what(), "Choose another --out.");
  }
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
    const Path out =
        require(settings, "out", "Name the file to write, such as --out data.h5.").string();
    Destination::Request request = read_output(settings).request(Destination::Kind::pack);
    request.arrays = data.inputs;
    Destination destination(out.parent_path(), std::move(request));
    require_no_possible_input(out);
    destination.claim(out);
    require_writable(out);
    SourceOptions options = source_options(data, Purpose::training);
    if (settings.find("model")) {
      Config job = settings;
      job.set("split-by", {});
      const Job read = read_job(job, command_train);
      if (const std::optional<OwnObjective>& own = read.model.own_objective()) {
        throw InputError(fmt::format("data for {} cannot be packed.", own->task),
                         "Train on it as it is. Decoded images are cached on each node.");
      }
      describe_model(needs_of(read.task_spec()), options);
    }
    options.progress = part_of(world, invocation.log).progress;
    PackResult result;
    destination.write(
        out, [&](const Path& draft) { result = write_pack(data.path, options, threads, draft); });
    report_skipped(result.skipped, invocation.log);
    invocation.log.say(fmt::format("Wrote {} ({}): {}", out.string(),
                                   format_bytes(fs::file_size(out)), join(result.parts, "; ")));
  });
  return ExitCode::done;
}

}  // namespace trainer
