#include "runtime/cli/table.hpp"

#include <fmt/compile.h>
#include <omp.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <fstream>

#include "runtime/system/atomic_file.hpp"

namespace famc {

namespace {

using Fields = std::vector<std::string>;

/// The shortest text that reads back as the same float, with the spellings that both R and pandas take.
void append_number(std::string& text, float value) {
  if (!std::isfinite(value)) {
    text += std::isnan(value) ? "NaN" : value > 0 ? "Inf" : "-Inf";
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

void save_table(const std::filesystem::path& path, const std::function<void(const Sink&)>& write) {
  replace_file(path, [&](const std::filesystem::path& partial) {
    std::ofstream file(partial, std::ios::binary);
    write([&](std::string_view text) { file << text; });
    file.close();
    if (!file) throw std::runtime_error(path.string() + " could not be written");
  });
}

void print_table(const std::string& name, const std::vector<TableAxis>& axes,
                 const std::vector<float>& values, bool exact_labels, const Sink& sink, std::size_t first) {
  std::size_t rows = values.size();
  for (std::size_t side = 1; side < axes.size(); ++side) rows /= axes[side].labels.size();
  Lines lines;
  std::string header;
  for (const TableAxis& axis : axes) {
    const auto labels = lines.keys.empty() ? axis.labels.subspan(first, rows) : axis.labels;
    Fields& fields = lines.keys.emplace_back();
    for (const std::string& label : labels) fields.push_back(field(label, exact_labels));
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
