#include "report/trace.h"

#include <map>

#include "report/json.h"

namespace trainer {

std::string trace_events(int rank, const std::string& title, const std::vector<TraceSpan>& spans) {
  Names events;
  const auto add = [&](const Json& event) {
    events.push_back(event.dump(-1, ' ', false, Json::error_handler_t::replace));
  };
  const auto name = [&](const char* what, int thread, const std::string& text) {
    add({{"ph", "M"}, {"name", what}, {"pid", rank}, {"tid", thread}, {"args", {{"name", text}}}});
  };
  name("process_name", 0, title);
  std::map<std::string, int> lanes;
  for (const TraceSpan& span : spans) {
    const auto [lane, is_new] = lanes.try_emplace(span.lane, lanes.size() + 1);
    if (is_new) name("thread_name", lane->second, span.lane);
    add({{"ph", "X"},
         {"name", span.name},
         {"pid", rank},
         {"tid", lane->second},
         {"ts", 1e6 * span.start},
         {"dur", 1e6 * span.seconds},
         {"args", {{"layer", span.layer}, {"launches", span.launches}, {"bytes", span.bytes}}}});
  }
  return join(events, ",\n");
}

std::string trace_document(const Names& ranks) {
  return "{\"traceEvents\": [\n" + join(ranks, ",\n") + "\n]}\n";
}

}  // namespace trainer
