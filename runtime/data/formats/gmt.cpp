// Gene sets: on each line a name, a description and the members, separated by tabs.

#include <algorithm>
#include <utility>

#include "compiler/error.hpp"
#include "runtime/data/fields.hpp"
#include "runtime/data/formats/formats.hpp"
#include "runtime/data/sparse_rows.hpp"
#include "runtime/system/wording.hpp"

namespace famc {

LabelledArray read_gmt(LineReader& lines, const ReadRequest& request) {
  if (!request.selector.empty())
    throw UserError(request.path + ": a GMT file has no parts for a selector to pick");
  Dimension sets = labelled_dimension("set", {});
  TextColumn members;
  std::vector<std::int32_t> set_of_member;
  for (; !lines.block().empty(); lines.advance()) {
    for (const Line& line : lines.block()) {
      const std::vector<std::string> fields = split_fields(line.text, '\t');
      if (line.text.starts_with('#') || std::ranges::all_of(fields, &std::string::empty)) continue;
      if (fields.size() < 2 || fields[0].empty()) {
        lines.fail(line.number, "a set needs a name, a description and its members, separated by tabs: " +
                                    in_quotes(line.text));
      }
      for (std::size_t i = 2; i < fields.size(); ++i) {
        if (fields[i].empty()) continue;
        members.add(fields[i]);
        set_of_member.push_back(static_cast<std::int32_t>(sets.labels.size()));
      }
      sets.labels.push_back(fields[0]);
      sets.lines.push_back(line.number);
    }
  }
  LabelledArray array;
  array.format = "GMT gene sets";
  merge_spellings(members.names, members.codes, array.notes, request.wanted.known);
  array.sparse = from_entries(sets.labels.size(), set_of_member, std::move(members.codes),
                              std::vector<float>(set_of_member.size(), 1));
  // A member that is listed twice is still just a member.
  std::ranges::fill(array.sparse->values.own(), 1.0F);
  array.dimensions = {std::move(sets), labelled_dimension("member", std::move(members.names))};
  return array;
}

}  // namespace famc
