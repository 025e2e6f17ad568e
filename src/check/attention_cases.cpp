#include "check/attention_cases.h"

#include <algorithm>

#include "check/case_inputs.h"
#include "check/dice.h"

namespace trainer {
namespace {

CaseInput key_mask(const Attention& p) {
  return {CaseInput::Role::fixed, {{p.batch, p.windows, p.keys}}, [=](int variant) {
            std::vector<float> mask = spread_values(p.sequences() * p.keys, variant);
            for (float& value : mask) value = value > -0.66F ? 1 : 0;
            if (p.sequences() > 1) std::fill_n(mask.begin() + p.keys, p.keys, 0.0F);
            return mask;
          }};
}

}  // namespace

Case attention_case(std::string name, const Attention& sizes) {
  const Attention& p = sizes;
  const auto heads = [&](std::int64_t length, std::int64_t count, std::int64_t width, float scale) {
    return spread(CaseInput::Role::activation, {p.batch, p.windows, length, count, width}, scale);
  };
  std::vector<CaseInput> inputs{heads(p.queries, p.heads, p.width, 0.5F),
                                heads(p.keys, p.key_heads, p.width, -1),
                                heads(p.keys, p.key_heads, p.value_width, 0.25F), step_input()};
  if (p.has_mask) inputs.push_back(key_mask(p));
  if (p.has_bias) {
    inputs.push_back(spread(p.has_bias_gradient ? CaseInput::Role::weight : CaseInput::Role::fixed,
                            {p.bias.batch, p.bias.windows, p.bias.heads, p.bias.queries, p.keys}));
  }
  Case result = single(std::move(name), inputs, [p](Graph& graph, const TensorIds& in) {
    return attention(
        graph,
        {in[0], in[1], in[2], p.has_mask ? in[4] : TensorId{}, p.has_bias ? in.back() : TensorId{}},
        {.is_causal = p.is_causal, .dropout = p.dropout, .step_input = in[3]});
  });
  result.step = 1.0F / 32;
  return result;
}

Attention drawn_attention(unsigned seed) {
  CaseDice dice(seed);
  const auto size = [&](const Shape& sizes) { return dice.among(sizes); };
  const bool is_long = seed % 4 == 0;
  Attention p{.batch = is_long ? size({1, 2}) : size({1, 2, 4}),
              .windows = is_long ? 1 : size({1, 1, 3}),
              .queries = is_long ? size({3, 49, 100, 270}) : size({1, 2, 7, 16, 19}),
              .keys = is_long ? size({64, 131, 257, 290}) : size({2, 5, 16, 17, 33}),
              .key_heads = is_long ? 1 : size({1, 2}),
              .width = size({1, 3, 8, 20}),
              .value_width = size({1, 5, 8, 16, 33}),
              .is_causal = dice.below(2) == 0,
              .has_mask = dice.below(2) == 0,
              .has_bias = dice.below(2) == 0};
  p.heads = p.key_heads * size({1, 2});
  p.has_bias_gradient = p.has_bias && dice.below(4) > 0;
  if (p.has_bias) {
    p.bias = {size({1, p.batch}), size({1, p.windows}), size({1, p.heads}), size({1, p.queries})};
  }
  if (dice.below(2) == 0) p.dropout = {0.25F, 17, p.batch % 2 == 0 ? size({1, 2}) : 1};
  return p;
}

void add_attention_cases(std::vector<Case>& cases) {
  const Attention plain{.batch = 2,
                        .queries = 5,
                        .keys = 5,
                        .heads = 2,
                        .key_heads = 2,
                        .width = 8,
                        .value_width = 8};
  cases.push_back(attention_case("attention", plain));

  Attention decoder = plain;
  decoder.key_heads = 1;
  decoder.is_causal = decoder.has_mask = true;
  decoder.dropout = {0.25F, 17};
  cases.push_back(attention_case("attention_causal_grouped_dropout", decoder));

  Attention windows = plain;
  windows.windows = 2;
  windows.has_bias = windows.has_bias_gradient = true;
  windows.bias = {1, 2, 2, 5};
  cases.push_back(attention_case("attention_windows_bias", windows));

  Attention cross = plain;
  cross.keys = 7;
  cross.width = 3;
  cross.value_width = 5;
  cross.has_mask = cross.has_bias = cross.has_bias_gradient = true;
  cross.bias = {2, 1, 1, 1};
  cases.push_back(attention_case("attention_cross", cross));
}

}  // namespace trainer
