#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <span>

#include "report/html.h"
#include "report/page.h"

namespace trainer {
namespace {

using html::text;

std::string section(const char* title, const std::string& note, const std::string& content) {
  return fmt::format(R"(<section><h2>{}</h2><p class="soft">{}</p>{}</section>)", title, note,
                     content);
}

std::string pictures(std::span<const Picture> all) {
  std::string figures;
  for (const Picture& picture : all) {
    const std::string image = picture.png.empty() ? ""
                                                  : fmt::format(R"(<img alt="" src="{}">)",
                                                                html::png_address(picture.png));
    figures +=
        fmt::format("<figure>{}<figcaption>{}</figcaption></figure>", image, text(picture.caption));
  }
  return fmt::format(R"(<div class="pictures">{}</div>)", figures);
}

class Confusion {
 public:
  explicit Confusion(const Gallery& gallery) : gallery_(gallery), shown_(gallery.classes.size()) {
    constexpr std::size_t kMostShown = 20;
    std::iota(shown_.begin(), shown_.end(), 0);
    std::ranges::stable_sort(shown_, std::greater{},
                             [&](std::size_t c) { return samples_of(c) - count(c, c); });
    shown_.resize(std::min(shown_.size(), kMostShown));
    std::ranges::sort(shown_);
  }

  std::string render(std::int64_t epoch) const {
    std::string head, rows;
    for (const std::size_t truth : shown_) {
      const char* turn = gallery_.classes[truth].size() > 3 ? R"( class="turned")" : "";
      head += fmt::format("<th{}>{}</th>", turn, text(gallery_.classes[truth]));
      rows += fmt::format("<tr><th>{}</th>", text(gallery_.classes[truth]));
      for (const std::size_t guess : shown_) rows += cell(truth, guess);
      rows += "</tr>";
    }
    const bool is_whole = shown_.size() == gallery_.classes.size();
    return section(
        "Confusion matrix",
        fmt::format("Of {} in the validation of epoch {}. A row is a true class, and a column a "
                    "predicted one.{}",
                    counted(gallery_.samples, "sample"), epoch,
                    is_whole ? "" : " These classes have the most mistakes."),
        fmt::format(
            R"(<div class="scroll"><table><thead><tr><td></td>{}</tr></thead>{}</table></div>)",
            head, rows));
  }

 private:
  std::int64_t count(std::size_t truth, std::size_t guess) const {
    return gallery_.confusion[truth * gallery_.classes.size() + guess];
  }
  std::int64_t samples_of(std::size_t truth) const {
    const auto row = std::span(gallery_.confusion)
                         .subspan(truth * gallery_.classes.size(), gallery_.classes.size());
    return std::reduce(row.begin(), row.end());
  }
  std::string cell(std::size_t truth, std::size_t guess) const {
    if (count(truth, guess) == 0) return R"(<td class="soft">·</td>)";
    const double fraction =
        static_cast<double>(count(truth, guess)) / static_cast<double>(samples_of(truth));
    return fmt::format(R"html(<td style="background:rgba({},{:.2f})">{}</td>)html",
                       truth == guess ? "47,111,222" : "229,72,77",
                       truth == guess ? 0.5 * fraction : std::min(0.05 + 2.5 * fraction, 0.6),
                       with_commas(count(truth, guess)));
  }

  const Gallery& gallery_;
  std::vector<std::size_t> shown_;
};

std::string start_of_results(std::int64_t epoch) { return fmt::format("<!-- epoch {} -->", epoch); }
constexpr const char* kEndOfResults = "<!-- end -->";

}  // namespace

std::string results_in(const std::string& page, std::int64_t epoch) {
  const std::size_t first = page.find(start_of_results(epoch)),
                    end = page.find(kEndOfResults, first);
  return end == std::string::npos ? "" : page.substr(first, end - first) + kEndOfResults;
}

std::string render_results(const Gallery& gallery, std::int64_t epoch) {
  std::string page = start_of_results(epoch);
  if (!gallery.drawn.empty()) {
    page += section("Samples",
                    fmt::format("After epoch {}, from the same noise in every epoch. Each is "
                                "stretched to the full range of brightness.",
                                epoch),
                    pictures(gallery.drawn));
  } else if (gallery.samples == 0) {
    page += section(
        "What the model does",
        "Its predictions show here after a validation: see --validation and --validation-split.",
        "");
  }
  if (!gallery.confusion.empty()) page += Confusion(gallery).render(epoch);
  if (!gallery.mistakes.empty()) {
    page += section("The worst mistakes", "The wrong answers that the model is surest of.",
                    pictures(gallery.mistakes));
  }
  std::string triples;
  for (std::size_t first = 0; first < gallery.triples.size(); first += 3) {
    triples += pictures(std::span(gallery.triples).subspan(first, 3));
  }
  if (!triples.empty()) {
    page += section("Predictions", fmt::format("From the validation of epoch {}.", epoch),
                    R"(<div class="triples">)" + triples + "</div>");
  }
  if (!gallery.truths.empty()) {
    const html::Chart chart{gallery.quantity,
                            "sample",
                            0,
                            {{"truth", gallery.truths}, {"prediction", gallery.forecasts}},
                            {},
                            true};
    page +=
        section("Prediction against truth",
                fmt::format("The first {} of the validation of epoch {}, in the units of the data.",
                            counted(std::ssize(gallery.truths), "sample"), epoch),
                R"(<div class="scroll">)" + chart.render() + "</div>");
  }
  return page + kEndOfResults;
}

std::string render_inputs(const std::vector<Picture>& inputs) {
  if (inputs.empty()) return "";
  return section(
      "Inputs as the model sees them",
      "Training samples after augmentation, each stretched to the full range of brightness.",
      pictures(inputs));
}

}  // namespace trainer
