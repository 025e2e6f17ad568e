#include "base/text.h"

#include "support/run_test.h"

namespace trainer::testing {
namespace {

TEST(Text, NumbersAreFiniteDecimalsOrFractions) {
  EXPECT_EQ(parse_number("1./255"), 1.0 / 255);
  EXPECT_EQ(parse_number(" 1 / 4 "), 0.25);
  EXPECT_EQ(parse_number("+1e-3"), 0.001);
  for (const char* text : {"", "0,5", "1/0", "nan", "inf", "1e999", "1/2/3", "5%"}) {
    EXPECT_FALSE(parse_number(text)) << text;
  }
}

TEST(Text, ANearNameIsSuggestedAndAFarOneIsNot) {
  const Names known{"epochs", "batch-size", "learning-rate"};
  EXPECT_EQ(nearest("Batch_Size", known), "batch-size");
  EXPECT_EQ(nearest("learning", known), "learning-rate");
  EXPECT_EQ(nearest("colour", known), std::nullopt);
}

TEST(Text, AShellWordReachesTheProgramUnchanged) {
  for (const std::string& text :
       Names{"plain/path.h5", "two words", "it's", "$(date) `date`; \"*\"", ""}) {
    EXPECT_EQ(run_process({"sh", "-c", "printf '[%s]' " + shell_word(text)}, "/").out,
              "[" + text + "]");
  }
}

}  // namespace
}  // namespace trainer::testing
