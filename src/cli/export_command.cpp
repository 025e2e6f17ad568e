#include <fmt/format.h>

#include <algorithm>

#include "checkpoint/destination.h"
#include "cli/commands.h"
#include "interop/exporting.h"
#include "interop/first_weights.h"
#include "interop/torch/files.h"
#include "interop/torch/timm.h"
#include "job/job_reader.h"
#include "job/setting_values.h"
#include "job/settings.h"

namespace trainer {
namespace {

namespace fs = std::filesystem;

Path read_export_path(const Config& settings) {
  Path out =
      require(settings, "out", "Name the file to write, such as --out model.keras.").string();
  const Names extensions{".keras", ".h5", ".onnx", ".safetensors"};
  if (std::ranges::count(extensions, out.extension().string()) == 0 ||
      out.stem().extension() == ".weights") {
    settings.at("out").refuse(
        "a model's file that ends in .keras, .h5, .onnx or .safetensors",
        "Choose .keras for Keras 3, or .h5 for the Keras that the model came from.");
  }
  std::error_code missing;
  if (!fs::is_directory(fs::absolute(out).parent_path(), missing) ||
      fs::is_directory(out, missing)) {
    settings.at("out").refuse("a file in a folder that exists");
  }
  return out;
}

enum class Layout { keras, timm, torch };

Layout read_layout(const Config& settings, const Path& out) {
  const Config* given = settings.find("layout");
  const auto layout = static_cast<Layout>(given ? given->choice({"keras", "timm", "torch"}) : 0);
  if (layout != Layout::torch && settings.find("state-dict")) {
    throw InputError("--state-dict serves only --layout torch.", "Add that, or leave it out.");
  }
  if (layout == Layout::keras ||
      (out.extension() == ".safetensors" && !is_on(settings, "with-preprocessing"))) {
    return layout;
  }
  throw InputError(fmt::format("--layout {} is for weights alone.", given->text),
                   "Name a .safetensors file as --out, and leave out --with-preprocessing.");
}

void export_for_torch(const Export& job, const Path& original, const Path& out,
                      Destination& destination, Log& log) {
  destination.write(out, [&](const Path& draft) {
    torch::write_state_dict(draft, job.model, job.values(log), original, log);
  });
  for (const std::string& line : job.expectations(Path(out).replace_extension(".onnx"))) {
    log.say(line);
  }
  log.say("Wrote a state_dict to " + out.string());
}

void export_for_timm(const Export& job, const Path& out, Destination& destination, Log& log) {
  Names left_out;
  destination.write(out, [&](const Path& draft) {
    left_out = write_timm_weights(draft, job.model, job.values(log));
  });
  if (!left_out.empty()) log.note("left out, as timm has no such layer: " + join(left_out) + ".");
  log.say("Wrote the backbone's weights to " + out.string() + " for timm");
}

void export_model(Config settings, Log& log) {
  const Path out = read_export_path(settings);
  Destination destination(out.parent_path(),
                          read_output(settings).request(Destination::Kind::model));
  destination.claim(out);
  const auto [description, new_layers] = edit_model(settings);
  const Model model(description);
  const Path weights = path_of(settings, "weights");
  const Config* seed = settings.find("seed");
  const Config* rescale = settings.find("rescale");
  const Config* trained = settings.find("saved-settings");
  const Export job{.model = model,
                   .weights = weights,
                   .new_layers = new_layers,
                   .seed = seed ? static_cast<std::uint64_t>(seed->integer(0, INT64_MAX)) : 0,
                   .origin = keras::Origin::from_config(settings.find("keras")),
                   .rescale = rescale ? rescale->number() : 1,
                   .descriptions = Descriptions::from_config(settings.find("preprocessing")),
                   .with_preprocessing = is_on(settings, "with-preprocessing"),
                   .settings = trained ? *trained : settings};
  const Layout layout = read_layout(settings, out);
  if (layout == Layout::timm) return export_for_timm(job, out, destination, log);
  if (layout == Layout::torch) {
    return export_for_torch(job, path_of(settings, "state-dict"), out, destination, log);
  }
  destination.write(out, [&](const Path& draft) { job.write(out, draft, log); });
  if (weights.empty() && !has_pretrained_backbone(model)) {
    log.note("the model has no trained weights, so it gets its initial ones.");
  }
  for (const std::string& line : job.expectations(out)) log.say(line);
  if (out.extension() == ".safetensors") return log.say("Wrote the weights to " + out.string());
  if (out.extension() == ".onnx") return log.say("Wrote " + out.string());
  log.say(fmt::format("Wrote {} for Keras {}", out.string(),
                      out.extension() == ".keras" ? 3 : job.origin.version.major));
}

}  // namespace

ExitCode export_command(const Invocation& invocation) {
  invocation.world.on_root([&] { export_model(invocation.settings, invocation.log); });
  return ExitCode::done;
}

}  // namespace trainer
