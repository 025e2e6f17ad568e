#include "model/patterns.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>

#include "base/error.h"
#include "model/found_layers.h"
#include "model/spelling.h"

namespace trainer {
namespace {

using Layers = std::vector<FoundLayer>;

bool takes_settings(const FoundLayer& layer) {
  return layer.type != "InputLayer" && layer.type != "Reuse" && layer.type != "reuse";
}

/// For each layer, whether it fits by itself.
std::vector<bool> fitting(const Layers& layers, const std::string& pattern, const Config& setting) {
  const auto fits = [&](const std::string& text) {
    return fnmatch(pattern.c_str(), text.c_str(), 0) == 0;
  };
  std::vector<bool> chosen(layers.size());
  for (const bool by_type : {false, true}) {
    std::transform(layers.begin(), layers.end(), chosen.begin(), [&](const FoundLayer& layer) {
      return takes_settings(layer) &&
             (by_type ? layer.type == pattern : fits(layer.name) || fits(layer.path));
    });
    if (std::count(chosen.begin(), chosen.end(), true) > 0) return chosen;
  }
  throw InputError(fmt::format("{} has {}, which fits none of the model's layers.",
                               setting.subject(), in_quotes(pattern)),
                   "'trainer plan' lists their names. Name a shared layer by its first use.");
}

std::vector<bool> with_inner_layers(const Layers& layers, std::vector<bool> chosen) {
  for (std::size_t l = 0; l < layers.size(); ++l) {
    if (layers[l].parent && chosen[*layers[l].parent]) chosen[l] = true;
  }
  return chosen;
}

/// From the end, since a nested model's layers may move when it gets an argument.
void set_argument(const Layers& layers, const std::vector<bool>& chosen, const char* key,
                  const Config& value) {
  for (std::size_t l = layers.size(); l-- > 0;) {
    if (!chosen[l] || !takes_settings(layers[l])) continue;
    if (Config& given = arguments_of(*layers[l].spelling); given.is_map()) given.set(key, value);
  }
}

/// A frozen model freezes all within it, so it must hand that down to the layers that stay frozen.
void thaw(Config& definition, const std::string& pattern, const Config& setting) {
  const Layers layers = all_layers(definition);
  const std::vector<bool> thawed = with_inner_layers(layers, fitting(layers, pattern, setting));
  std::vector<bool> frozen(layers.size());
  std::transform(layers.begin(), layers.end(), frozen.begin(), [](const FoundLayer& layer) {
    const Config& spelling = *layer.spelling;
    const Config* trainable = spelling.is_map() ? spelling.items[0].find("trainable") : nullptr;
    return trainable && !trainable->boolean();
  });
  frozen = with_inner_layers(layers, frozen);
  std::vector<bool> stays = frozen;
  for (std::size_t l = 0; l < layers.size(); ++l) {
    stays[l] = frozen[l] && !thawed[l] && !layers[l].holds_layers;
  }
  set_argument(layers, frozen, "trainable", Config::scalar("true"));
  set_argument(all_layers(definition), stays, "trainable", Config::scalar("false"));
}

}  // namespace

void freeze_layers(Config& definition, const Config& patterns) {
  for (const std::string& pattern : patterns.names()) {
    if (pattern.starts_with('!')) {
      thaw(definition, pattern.substr(1), patterns);
    } else {
      const Layers layers = all_layers(definition);
      set_argument(layers, fitting(layers, pattern, patterns), "trainable",
                   Config::scalar("false"));
    }
  }
}

void set_rate_factors(Config& definition, const Config& factors) {
  if (!factors.is_map()) {
    factors.refuse("a map from a pattern to a factor", "Write it like {backbone: 0.1}.");
  }
  for (const Config& factor : factors.items) {
    const Layers layers = all_layers(definition);
    std::vector<bool> chosen = with_inner_layers(layers, fitting(layers, factor.key, factors));
    // A model's factor would multiply those of its layers.
    for (std::size_t l = 0; l < layers.size(); ++l) {
      chosen[l] = chosen[l] && !layers[l].holds_layers;
    }
    set_argument(layers, chosen, "learning_rate_factor", Config::exact(factor.number(0)));
  }
}

}  // namespace trainer
