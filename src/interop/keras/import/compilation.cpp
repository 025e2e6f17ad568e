#include "interop/keras/import/compilation.h"

#include <algorithm>

#include "interop/keras/import/layer.h"
#include "interop/keras/import/optimizer.h"
#include "interop/keras/json.h"
#include "model/layer_names.h"
#include "objective/by_output.h"
#include "objective/loss_term.h"

namespace trainer::keras {
namespace {

bool is_object(const Config& value) { return value.find("class_name") != nullptr; }

std::string name_in(const Config& config) {
  return config.items.empty() ? config.text : config.items[0].key;
}

Config arguments_in(const Config& config) {
  return config.items.empty() ? Config::map() : config.items[0];
}

/// The losses and metrics that Keras has had since 2.0, or nearly. A file that names one without a
/// module means Keras's, as load_model takes it. Other names, dice above all, are mostly the
/// user's.
bool is_classic(const std::string& name) {
  static const Names kClassics = split(
      "mean_squared_error mse mean_absolute_error mae mean_absolute_percentage_error mape "
      "mean_squared_logarithmic_error msle root_mean_squared_error huber huber_loss log_cosh "
      "logcosh hinge squared_hinge categorical_hinge poisson kl_divergence kld cosine_similarity "
      "kullback_leibler_divergence binary_crossentropy bce categorical_crossentropy crossentropy "
      "ce "
      "sparse_categorical_crossentropy binary_focal_crossentropy categorical_focal_crossentropy "
      "accuracy acc binary_accuracy categorical_accuracy sparse_categorical_accuracy "
      "top_k_categorical_accuracy sparse_top_k_categorical_accuracy",
      ' ');
  return std::ranges::count(kClassics, snake_case(name)) > 0;
}

/// Classes that a user's function, in snake_case, may well be named after.
bool is_metric_class(const std::string& name) {
  static const Names kClasses{"AUC",     "Precision", "Recall",    "IoU",
                              "MeanIoU", "BinaryIoU", "OneHotIoU", "OneHotMeanIoU"};
  return std::ranges::count(kClasses, name) > 0;
}

/// Keras 2 saves the accuracy that it has chosen for its data, and ours chooses for itself.
Config wrapped_function(const Config& wrapper) {
  const std::string name = text_of(wrapper, "name");
  Config function = wrapper.find("fn") ? wrapper.at("fn") : Config::scalar(name);
  if (name.ends_with("accuracy") && function.text.ends_with("categorical_accuracy") &&
      !name.ends_with(function.text)) {
    function.text = "accuracy";
  }
  return function;
}

std::string column_of(const Config& metric) {
  const std::string name = text_of(arguments_in(metric), "name");
  return name.empty() ? name_in(metric) : name;
}

class CompilationReader {
 public:
  CompilationReader(const KerasFile& file, const ImportedModel& model)
      : file_(file), outputs_(model.output_names) {}

  Compilation read() {
    read_losses();
    read_metrics();
    const Config* optimizer = file_.training.find("optimizer");
    if (!optimizer) optimizer = file_.training.find("optimizer_config");
    if (optimizer) set("optimizer", translate_optimizer(*optimizer, file_.version));
    result_.obstacle = obstacle();
    return std::move(result_);
  }

 private:
  void set(const char* key, Config value) {
    value.origin = file_.path.string();
    result_.settings.set(key, std::move(value));
  }

  /// One value for each output, from a list or a dict. Anything else is for all.
  std::vector<Config> by_output(const Config& given) const {
    std::vector<Config> values(outputs_.size(), given);
    if (given.is_list() && given.items.size() == outputs_.size()) return given.items;
    if (!given.is_map() || is_object(given)) return values;
    for (const Config& entry : given.items) {
      if (std::ranges::count(outputs_, entry.key) > 0) continue;
      refuse_structure(given,
                       "it was compiled for an output " + in_quotes(entry.key) + " that it lacks");
    }
    for (std::size_t k = 0; k < values.size(); ++k) {
      const Config* value = given.find(outputs_[k]);
      values[k] = value ? *value : Config{};
    }
    return values;
  }

  /// A loss or a metric, or nothing where it is not Keras's own for sure.
  std::optional<Config> read_measure(Config saved, Names& custom) const {
    const bool is_bare_name = saved.is_scalar();
    const std::string type = text_of(saved, "class_name");
    Config arguments = is_object(saved) && type != "function"
                           ? translate_arguments(saved, Saved::measure)
                           : Config::map();
    if (type == "MeanMetricWrapper" || type == "LossFunctionWrapper") {
      saved = wrapped_function(saved.at("config"));
    }
    erase_keys(arguments, {"fn"});
    const std::string name = name_in(translate_object(saved));
    // Keras 3 saves a function as an object, except in an .h5 file. So a name was given as one.
    const bool names_keras =
        is_bare_name ? file_.version.major == 3 && file_.container != KerasFile::Container::hdf5
                     : text_of(saved, "module").starts_with("keras.");
    if (!names_keras && !is_classic(name) && !is_metric_class(name)) {
      custom.push_back(name.substr(name.rfind('.') + 1));
      return std::nullopt;
    }
    if (snake_case(name) == "tversky" && has(file_.version, Behaviour::tversky_swaps_its_weights)) {
      for (Config& argument : arguments.items) {
        if (argument.key != "alpha" && argument.key != "beta") continue;
        argument.key = argument.key == "alpha" ? "beta" : "alpha";
      }
    }
    return config_of(name, arguments, file_.path.string());
  }

  Config read_loss(const Config& saved) {
    const auto loss = saved.is_null() ? std::nullopt : read_measure(saved, result_.custom_losses);
    if (!loss) return {};
    Config arguments = arguments_in(*loss);
    erase_keys(arguments, {"name"});
    if (has(file_.version, Behaviour::loss_counts_masked_steps) && has_masks(file_.model)) {
      arguments.set("counts_masked", Config::scalar("true"));
    }
    return config_of(name_in(*loss), arguments, loss->origin);
  }

  /// What may change the training, in code or in an argument that we cannot see into.
  std::string obstacle() const {
    const Config others = other_arguments(
        file_.training, Saved::compilation,
        {"loss", "loss_weights", "metrics", "weighted_metrics", "optimizer", "optimizer_config"});
    if (!others.items.empty()) {
      return "was compiled with the unknown argument " + in_quotes(others.items[0].key);
    }
    const std::string type = text_of(file_.model, "class_name");
    if (!file_.training.find("loss") || is_among(type, {"Model", "Functional", "Sequential"})) {
      return "";
    }
    return "holds a " + in_quotes(type) + ", whose train_step is not in the file";
  }

  void read_losses() {
    const Config* given = file_.training.find("loss");
    if (!given) return;
    Config losses = Config::list();
    for (const Config& loss : by_output(*given)) losses.items.push_back(read_loss(loss));
    if (result_.custom_losses.empty()) set("loss", outputs_.size() == 1 ? losses.items[0] : losses);
    const Config* weights = file_.training.find("loss_weights");
    if (!weights) return;
    Config factors = Config::list(by_output(*weights));
    for (Config& factor : factors.items) {
      if (factor.is_null()) factor = Config::scalar("1");
    }
    set("loss-weights", factors);
  }

  /// With the name that Keras logs, less that of its output, which every column gets anyway.
  Config named_metric(const Config& metric, std::size_t output, bool is_weighted,
                      const Config& earlier) const {
    std::string name = column_of(metric);
    const std::string prefix = outputs_[output] + "_";
    if (file_.version.major == 2 && outputs_.size() > 1 && name.starts_with(prefix)) {
      name.erase(0, prefix.size());
    }
    if (is_weighted && std::ranges::count(earlier.items, name, column_of) > 0) {
      name.insert(0, "weighted_");
    }
    Config arguments = arguments_in(metric);
    erase_keys(arguments, {"name"});
    if (is_weighted) arguments.set("weighted", Config::scalar("true"));
    if (name != name_in(metric) || !arguments.items.empty()) {
      arguments.set("name", Config::scalar(name));
    }
    return config_of(name_in(metric), arguments, metric.origin);
  }

  void add_metrics(const char* key, std::vector<Config>& lists) {
    const Config* given = file_.training.find(key);
    if (!given) return;
    // In Keras 2, a flat list is for every output.
    const bool is_for_all = given->is_list() && file_.version.major == 2 &&
                            std::ranges::none_of(given->items, &Config::is_list);
    const auto saved = is_for_all ? std::vector(lists.size(), *given) : by_output(*given);
    for (std::size_t k = 0; k < lists.size(); ++k) {
      for (const Config& entry : saved[k].elements()) {
        auto metric = entry.is_null() ? std::nullopt : read_measure(entry, result_.custom_metrics);
        if (!metric) continue;
        const bool is_weighted = std::string_view(key) != "metrics";
        lists[k].items.push_back(named_metric(*metric, k, is_weighted, lists[k]));
      }
    }
  }

  void read_metrics() {
    std::vector<Config> lists(outputs_.size(), Config::list());
    add_metrics("metrics", lists);
    add_metrics("weighted_metrics", lists);
    if (std::ranges::all_of(lists, [](const Config& list) { return list.items.empty(); })) return;
    set("metrics", lists.size() == 1 ? lists[0] : Config::list(lists));
  }

  const KerasFile& file_;
  Names outputs_;
  Compilation result_;
};

}  // namespace

Compilation import_compilation(const KerasFile& file, const ImportedModel& model) {
  return CompilationReader(file, model).read();
}

void fit_metrics_to_losses(Config& metrics, const Config& loss, const Model& model,
                           const Version& version) {
  if (!has(version, Behaviour::accuracy_follows_the_loss)) return;
  const PerOutput losses = losses_by_output(loss, model.outputs());
  for (std::size_t k = 0; k < losses.size(); ++k) {
    const auto is_binary = [](const Config& term) {
      const Arguments spelt(term, "loss");
      return spelt.is("binary_crossentropy") || spelt.is("bce");
    };
    if (channels_of(model.outputs()[k]) == 1 || std::ranges::none_of(losses[k], is_binary)) {
      continue;
    }
    for (Config& metric : (losses.size() == 1 ? metrics : metrics.items.at(k)).items) {
      const std::string name = name_in(metric);
      if (!is_among(name, {"accuracy", "acc", "crossentropy", "ce"})) continue;
      Config arguments = arguments_in(metric);
      arguments.set("name", Config::scalar(column_of(metric)));
      metric = config_of(name.starts_with("acc") ? "binary_accuracy" : "binary_crossentropy",
                         arguments, metric.origin);
    }
  }
}

}  // namespace trainer::keras
