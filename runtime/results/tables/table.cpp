#include "runtime/results/tables/table.hpp"

#include <fmt/compile.h>
#include <omp.h>

#include <fmt/ranges.h>
#include <algorithm>
#include <array>
#include <cmath>

namespace famc {

namespace {

using Fields = std::vector<std::string>;

/// The shortest text that reads back as the same float, with the spellings that both R and pandas take.
void append_number(std::string& text, float value) {
  if (!std::isfinite(value)) {
    text += std::isnan(value) ? "NA" : value > 0 ? "Inf" : "-Inf";
    return;
  }
  std::array<char, 32> digits;
  text.append(digits.data(), fmt::format_to(digits.data(), FMT_COMPILE("{}"), value));
}

/// One line for each combination of the labels in `keys`, with `width` numbers.
struct Lines {
  std::vector<Fields> keys;
  std::size_t width = 1;

  void append(std::string& text, std::size_t line, const std::vector<float>& values) const {
    std::size_t stride = values.size() / width;
    for (const Fields& labels : keys) {
      stride /= labels.size();
      text += labels[line / stride % labels.size()];
      text += '\t';
    }
    for (std::size_t column = 0; column < width; ++column) {
      append_number(text, values[line * width + column]);
      text += column + 1 < width ? '\t' : '\n';
    }
  }
};

void print_lines(const Lines& lines, const std::vector<float>& values, const Sink& sink) {
  if (values.empty()) return;
  const std::size_t count = values.size() / lines.width;
  const std::size_t lines_a_block = std::max<std::size_t>(1, 65536 / lines.width);
  std::vector<std::string> blocks(omp_get_max_threads());
  for (std::size_t first = 0; first < count; first += blocks.size() * lines_a_block) {
#pragma omp parallel for if (count > lines_a_block)
    for (std::size_t block = 0; block < blocks.size(); ++block) {
      std::string text = std::move(blocks[block]);
      text.clear();
      const std::size_t begin = first + block * lines_a_block;
      const std::size_t end = std::min(count, begin + lines_a_block);
      for (std::size_t line = begin; line < end; ++line) lines.append(text, line, values);
      blocks[block] = std::move(text);
    }
    for (const std::string& block : blocks) sink(block);
  }
}

}  // namespace

bool looks_like_formula(const std::string& label) {
  const std::size_t start = label.find_first_not_of(" \t\r\n");
  if (start == std::string::npos) return false;
  const char first = label[start];
  // A sign alone begins many real labels, such as "-1" and "+/-". Without a call or a link they do no harm.
  const bool calls = label.find_first_of("(|!") != std::string::npos;
  return first == '=' || first == '@' || ((first == '+' || first == '-') && calls);
}

std::string field(const std::string& label, bool exact) {
  std::string text = !exact && looks_like_formula(label) ? "'" + label : label;
  // R's read.table takes # as a comment and ' as a quote.
  const bool plain = !text.empty() && text.find_first_of("\t\r\n\"'#") == std::string::npos &&
                     text.front() != ' ' && text.back() != ' ';
  if (plain) return text;
  std::string quoted = "\"";
  for (const char c : text) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

Labelled label(const Problem& problem, std::string name, const std::vector<Axis>& axes,
               std::vector<float> values, std::int64_t first) {
  const Graph& graph = *problem.model.graph;
  Labelled array{std::move(name), {}, std::move(values), first};
  for (const Axis axis : axes) {
    std::span<const std::string> labels = problem.data.labels.at(graph.original(axis));
    if (axis == axes[0])
      labels = labels.subspan(
          first, array.values.size() / static_cast<std::size_t>(graph.volume(Axes(axes) - Axes{axis})));
    array.axes.push_back({graph.axes[axis].name, {labels.begin(), labels.end()}});
  }
  return array;
}

Cell::Cell(double number, int digits)
    : text(std::isnan(number) ? "NA" : fmt::format("{:.{}g}", number, digits)), number(number) {}

std::string as_tsv(const Table& table) {
  std::string text = fmt::format("{}\n", fmt::join(table.columns, "\t"));
  for (const auto& row : table.rows) {
    for (const Cell& cell : row)
      text += (cell.is_number || cell.text.empty() ? cell.text : field(cell.text)) + '\t';
    text.back() = '\n';
  }
  return text;
}

std::string as_columns(const Table& table) {
  auto rows = table.rows;
  rows.emplace(rows.begin(), table.columns.begin(), table.columns.end());
  std::vector<std::size_t> widths(table.columns.size());
  for (const auto& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].text.size());
  }
  std::string text;
  for (const auto& row : rows) {
    for (std::size_t i = 0; i + 1 < row.size(); ++i) text += fmt::format("{:{}}", row[i].text, widths[i] + 2);
    text += row.back().text + '\n';
  }
  return text;
}

void print_table(const Labelled& array, const Sink& sink, bool exact_labels) {
  const auto& [name, axes, values, first] = array;
  Lines lines;
  std::string header;
  for (const Labelled::Side& axis : axes) {
    Fields& fields = lines.keys.emplace_back();
    for (const std::string& label : axis.labels) fields.push_back(field(label, exact_labels));
    header += field(axis.name, exact_labels) + '\t';
  }
  header += field(name, exact_labels);
  if (axes.size() == 2) {
    header = field(axes[0].name, exact_labels);
    for (const std::string& label : lines.keys[1]) header += '\t' + label;
    lines.width = lines.keys[1].size();
    lines.keys.pop_back();
  }
  if (!axes.empty() && first == 0) sink(header + '\n');
  print_lines(lines, values, sink);
}

}  // namespace famc
