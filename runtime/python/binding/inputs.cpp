// Arrays that are borrowed from NumPy, and the inputs of a model.

#include "runtime/data/problem.hpp"
#include "runtime/data/text/columns.hpp"
#include "runtime/python/binding/binding.hpp"

namespace famc::python {
namespace {

template <class Value>
using Lent = nb::ndarray<const Value, nb::c_contig, nb::device::cpu>;

/// An empty text is a missing one.
TextColumn text_column(const Names& texts) {
  TextColumn column;
  for (const std::string& text : texts) text.empty() ? column.add_missing() : column.add(text);
  return column;
}

template <class Value>
Entries<Value> borrow(const Lent<Value>& array) {
  return {std::span(array.data(), array.size()), std::make_shared<Lent<Value>>(array)};
}

LabelledArray dense(const Lent<float>& values, std::vector<Names> labels) {
  return dense_array(borrow(values), std::move(labels));
}

LabelledArray sparse(const Lent<std::int64_t>& offsets, const Lent<std::int32_t>& indices,
                     const Lent<float>& values, Names rows, Names columns) {
  return sparse_array({{offsets.data(), offsets.data() + offsets.size()}, borrow(indices), borrow(values)},
                      std::move(rows), std::move(columns));
}

/// With `numbers` too, the model decides which of the two it is.
LabelledArray column(Names rows, const std::string& name, const Names& texts,
                     const std::optional<Lent<float>>& numbers) {
  LabelledArray array = label_column(labelled_dimension("row", std::move(rows)), name, text_column(texts));
  if (numbers) array.dense = borrow(*numbers);
  return array;
}

}  // namespace

void bind_inputs(nb::module_& module) {
  module.def("dense", dense);
  module.def("sparse", sparse, without_gil);
  module.def("column", column, nb::arg("rows"), nb::arg("name"), nb::arg("texts"), nb::arg("numbers").none());

  nb::class_<LabelledArray>(module, "Array")
      .def_rw("format", &LabelledArray::format)
      .def_rw("orientation", &LabelledArray::orientation)
      .def("set_numbered", [](LabelledArray& array, int side) { array.dimensions.at(side).numbered = true; })
      .def("set_picked", [](LabelledArray& array) { array.dimensions.at(1).is_picked = true; })
      .def("put_categories", [](LabelledArray& array, std::size_t place, const Names& texts) {
        put_categories(array, place, text_column(texts));
      });

  nb::class_<Inputs>(module, "Inputs")
      .def(nb::init<>())
      .def_rw("bindings", &Inputs::bindings)
      .def_rw("transposes", &Inputs::transposes)
      .def_rw("drop_incomplete", &Inputs::drop_incomplete)
      .def_rw("keep", &Inputs::keep)
      .def_rw("most_variable", &Inputs::most_variable)
      .def_rw("labels", &Inputs::labels)
      // It takes the array's contents. Arrays with one `owner` are as the parts of one file.
      .def("hold", [](Inputs& inputs, const std::string& source, std::string owner, LabelledArray& array) {
        share(array);
        array.path = std::move(owner);
        inputs.arrays[source] = std::move(array);
      });
}

}  // namespace famc::python
