// The module itself; progress, notices and errors.

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "compiler/model/builtin_files.hpp"
#include "runtime/python/binding/binding.hpp"
#include "runtime/system/version.hpp"

namespace famc::python {
namespace {

std::string literal(const std::string& word) {
  const bool is_bare = word == "PATH" || word == "PATH:COLUMN" || word == "NUMBER" || word == "N";
  if (is_bare || word == "...") return "...";
  return word.find_first_not_of("0123456789") == std::string::npos ? word : '"' + word + '"';
}

std::string spell(const Option& option) {
  std::string name = option.name;
  std::ranges::replace(name, '-', '_');
  if (name == "resume" || name == "overwrite") return name + "=True";
  if (option.value.empty()) return name + "=";
  const std::size_t equals = option.value.find('=');
  const std::string key = option.value.substr(0, equals);
  const bool is_pair = equals != std::string::npos;
  if (name == "transpose") return fmt::format("transpose={{\"{}\": {}}}", key, is_pair ? "False" : "True");
  if (is_pair) return fmt::format("{}={{\"{}\": {}}}", name, key, literal(option.value.substr(equals + 1)));
  for (const char* mapping : {"data", "fix", "keep", "labels", "most_variable", "set", "size", "vary"}) {
    if (name == mapping) return fmt::format("{}[\"{}\"]", name, key);
  }
  return name + "=" + literal(key);
}

void translate(const std::exception_ptr& thrown, void* user_error) {
  try {
    std::rethrow_exception(thrown);
  } catch (const UserError& error) {
    PyErr_SetObject(static_cast<PyObject*>(user_error), text_of(error.marked()).ptr());
  } catch (const Cancelled&) {
    PyErr_SetNone(PyExc_KeyboardInterrupt);
  } catch (const std::filesystem::filesystem_error& error) {
    PyErr_SetObject(PyExc_OSError, text_of(std::string(error.what())).ptr());
  } catch (const std::runtime_error& error) {
    PyErr_SetObject(PyExc_RuntimeError, text_of(std::string(error.what())).ptr());
  } catch (const std::logic_error& error) {
    const std::string fault = "a fault in famc itself; please report it: ";
    PyErr_SetObject(PyExc_RuntimeError, text_of(fault + error.what()).ptr());
  }
}

}  // namespace

Call::Call(int threads, std::optional<std::int64_t> memory) : context_{.threads = threads, .memory = memory} {
  context_.progress = [state = state_](const Progress& progress) {
    const std::scoped_lock lock(state->mutex);
    state->progress = progress;
  };
  context_.notice = [state = state_](const Phrase& notice) {
    const std::scoped_lock lock(state->mutex);
    state->notices.push_back(notice);
  };
  context_.is_cancelled = [state = state_] { return state->is_cancelled.load(); };
}

Progress Call::progress() const {
  const std::scoped_lock lock(state_->mutex);
  return state_->progress;
}

std::vector<Phrase> Call::take_notices() {
  const std::scoped_lock lock(state_->mutex);
  return std::exchange(state_->notices, {});
}

nb::str text_of(const Phrase& phrase) {
  const std::string text = phrase.text(spell);
  return nb::steal<nb::str>(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
}

void bind_calls(nb::module_& module) {
  PyObject* error = PyErr_NewExceptionWithDoc(
      "famc._core.Error", "The model, the data or the options are wrong.", PyExc_ValueError, nullptr);
  module.attr("Error") = nb::handle(error);
  nb::register_exception_translator(translate, error);

  module.def("version", [] { return std::string(version()); });
  module.def("builtin_files", [] {
    return std::map<std::string, std::string>(builtin_files().begin(), builtin_files().end());
  });
  nb::class_<Call>(module, "Call")
      .def(nb::init<int, std::optional<std::int64_t>>(), nb::arg("threads"), nb::arg("memory").none())
      .def("cancel", &Call::cancel)
      .def("progress",
           [](const Call& call) {
             const Progress progress = call.progress();
             return std::pair(text_of(progress.task), progress.share);
           })
      .def("take_notices", [](Call& call) {
        std::vector<nb::str> texts;
        for (const Phrase& notice : call.take_notices()) texts.push_back(text_of(notice));
        return texts;
      });
}

}  // namespace famc::python

NB_MODULE(_core, module) {  // NOLINT(readability-identifier-naming, performance-unnecessary-value-param)
  famc::python::bind_calls(module);
  famc::python::bind_inputs(module);
  famc::python::bind_results(module);
  famc::python::bind_workflows(module);
}
