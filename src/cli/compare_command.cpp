#include "checkpoint/destination.h"
#include "cli/commands.h"
#include "job/setting_values.h"
#include "report/comparison/comparison.h"

namespace trainer {

ExitCode compare_command(const Invocation& invocation) {
  const Config& settings = invocation.settings;
  invocation.world.on_root([&] {
    if (!settings.find("runs")) {
      throw InputError("there are no runs to compare.",
                       "Name their folders, as in: trainer compare runs/*");
    }
    const RunComparison comparison(read_runs(settings.at("runs").names()));
    if (const Path page = path_of(settings, "out"); !page.empty()) {
      if (page.extension() != ".html") settings.at("out").refuse("a file that ends in .html");
      Destination destination(page.parent_path(),
                              read_output(settings).request(Destination::Kind::comparison));
      destination.claim(page);
      destination.write(page,
                        [&](const Path& draft) { File::create(draft).write(to_page(comparison)); });
      invocation.log.say("Wrote " + page.string());
    }
    invocation.print(invocation.wants_json() ? to_json(comparison) : to_text(comparison));
  });
  return ExitCode::done;
}

}  // namespace trainer
