#include "formats/yaml.h"

#include <random>

#include "support/run_test.h"

namespace trainer::testing {
namespace {

using Yaml = RunTest;

bool same_tree(const Config& a, const Config& b) {
  if (a.kind != b.kind || a.text != b.text || a.items.size() != b.items.size()) return false;
  for (std::size_t i = 0; i < a.items.size(); ++i) {
    if ((a.is_map() && a.items[i].key != b.items[i].key) || !same_tree(a.items[i], b.items[i])) {
      return false;
    }
  }
  return true;
}

Config random_tree(std::mt19937& random, int depth) {
  static const Names kTexts{"1/255", "a: b", "null", "~",  "",   " x ", "#",    "[",
                            "é",     "a\nb", "it's", "\"", "*a", "-",   "a, b", "true"};
  const auto text = [&] { return kTexts[random() % kTexts.size()]; };
  const auto kind = depth == 0 ? 3 : random() % (depth < 5 ? 4 : 2);
  if (kind < 2) return kind == 0 && random() % 4 == 0 ? Config{} : Config::scalar(text());
  Config tree = kind == 2 ? Config::list() : Config::map();
  for (auto count = random() % 4; count > 0; --count) {
    if (tree.is_list()) tree.items.push_back(random_tree(random, depth + 1));
    if (tree.is_map()) tree.set(text(), random_tree(random, depth + 1));
  }
  return tree;
}

TEST_F(Yaml, WhatIsWrittenReadsBackTheSame) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 1000; ++trial) {
    const Config tree = random_tree(random, 0);
    ASSERT_TRUE(same_tree(parse_yaml(to_yaml(tree), "text"), tree)) << to_yaml(tree);
  }
}

TEST_F(Yaml, AFileAsEditorsSaveItReadsLikeACleanOne) {
  const Config clean = parse_yaml("a: 1\nb:\n  - c\n", "clean");
  std::string utf16 = "\xff\xfe";
  for (const char letter : std::string("a: 1\r\nb:\r\n  - c\r\n")) utf16 += {letter, '\0'};
  for (const std::string& saved : Names{
           "\ufeffa: 1\r\nb:\r\n  - c", "a: 1\rb:\r  - c\r", "---\na:\t1  # one\n\nb:\n- c \n---\n",
           "a:\u00a01\nb:\n\u00a0\u00a0- c\n", "<<: {a: 2}\na: 1\nb: [c]", utf16}) {
    EXPECT_TRUE(same_tree(read_yaml(write("saved.yaml", saved)), clean)) << saved;
  }
}

TEST_F(Yaml, MistakesAreRefusedByLine) {
  const auto refusal = [&](const std::string& text) {
    return refusal_of([&] { read_yaml(write("job.yaml", text)); });
  };
  EXPECT_THAT(refusal("a: 1\nb: 2\na: 3\n"), HasSubstr("job.yaml:3: 'a' is given twice"));
  EXPECT_THAT(refusal("a: 1\nb: }\n"), HasSubstr("job.yaml:2: this is not valid YAML"));
  EXPECT_THAT(refusal("a: 1\n---\nb: 2\n"), HasSubstr("more than one"));
  EXPECT_THAT(refusal("[a]\n, b\n"), HasSubstr("job.yaml:2: this is not valid YAML: a stray ','"));
}

TEST_F(Yaml, SizeDepthAndAliasesHaveLimits) {
  const auto refusal = [&](const std::string& text) {
    return refusal_of([&] { read_yaml(write("job.yaml", text)); });
  };
  EXPECT_THAT(refusal(std::string(kMaxYamlBytes + 1, ' ')), HasSubstr("at most 4.0 MiB"));
  EXPECT_THAT(refusal(std::string(40, '[') + std::string(40, ']')), HasSubstr("32 levels"));
  EXPECT_THAT(refusal(std::string(100000, '[')), HasSubstr("32 levels"));
  EXPECT_THAT(refusal("a: &a [*a]"), HasSubstr("32 levels"));
  std::string doubling = "k0: &k0 [x, x]\n";
  for (int i = 1; i < 28; ++i) {
    const std::string name = "k" + std::to_string(i);
    const std::string previous = "*k" + std::to_string(i - 1);
    doubling += join({name, ": &", name, " [", previous, ", ", previous, "]\n"}, "");
  }
  EXPECT_THAT(refusal(doubling), HasSubstr("expands to more than"));
}

}  // namespace
}  // namespace trainer::testing
