#include "report/outlook.h"

#include <fmt/format.h>

#include <algorithm>

#include "report/json.h"

namespace trainer {
namespace {

/// The first `text_columns` go to the left, and the numbers after them to the right.
std::string table(const std::vector<Names>& rows, std::size_t text_columns) {
  std::vector<std::size_t> widths(rows[0].size());
  for (const Names& row : rows) {
    for (std::size_t c = 0; c < row.size(); ++c) widths[c] = std::max(widths[c], row[c].size());
  }
  std::string text;
  for (const Names& row : rows) {
    std::string line;
    for (std::size_t c = 0; c < row.size(); ++c) {
      line += c < text_columns ? fmt::format("{:<{}}  ", row[c], widths[c])
                               : fmt::format("{:>{}}  ", row[c], widths[c]);
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return text;
}

std::string format_flops(double flops) {
  if (flops >= 1e9) return fmt::format("{:.2f} G", flops / 1e9);
  return flops >= 1e6 ? fmt::format("{:.1f} M", flops / 1e6) : fmt::format("{:.1f} k", flops / 1e3);
}

std::string printable(std::string name) {
  std::ranges::replace_if(
      name, [](unsigned char letter) { return letter < ' ' || letter == 0x7f; }, '?');
  return name;
}

std::string describe_layers(const Outlook& outlook) {
  std::vector<Names> rows{{"layer", "type", "output", "parameters", "operations", "kept"}};
  LayerOutlook total{"total"};
  const auto add = [&](const LayerOutlook& layer) {
    Names shapes;
    for (const Shape& shape : layer.outputs) shapes.push_back(to_string(shape));
    rows.push_back({printable(layer.name), layer.type, join(shapes, " "),
                    layer.parameters > 0 ? with_commas(layer.parameters) : "",
                    layer.flops > 0 ? format_flops(layer.flops) : "",
                    layer.kept_bytes > 0 ? format_bytes(layer.kept_bytes) : ""});
  };
  for (const LayerOutlook& layer : outlook.layers) {
    add(layer);
    total.parameters += layer.parameters;
    total.flops += layer.flops;
    total.kept_bytes += layer.kept_bytes;
  }
  add(total);
  return table(rows, 3) +
         fmt::format("\n{}, of which {} are trained.\n", counted(outlook.parameters, "parameter"),
                     with_commas(outlook.trainable_parameters)) +
         (outlook.ranks.empty() ? ""
                                : "Operations are those of one sample's forward pass, which keeps "
                                  "that much for backward.\n");
}

std::string describe_memory(const Outlook& outlook) {
  // Neighbours with one plan share a column.
  std::vector<const RankOutlook*> columns;
  Names heads{""};
  std::string savings;
  for (std::size_t first = 0, end = 0; first < outlook.ranks.size(); first = end) {
    while (end < outlook.ranks.size() && outlook.ranks[end] == outlook.ranks[first]) ++end;
    columns.push_back(&outlook.ranks[first]);
    heads.push_back(end == first + 1 ? fmt::format("rank {}", first)
                                     : fmt::format("ranks {}-{}", first, end - 1));
    if (columns.back()->savings.empty()) continue;
    savings += fmt::format("To fit {}: {}.\n", heads.back(), columns.back()->savings);
  }
  std::vector<Names> rows{heads};
  const auto add = [&](const char* name, const auto& cell) {
    Names& row = rows.emplace_back(Names{name});
    for (const RankOutlook* rank : columns) row.push_back(cell(*rank));
  };
  const auto add_bytes = [&](const char* name, std::size_t RankOutlook::*part) {
    add(name, [&](const RankOutlook& rank) { return format_bytes(rank.*part); });
  };
  add("samples", [](const RankOutlook& rank) { return with_commas(rank.samples); });
  add_bytes("weights", &RankOutlook::weights);
  add_bytes("gradients", &RankOutlook::gradients);
  add_bytes("optimizer state", &RankOutlook::optimizer);
  add_bytes("activations", &RankOutlook::activations);
  add_bytes("workspace", &RankOutlook::workspace);
  add_bytes("input buffers", &RankOutlook::input);
  add("planned", [](const RankOutlook& rank) { return format_bytes(rank.planned_bytes()); });
  add("limit",
      [](const RankOutlook& rank) { return rank.limit ? format_bytes(*rank.limit) : "unknown"; });
  if (columns[0]->reserve > 0) add_bytes("reserve for CUDA and NCCL", &RankOutlook::reserve);
  add_bytes("host memory, beside that", &RankOutlook::host);
  constexpr std::size_t kWorthALine = 16U << 20U;
  if (columns[0]->loader >= kWorthALine) add_bytes("  of it, the loader", &RankOutlook::loader);
  if (columns[0]->decoding >= kWorthALine) {
    add_bytes("    for samples not yet cached", &RankOutlook::decoding);
  }
  if (columns[0]->joining >= kWorthALine) {
    add_bytes("  of it, joining tiles", &RankOutlook::joining);
  }
  if (columns[0]->cache > 0) add_bytes("  of it, the cache on tmpfs", &RankOutlook::cache);
  return fmt::format("\nMemory at batch {}, on {} in {}\n\n", with_commas(outlook.batch_size),
                     outlook.device, outlook.precision) +
         table(rows, 1) + "\n" + savings;
}

std::string describe_verdict(const Outlook& outlook) {
  if (!outlook.fits) return "Pass --memory-limit to learn whether it fits, and what batch would.\n";
  std::string text = *outlook.fits ? "It fits.\n" : "It does not fit: " + outlook.refusal + "\n";
  const std::int64_t largest = outlook.largest_plain_batch.value_or(0);
  if (outlook.holds_all_samples) {
    return text + fmt::format("One batch can hold all {}.\n", counted(largest, "sample"));
  }
  text += largest == 0 ? "No batch fits with no help.\n"
                       : fmt::format("The largest batch that fits with no help is {}.\n",
                                     with_commas(largest));
  return outlook.larger_batch.empty() ? text : text + outlook.larger_batch + "\n";
}

template <class Value>
Json or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json(nullptr);
}

Json json_of(const LayerOutlook& layer) {
  Json shapes = Json::array();
  for (const Shape& shape : layer.outputs) {
    Json& sizes = shapes.emplace_back(Json::array());
    for (const std::int64_t size : shape) {
      sizes.push_back(size == kFree ? Json(nullptr) : Json(size));
    }
  }
  return {{"name", layer.name},   {"type", layer.type},
          {"outputs", shapes},    {"parameters", layer.parameters},
          {"flops", layer.flops}, {"kept_bytes", layer.kept_bytes}};
}

Json json_of(const RankOutlook& rank) {
  return {{"samples", rank.samples},
          {"micro_batch", rank.micro_batch},
          {"planned_bytes", rank.planned_bytes()},
          {"weight_bytes", rank.weights},
          {"gradient_bytes", rank.gradients},
          {"optimizer_bytes", rank.optimizer},
          {"activation_bytes", rank.activations},
          {"workspace_bytes", rank.workspace},
          {"input_bytes", rank.input},
          {"arena_bytes", rank.arena},
          {"live_bytes", rank.live},
          {"reserve_bytes", rank.reserve},
          {"host_bytes", rank.host},
          {"loader_bytes", rank.loader},
          {"decoding_bytes", rank.decoding},
          {"joining_bytes", rank.joining},
          {"cache_bytes", rank.cache},
          {"limit_bytes", or_null(rank.limit)},
          {"savings", rank.savings}};
}

}  // namespace

std::string to_string(const Outlook& outlook) {
  if (outlook.ranks.empty()) return describe_layers(outlook);
  return describe_layers(outlook) + describe_memory(outlook) + describe_verdict(outlook);
}

std::string to_json(const Outlook& outlook) {
  Json document{{"parameters", outlook.parameters},
                {"trainable_parameters", outlook.trainable_parameters},
                {"device", outlook.device},
                {"precision", outlook.precision},
                {"batch_size", outlook.batch_size},
                {"fits", or_null(outlook.fits)},
                {"largest_plain_batch", or_null(outlook.largest_plain_batch)},
                {"ranks", Json::array()},
                {"layers", Json::array()}};
  if (!outlook.refusal.empty()) document["refusal"] = outlook.refusal;
  for (const RankOutlook& rank : outlook.ranks) document["ranks"].push_back(json_of(rank));
  for (const LayerOutlook& layer : outlook.layers) document["layers"].push_back(json_of(layer));
  return dump(document);
}

}  // namespace trainer
