#include "report/plan_report.h"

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

std::string describe_layers(const PlanReport& report) {
  std::vector<Names> rows{{"layer", "type", "output", "parameters", "operations", "kept"}};
  LayerPlan total{"total"};
  const auto add = [&](const LayerPlan& layer) {
    Names shapes;
    for (const Shape& shape : layer.outputs) shapes.push_back(to_string(shape));
    rows.push_back({printable(layer.name), layer.type, join(shapes, " "),
                    layer.parameters > 0 ? with_commas(layer.parameters) : "",
                    layer.flops > 0 ? format_flops(layer.flops) : "",
                    layer.kept_bytes > 0 ? format_bytes(layer.kept_bytes) : ""});
  };
  for (const LayerPlan& layer : report.layers) {
    add(layer);
    total.parameters += layer.parameters;
    total.flops += layer.flops;
    total.kept_bytes += layer.kept_bytes;
  }
  add(total);
  return table(rows, 3) +
         fmt::format("\n{}, of which {} are trained.\n", counted(report.parameters, "parameter"),
                     with_commas(report.trainable_parameters)) +
         (report.ranks.empty() ? ""
                               : "Operations are those of one sample's forward pass, which keeps "
                                 "that much for backward.\n");
}

std::string describe_memory(const PlanReport& report) {
  // Neighbours with one plan share a column.
  std::vector<const RankPlan*> columns;
  Names heads{""};
  std::string savings;
  for (std::size_t first = 0, end = 0; first < report.ranks.size(); first = end) {
    while (end < report.ranks.size() && report.ranks[end] == report.ranks[first]) ++end;
    columns.push_back(&report.ranks[first]);
    heads.push_back(end == first + 1 ? fmt::format("rank {}", first)
                                     : fmt::format("ranks {}-{}", first, end - 1));
    if (columns.back()->savings.empty()) continue;
    savings += fmt::format("To fit {}: {}.\n", heads.back(), columns.back()->savings);
  }
  std::vector<Names> rows{heads};
  const auto add = [&](const char* name, const auto& cell) {
    Names& row = rows.emplace_back(Names{name});
    for (const RankPlan* rank : columns) row.push_back(cell(*rank));
  };
  const auto add_bytes = [&](const char* name, std::size_t RankPlan::*part) {
    add(name, [&](const RankPlan& rank) { return format_bytes(rank.*part); });
  };
  add("samples", [](const RankPlan& rank) { return with_commas(rank.samples); });
  add_bytes("weights", &RankPlan::weights);
  add_bytes("gradients", &RankPlan::gradients);
  add_bytes("optimizer state", &RankPlan::optimizer);
  add_bytes("activations", &RankPlan::activations);
  add_bytes("workspace", &RankPlan::workspace);
  add_bytes("input buffers", &RankPlan::input);
  add("planned", [](const RankPlan& rank) { return format_bytes(rank.planned_bytes()); });
  add("limit",
      [](const RankPlan& rank) { return rank.limit ? format_bytes(*rank.limit) : "unknown"; });
  if (columns[0]->reserve > 0) add_bytes("reserve for CUDA and NCCL", &RankPlan::reserve);
  add_bytes("host memory, beside that", &RankPlan::host);
  constexpr std::size_t kWorthALine = 16U << 20U;
  if (columns[0]->loader >= kWorthALine) add_bytes("  of it, the loader", &RankPlan::loader);
  if (columns[0]->decoding >= kWorthALine) {
    add_bytes("    for samples not yet cached", &RankPlan::decoding);
  }
  if (columns[0]->joining >= kWorthALine) {
    add_bytes("  of it, joining tiles", &RankPlan::joining);
  }
  if (columns[0]->cache > 0) add_bytes("  of it, the cache on tmpfs", &RankPlan::cache);
  return fmt::format("\nMemory at batch {}, on {} in {}\n\n", with_commas(report.batch_size),
                     report.device, report.precision) +
         table(rows, 1) + "\n" + savings;
}

std::string describe_verdict(const PlanReport& report) {
  if (!report.fits) return "Pass --memory-limit to learn whether it fits, and what batch would.\n";
  std::string text = *report.fits ? "It fits.\n" : "It does not fit: " + report.refusal + "\n";
  const std::int64_t largest = report.largest_plain_batch.value_or(0);
  if (report.holds_all_samples) {
    return text + fmt::format("One batch can hold all {}.\n", counted(largest, "sample"));
  }
  text += largest == 0 ? "No batch fits with no help.\n"
                       : fmt::format("The largest batch that fits with no help is {}.\n",
                                     with_commas(largest));
  return report.larger_batch.empty() ? text : text + report.larger_batch + "\n";
}

template <class Value>
Json or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json(nullptr);
}

Json json_of(const LayerPlan& layer) {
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

Json json_of(const RankPlan& rank) {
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

std::string to_string(const PlanReport& report) {
  if (report.ranks.empty()) return describe_layers(report);
  return describe_layers(report) + describe_memory(report) + describe_verdict(report);
}

std::string to_json(const PlanReport& report) {
  Json document{{"parameters", report.parameters},
                {"trainable_parameters", report.trainable_parameters},
                {"device", report.device},
                {"precision", report.precision},
                {"batch_size", report.batch_size},
                {"fits", or_null(report.fits)},
                {"largest_plain_batch", or_null(report.largest_plain_batch)},
                {"ranks", Json::array()},
                {"layers", Json::array()}};
  if (!report.refusal.empty()) document["refusal"] = report.refusal;
  for (const RankPlan& rank : report.ranks) document["ranks"].push_back(json_of(rank));
  for (const LayerPlan& layer : report.layers) document["layers"].push_back(json_of(layer));
  return dump(document);
}

}  // namespace trainer
