#include "data/cache/remembered_probes.h"

#include <fmt/format.h>

#include <cstring>

#include "data/cache/memo.h"

namespace trainer {
namespace {

/// The binding stops compiling when Probes gains a field, so none can be forgotten.
template <class Visit>
void for_each_field(ProbeResult& result, Visit visit) {
  auto& [usual_shape, shapes_differ, all_bytes, any_bytes, all_whole, least, most,
         is_black_and_white, has_gaps, largest] = result.probes;
  const auto each = [&](auto&... fields) { (visit(fields), ...); };
  each(usual_shape, shapes_differ, all_bytes, any_bytes, all_whole, least, most, is_black_and_white,
       has_gaps, largest, result.hash);
}

struct FieldWriter {
  template <class Field>
  void operator()(const Field& field) {
    static_assert(std::is_trivially_copyable_v<Field>);
    bytes.append(reinterpret_cast<const char*>(&field), sizeof field);
  }
  template <class Item>
  void operator()(const std::vector<Item>& items) {
    (*this)(items.size());
    for (const Item& item : items) (*this)(item);
  }

  std::string& bytes;
};

struct FieldReader {
  template <class Field>
  void operator()(Field& field) {
    at += bytes.copy(reinterpret_cast<char*>(&field), sizeof field, at);
  }
  template <class Item>
  void operator()(std::vector<Item>& items) {
    std::size_t count = 0;
    (*this)(count);
    items.resize(count);
    for (Item& item : items) (*this)(item);
  }

  std::string_view bytes;
  std::size_t at = 0;
};

std::string bytes_of_result(ProbeResult result) {
  std::string bytes;
  for_each_field(result, FieldWriter{bytes});
  return bytes;
}

/// A version with other fields asks another question.
std::string question_about_probes(const std::string& question) {
  return fmt::format("probes of {} bytes: {}", bytes_of_result({}).size(), question);
}

}  // namespace

std::optional<ProbeResult> recall_probes(const CacheSettings& cache, const std::string& question) {
  const std::optional<std::string> bytes = recall_memo(cache, question_about_probes(question));
  if (!bytes) return std::nullopt;
  ProbeResult result;
  for_each_field(result, FieldReader{*bytes});
  return result;
}

void remember_probes(const CacheSettings& cache, const std::string& question, ProbeResult result) {
  keep_memo(cache, question_about_probes(question), bytes_of_result(std::move(result)));
}

}  // namespace trainer
