#include "report/findings.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "report/json.h"

namespace trainer {
namespace {

const char* name_of(Finding::Status status) {
  return std::array{"ok", "note", "failed"}.at(static_cast<std::size_t>(status));
}

}  // namespace

bool any_failed(const Findings& findings) {
  return std::ranges::count(findings, Finding::Status::failed, &Finding::status) > 0;
}

std::string to_string(const Findings& findings) {
  std::string text;
  for (const Finding& finding : findings) {
    text += fmt::format("{:<7}{:<12}{}\n", name_of(finding.status), finding.check, finding.detail);
    if (!finding.remedy.empty()) text += fmt::format("{:<19}{}\n", "", finding.remedy);
  }
  return text + (any_failed(findings) ? "\nSome checks failed. For a bug report, add --json.\n"
                                      : "\nAll checks passed.\n");
}

std::string to_json(const Findings& findings) {
  Json document{{"ok", !any_failed(findings)}, {"findings", Json::array()}};
  for (const Finding& finding : findings) {
    Json entry{
        {"check", finding.check}, {"status", name_of(finding.status)}, {"detail", finding.detail}};
    if (!finding.remedy.empty()) entry["remedy"] = finding.remedy;
    document["findings"].push_back(entry);
  }
  return dump(document);
}

}  // namespace trainer
