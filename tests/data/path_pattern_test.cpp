#include "data/sources/files/path_pattern.h"

#include <regex>

#include "support/layout_test.h"

namespace trainer::testing {
namespace {

std::string fields_in(const std::string& path, const PathPattern& pattern) {
  const auto values = pattern.match(path);
  return values ? join(Names(values->begin(), values->end()), "|") : "no match";
}

std::string fields_in(const std::string& path, const std::string& pattern) {
  return fields_in(path, PathPattern(pattern));
}

TEST(PathPatterns, FieldsStayInOneNameAndStarsDoNot) {
  EXPECT_EQ(fields_in("a/b/7.png", "a/{id}.png"), "no match");
  EXPECT_EQ(fields_in("a/b/c/7.png", "a/*/{id}.png"), "7");
  EXPECT_EQ(fields_in("a/7.png", "a/**/{id}.png"), "7");
  EXPECT_EQ(fields_in("great_dane_12.jpg", "{class}_*.jpg"), "great_dane");
  EXPECT_EQ(fields_in("p1/p1_t1.nii.gz", "{id}/{id}_{scan}.nii.gz"), "p1|t1");
  EXPECT_EQ(fields_in("p1/p2_t1.nii.gz", "{id}/{id}_t1.nii.gz"), "no match");
  EXPECT_EQ(fields_in("scan120.png", "*{id}.png"), "120");
}

TEST(PathPatterns, EndingsMatchInAnyCaseOrAreLeftOut) {
  EXPECT_EQ(fields_in("a/7.JPG", "./a\\{id}.jpg"), "7");
  EXPECT_EQ(fields_in("a/7.png", "a/{id}.jpg"), "no match");
  EXPECT_EQ(fields_in("a/7.nii.gz", "a/{id}.*"), "7");
  EXPECT_EQ(fields_in("a/7.npy", "a/{id}"), "7");
  EXPECT_EQ(fields_in("a/7.jpeg", "a/{id}.jp*g"), "7");
}

TEST(PathPatterns, MoveToAnotherPartInAnySpelling) {
  const auto moved = [](const std::string& text, Purpose part) {
    return PathPattern(text).moved_to(part).value();
  };
  const PathPattern ade = moved("training/ADE_train_{id}.jpg", Purpose::validation);
  EXPECT_EQ(ade.text_for("validation/ADE_val_3.jpg"), "validation/ADE_val_{id}.jpg");
  EXPECT_EQ(fields_in("val/ADE_train_3.jpg", ade), "3");
  EXPECT_EQ(fields_in("training/ADE_train_3.jpg", ade), "no match");
  EXPECT_EQ(fields_in("imagesTs/3.png", moved("imagesTr/{id}.png", Purpose::testing)), "3");
  EXPECT_EQ(fields_in("TestSet/3.png", moved("TrainSet/{id}.png", Purpose::testing)), "3");
  EXPECT_FALSE(PathPattern("groundTruth/{train}.png").moved_to(Purpose::testing));
}

TEST(PathPatterns, BadBracesAreRefusedAndNoNameTakesLong) {
  for (const char* text : {"{id.png", "id}.png", "{}.png", "{{id}}.png", "a.{png"}) {
    EXPECT_THAT(refusal_of([&] { PathPattern{text}; }), HasSubstr("A comma starts")) << text;
  }
  EXPECT_THAT(refusal_of([] { PathPattern("*a*a*a*a*a*a*a*a*a*a*a*a*"); }), HasSubstr("than 12"));
  EXPECT_EQ(fields_in(std::string(250, 'a'), "{x}a*a*a*a*a*a*a{x}a*a*b"), "no match");
}

TEST(PathPatterns, AgreeWithRegularExpressions) {
  std::mt19937 random(5);
  int matches = 0;
  for (int round = 0; round < 300; ++round) {
    std::string text = "{id}", expression = "([^/]+)";
    for (unsigned left = random() % 5; left > 0; --left) {
      constexpr std::array kPieces{"a", "b", "/", "_*_", "{id}"};
      constexpr std::array kExpressions{"a", "b", "/", "_.*_", "\\1"};
      const std::size_t piece = random() % kPieces.size();
      text += kPieces[piece];
      expression += kExpressions[piece];
    }
    const PathPattern pattern(text + ".png");
    const std::regex truth(expression);
    for (int trial = 0; trial < 20; ++trial) {
      std::string name = "a";
      while (random() % 5 != 0) name += "aab_/"[random() % 5];
      std::smatch found;
      const bool is_match = std::regex_match(name, found, truth);
      ASSERT_EQ(fields_in(name + ".png", pattern), is_match ? found[1].str() : "no match") << text;
      if (!is_match || name.find('/') == std::string::npos) continue;
      ASSERT_TRUE(pattern.may_match_within(name.substr(0, name.rfind('/')))) << text << name;
      ++matches;
    }
  }
  EXPECT_GT(matches, 10);
}

}  // namespace
}  // namespace trainer::testing
