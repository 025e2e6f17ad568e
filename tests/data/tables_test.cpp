#include "formats/csv.h"
#include "support/source_test.h"

namespace trainer::testing {
namespace {

using namespace std::string_literals;
using ::testing::AllOf;
using ::testing::ElementsAre;

class Tables : public SourceTest {
 public:
  Tables() { options.input_shapes = {{2}}; }

  Source table(const std::string& text) const {
    write("table.csv", text);
    return open("table.csv");
  }
  static std::vector<float> inputs(const Source& source) {
    return values_of(source, source.inputs.at(0));
  }
  static std::vector<float> targets(const Source& source) {
    return values_of(source, source.targets.at(0));
  }
  std::string refusal(const std::string& text) const {
    return refusal_of([&] { table(text); });
  }
};

TEST_F(Tables, EveryWayOfSavingGivesTheSameNumbers) {
  std::string utf16 = "\xff\xfe";
  for (const char letter : "a\tb\ty\r\n1,5\t-2\t0\r\n1234,25\t4\t1\r\n"s) utf16 += {letter, '\0'};
  for (const std::string& text : {
           "a,b,y\n1.5,-2,0\n1234.25,4,1"s,
           "\xef\xbb\xbf\"a\",\"b\",\"y\"\r\n\"1.5\",\"-2\",\"0\"\r\n\"1,234.25\",4,1\r\n"s,
           "a;b;y\r1,5;-2;0\r1.234,25;4;1\r"s,
           "a,b,y\n\"1,5\",-2,FALSE\n\"1234,25\",4,TRUE\n"s,
           "sep=|\na|b|y\n1.5|-2|0\n1.23425e3|+4|1\n"s,
           "Sales, by week\n\na, b, y\n 1.5, -2, 0\n\n1234.25, 4, 1\n\n"s,
           "Sales;;;;\nSaved;2024;;;\n;;;;\na;b;y;;\n1,5;-2;0;;\n;;;;\n1234,25;4;1;;\n"s,
           ",a,note,b,y\n0,1.5,\"two\nlines, \"\"quoted\"\"\",-2,0\n1,1234.25,x;z,4,1\n"s,
           "day;a;b;y\n1st;1,5;\u22122;0\n2nd;1\u00a0234,25;4;1\nTotal;1235,75;2;1\n"s,
           utf16,
       }) {
    SCOPED_TRACE(text);
    const Source source = table(text);
    EXPECT_THAT(source.arrays[0].columns, ElementsAre("a", "b"));
    EXPECT_THAT(inputs(source), ElementsAre(1.5, -2, 1234.25, 4));
    EXPECT_THAT(targets(source), ElementsAre(0, 1));
  }
}

TEST_F(Tables, ColumnsWithoutNamesCountFromOneAndTextTargetsAreClasses) {
  options.targets = {"3"};
  const Source source = table("5.1,3,virginica\n4.9,2,setosa\n");
  EXPECT_THAT(inputs(source), ElementsAre(5.1F, 3, 4.9F, 2));
  EXPECT_THAT(targets(source), ElementsAre(1, 0));
  EXPECT_THAT(source.arrays[1].classes, ElementsAre("setosa", "virginica"));
}

TEST_F(Tables, RowsWithMissingCellsAreLeftOutAndCounted) {
  options.inputs = {"a", "b"};
  options.missing_value = -999;
  const Source source = table("a,b,y,unused\n1,2,3,\nNA,,3,1\n1,-999.0,3,1\n4,5\n6,7,8,?\n");
  EXPECT_THAT(inputs(source), ElementsAre(1, 2, 6, 7));
  EXPECT_THAT(source.remarks, ElementsAre("Left out 3 rows with 4 missing cells."));
  EXPECT_EQ(source.name_of(1), "table.csv:6");
}

TEST_F(Tables, BadAndAmbiguousCellsAreRefusedByLineAndColumn) {
  EXPECT_THAT(refusal("a,b,y\n1,2,3\n1,2,3\n\n1,2 kg,3\n"),
              HasSubstr("'2 kg' in line 5, column 'b'"));
  EXPECT_THAT(refusal("a;b;y\n1,234;2;3\n"), HasSubstr("or a thousands separator"));
  EXPECT_THAT(refusal("a;b;y\n1,5;2.5;3\n"), HasSubstr("another decimal mark"));
  EXPECT_THAT(refusal("a,b,y\n1,2,3\n1,2,3\n1,5,2,3\n"), HasSubstr("line 4"));
  EXPECT_THAT(refusal("a,b,y\n1,2,3\n1,\"2,3\n"), HasSubstr("never closed"));
  EXPECT_THAT(refusal("a,a,y\n1,2,3\n"), HasSubstr("2 columns named 'a'"));
  EXPECT_THAT(refusal("y\n1,5\n2,5\n"), HasSubstr("decimal comma"));
  EXPECT_THAT(refusal("a,b,c\n1,2,3\n"), HasSubstr("--targets"));
  EXPECT_THAT(refusal("a,y\n" + std::string(CsvReader::kMaxRowBytes + 1, '1')),
              AllOf(HasSubstr("line 2"), HasSubstr("longer than")));
}

TEST_F(Tables, ColumnsFillSeveralInputsTargetsAndWeights) {
  options.input_shapes = {{2}, {1}};
  options.target_count = 2;
  options.inputs = {"c", "a", "b"};
  options.targets = {"kind", "size"};
  options.weights = {"w"};
  const Source source = table("a,b,c,kind,size,w\n1,2,3,oak,4,0.5\n");
  EXPECT_THAT(inputs(source), ElementsAre(3, 1));
  EXPECT_THAT(values_of(source, source.inputs.at(1)), ElementsAre(2));
  EXPECT_THAT(values_of(source, source.targets.at(1)), ElementsAre(4));
  EXPECT_THAT(values_of(source, source.weights.at(0)), ElementsAre(0.5));
}

TEST_F(Tables, NoWindowCrossesAGapAFileOrAGroup) {
  write("set/2.csv", "t,site\n1,a\n2,a\n3,a\n4,a\n5,a\nNA,a\n7,a\n8,a\n9,a\n");
  write("set/10.csv", "site,t\na,10\na,11\nb,12\nb,13\nb,14\nb,15\n");
  options.targets = {"t"};
  options.split_by = "site";
  options.window = options.horizon = 2;
  const Source source = open("set");
  EXPECT_THAT(source.arrays[0].shape, ElementsAre(3, 2, 1));
  EXPECT_THAT(inputs(source), ElementsAre(1, 2, 2, 3, 12, 13));
  EXPECT_THAT(targets(source), ElementsAre(3, 4, 4, 5, 14, 15));
  EXPECT_THAT(source.groups, ElementsAre(0, 0, 1));
  EXPECT_EQ(source.rows_of(1).last - source.rows_of(0).first, 4);

  // A forecast needs no rows after its window.
  options.target_count = 0;
  const Source forecast = open("set");
  EXPECT_EQ(forecast.name_of(forecast.arrays[0].shape[0] - 1), "10.csv:7");
}

TEST_F(Tables, ALargeTableIsReadFromDiskAlike) {
  constexpr int kRows = 22'000, kRepeats = 100;
  std::string text = "t\n";
  for (int row = 0; row < kRows; ++row) text += std::to_string(row) + '\n';
  options.inputs = Names(kRepeats, "t");
  options.target_count = 0;
  options.window = 3;
  const std::unique_ptr<Array> windows = table(text).arrays[0].open();
  Sample sample;
  for (int index = 0; index < kRows - 2; ++index) {
    windows->read(index, {}, sample);
    ASSERT_EQ(sample.values<float>().front(), index);
    ASSERT_EQ(sample.values<float>().back(), index + 2);
  }
}

TEST_F(Tables, WrittenCellsReadBackInPiecesOfAnySize) {
  for (int trial = 0; trial < 200; ++trial) {
    std::vector<Names> rows(1 + random() % 5, Names(3, "a"));
    std::string text = "sep=,\n";
    for (Names& row : rows) {
      for (std::string& cell : row) {
        while (random() % 4 != 0) cell += ",;\"\n\t z"[random() % 7];
        text += csv_text(cell += 'z') + ',';
      }
      text.replace(text.size() - 1, 1, std::array{"\n", "\r\n", "\r"}[random() % 3]);
    }
    // The reader starts with a long piece, so the rows come after as many empty lines.
    std::size_t at = 0, size = 1U << 18U;
    text.insert(6, trial < 3 ? size : 0, '\n');
    CsvReader reader(
        [&] {
          std::string piece = text.substr(at, std::exchange(size, 1 + random() % 3));
          at += piece.size();
          return piece;
        },
        "text");
    std::vector<Names> again;
    for (CsvRow row; reader.next(row);) again.push_back(row.cells);
    ASSERT_EQ(again, rows);
  }
}

TEST_F(Tables, TextThatASpreadsheetWouldRunStaysText) {
  EXPECT_EQ(csv_text("=1+1"), "\"'=1+1\"");
  EXPECT_EQ(csv_text(" @cmd"), "\"' @cmd\"");
  EXPECT_EQ(csv_text("-1"), "-1");
  EXPECT_EQ(csv_text("cat.png"), "cat.png");
}

TEST_F(Tables, DamagedTablesAreReadOrRefusedByName) {
  int refused = 0;
  for (int trial = 0; trial < 500; ++trial) {
    std::string text = "Title;;\r\na;b;y\r\n1,5;\"2\";cat\r\n3;NA;dog\r\n4;5;dog\r\n";
    for (int i = 0; i < 3; ++i) text[random() % text.size()] = ",;\"\n\r.1y "[random() % 9];
    const std::string message = refusal_of([&] { inputs(table(text)); });
    ASSERT_TRUE(message.empty() || message.find("table.csv") != std::string::npos) << message;
    refused += message.empty() ? 0 : 1;
  }
  EXPECT_GT(refused, 100);
  EXPECT_LT(refused, 450);
}

}  // namespace
}  // namespace trainer::testing
