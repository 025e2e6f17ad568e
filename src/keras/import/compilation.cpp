#include "keras/import/compilation.h"

#include <algorithm>

#include "keras/import/layer.h"
#include "keras/json.h"

namespace trainer::keras {
namespace {

bool is_object(const Config& value) { return value.find("class_name") != nullptr; }

std::string name_in(const Config& spelling) {
  return spelling.items.empty() ? spelling.text : spelling.items[0].key;
}

Config arguments_in(const Config& spelling) {
  return spelling.items.empty() ? Config::map() : spelling.items[0];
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

class CompilationReader {
 public:
  CompilationReader(const KerasFile& file, const ImportedModel& model)
      : file_(file), outputs_(model.output_names) {}

  Compilation read() {
    read_losses();
    read_metrics();
    const Config* optimizer = file_.training.find("optimizer");
    if (!optimizer) optimizer = file_.training.find("optimizer_config");
    if (optimizer) set("optimizer", read_optimizer(*optimizer));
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
    if (type == "MeanMetricWrapper" || type == "LossFunctionWrapper") {
      const Config wrapper = entry_of(saved, "config", Config::Kind::map);
      saved = wrapper.find("fn") ? wrapper.at("fn") : Config::scalar(text_of(wrapper, "name"));
      if (text_of(wrapper, "name").ends_with("accuracy") &&
          !text_of(wrapper, "name").ends_with(saved.text)) {
        saved.text = "accuracy";
      }
    }
    Config spelling = translate_object(saved);
    const std::string name = name_in(spelling);
    // Keras 3 saves a function as an object, except in an .h5 file. So a name was given as one.
    const bool names_keras =
        is_bare_name ? file_.version.major == 3 && file_.container != KerasFile::Container::hdf5
                     : text_of(saved, "module").starts_with("keras.");
    if (!names_keras && !is_classic(name) && !is_metric_class(name)) {
      custom.push_back(name.substr(name.rfind('.') + 1));
      return std::nullopt;
    }
    Config arguments = arguments_in(spelling);
    std::erase_if(arguments.items, [](const Config& argument) {
      return argument.key == "fn" || (argument.key == "reduction" && argument.text == "auto");
    });
    return spelling_of(name, arguments, file_.path.string());
  }

  void read_losses() {
    const Config* given = file_.training.find("loss");
    if (!given) return;
    Config losses = Config::list();
    for (const Config& loss : by_output(*given)) {
      losses.items.push_back(
          loss.is_null() ? loss : read_measure(loss, result_.custom_losses).value_or(Config{}));
    }
    if (result_.custom_losses.empty()) set("loss", outputs_.size() == 1 ? losses.items[0] : losses);
    const Config* weights = file_.training.find("loss_weights");
    if (!weights) return;
    Config factors = Config::list(by_output(*weights));
    for (Config& factor : factors.items) {
      if (factor.is_null()) factor = Config::scalar("1");
    }
    set("loss-weights", factors);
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
        Config arguments = arguments_in(*metric);
        if (std::string_view(key) != "metrics") arguments.set("weighted", Config::scalar("true"));
        lists[k].items.push_back(spelling_of(name_in(*metric), arguments, metric->origin));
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

  Config read_optimizer(const Config& saved) const {
    // Loss scaling is a matter of --precision.
    const Config* config = saved.find("config");
    if (const Config* inner = config ? config->find("inner_optimizer") : nullptr) {
      return read_optimizer(*inner);
    }
    const Config spelling = translate_object(saved);
    std::string name = name_in(spelling);
    if (name.starts_with("Custom>")) name.erase(0, name.find('>') + 1);  // TensorFlow 2.11's own.
    Config arguments = arguments_in(spelling);
    if (arguments.find("decay") || arguments.find("lr")) adapt_old_optimizer(name, arguments);
    // Keras without TensorFlow in its name clipped by the norm of all gradients.
    if (file_.version.is_before(2, 4) && !file_.version.text.ends_with("-tf")) {
      for (Config& argument : arguments.items) {
        if (argument.key == "clipnorm") argument.key = "global_clipnorm";
      }
    }
    const bool averages = text_of(arguments, "use_ema") == "true";
    std::erase_if(arguments.items, [&](const Config& argument) {
      static const Names kUnused{"jit_compile", "is_legacy_optimizer", "loss_scale_factor",
                                 "decay",       "schedule_decay",      "lr"};
      return std::ranges::count(kUnused, argument.key) > 0 || argument.text == "false" ||
             (!averages && argument.key.starts_with("ema_"));
    });
    return spelling_of(name, arguments, saved.origin);
  }

  /// Those of Keras 2.10 and before.
  static void adapt_old_optimizer(const std::string& name, Config& arguments) {
    if (const Config* rate = arguments.find("lr")) arguments.set("learning_rate", *rate);
    const auto number = [&](const char* key) {
      return parse_number(text_of(arguments, key)).value_or(0);
    };
    // Nadam's decay is that of its momentum.
    if (number("decay") > 0 && name != "Nadam" && number("learning_rate") > 0) {
      Config schedule = Config::map();
      schedule.set("initial_learning_rate", arguments.at("learning_rate"));
      schedule.set("decay_steps", Config::scalar("1"));
      schedule.set("decay_rate", arguments.at("decay"));
      arguments.set("learning_rate", spelling_of("InverseTimeDecay", schedule, arguments.origin));
    }
    if (name == "RMSprop" && number("momentum") == 0) {
      arguments.set("legacy", Config::scalar("true"));
    }
    if (name == "Adagrad" && !arguments.find("initial_accumulator_value")) {
      arguments.set("initial_accumulator_value", Config::scalar("0"));
    }
  }

  const KerasFile& file_;
  Names outputs_;
  Compilation result_;
};

}  // namespace

Compilation import_compilation(const KerasFile& file, const ImportedModel& model) {
  return CompilationReader(file, model).read();
}

}  // namespace trainer::keras
