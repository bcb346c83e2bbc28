// Tables, and what can be asked of a fit.

#include <nanobind/stl/variant.h>

#include "runtime/python/binding/binding.hpp"
#include "runtime/workflows/sides.hpp"

namespace famc::python {
namespace {

std::vector<std::vector<std::variant<double, std::string>>> rows_of(const Table& table) {
  std::vector<std::vector<std::variant<double, std::string>>> rows;
  for (const std::vector<Cell>& cells : table.rows) {
    auto& row = rows.emplace_back();
    for (const Cell& cell : cells)
      cell.is_number ? row.emplace_back(cell.number) : row.emplace_back(cell.text);
  }
  return rows;
}

/// One that was loaded or interrupted has not had its factors measured.
std::string summary_of(Result result, const Call& call) {
  const InContext in(call.context());
  Query query(result);
  if (result.factors.tables.empty())
    result.factors = summarise_factors(query.model, query.data, query.posterior);
  return summary_json(result);
}

void bind_values(nb::module_& module) {
  nb::enum_<Statistic>(module, "Statistic").value("mean", Statistic::Mean).value("sd", Statistic::Sd);
  nb::enum_<Format>(module, "Format")
      .value("h5ad", Format::H5ad)
      .value("h5mu", Format::H5mu)
      .value("mofa", Format::Mofa);
  nb::enum_<IfExists>(module, "IfExists")
      .value("refuse", IfExists::Refuse)
      .value("overwrite", IfExists::Overwrite)
      .value("resume", IfExists::Resume);
  nb::class_<Table>(module, "Table").def_ro("columns", &Table::columns).def_prop_ro("rows", rows_of);
  nb::class_<Labelled>(module, "Labelled")
      .def_ro("name", &Labelled::name)
      .def_prop_ro("values", [](Labelled& array) { return view_of(array.values); })
      .def_prop_ro("axes", [](const Labelled& array) {
        std::vector<std::pair<std::string, Names>> axes;
        axes.reserve(array.axes.size());
        for (const Labelled::Side& side : array.axes) axes.emplace_back(side.name, side.labels);
        return axes;
      });
  nb::class_<SideArray>(module, "SideArray")
      .def_ro("name", &SideArray::name)
      .def_ro("width", &SideArray::width)
      .def_ro("columns", &SideArray::columns)
      .def_prop_ro("values", [](SideArray& array) { return view_of(array.values); });
  nb::class_<FittedSide>(module, "Side")
      .def_ro("view", &FittedSide::view)
      .def_ro("arrays", &FittedSide::arrays)
      .def_prop_ro("size", [](const FittedSide& side) { return side.labels.size(); })
      .def("rows_for", &FittedSide::rows_for);
}

}  // namespace

void bind_results(nb::module_& module) {
  using Text = const std::string&;
  bind_values(module);
  nb::class_<Result> result(module, "Result");
  result.def_prop_ro("status", [](const Result& self) { return status_name(self.fit.status); })
      .def_prop_ro("steps", [](const Result& self) { return self.fit.steps; })
      .def_prop_ro("failure", [](const Result& self) { return text_of(self.fit.failure); })
      .def_prop_ro("unsettled", [](const Result& self) { return self.fit.unsettled; })
      .def_prop_ro("source", [](const Result& self) {
        return self.problem.sources.files.at(self.problem.sources.main);
      });

  const auto ask = [&](const char* name, auto function) { result.def(name, function, without_gil); };
  ask("summary", summary_of);
  ask("summarise", [](const Result& self, Text name, Statistic statistic, const Call& call) {
    return summarise(self, name, statistic, call.context());
  });
  ask("predict", [](const Result& self, Text name, Statistic statistic, const Call& call) {
    return predict(self, name, statistic, call.context());
  });
  ask("factors", [](const Result& self, const Call& call) { return factor_values(self, call.context()); });
  ask("sides", [](const Result& self, const Call& call) { return fitted_sides(self, call.context()); });
  ask("top", [](const Result& self, std::int64_t count, const Call& call) {
    return top(self, count, call.context()).table();
  });
  ask("enrich", [](const Result& self, Text sets, const Call& call) {
    return enrich(self, sets, call.context()).table();
  });
  ask("associate", [](const Result& self, Text samples, Text name, const Call& call) {
    return associate(self, samples, name, call.context()).table();
  });
  ask("save", [](const Result& self, Text folder, IfExists if_exists, const Call& call) {
    save(self, OutputFolder(folder, if_exists), call.context());
  });
  ask("export", [](const Result& self, Format format, Text file, const Names& annotate, const Call& call) {
    export_file(self, format, file, annotate, call.context());
  });
  ask("report", [](const Result& self, const Names& annotate, Text gold, Text sets, bool sds,
                   const Call& call) { return report(self, {annotate, gold, sets, sds}, call.context()); });

  module.def("load", [](Text path, const Call& call) { return load(path, call.context()); }, without_gil);
  module.def(
      "report",
      [](Text folder, const Names& annotate, Text gold, Text sets, bool sds, const Call& call) {
        return report(std::filesystem::path(folder), {annotate, gold, sets, sds}, call.context());
      },
      without_gil);
}

}  // namespace famc::python
