#pragma once
// The module `famc._core`, which only the Python beside it uses. Nothing here calls back into Python: a call
// runs without the GIL, and its caller asks a `Call` how it is getting on.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <atomic>
#include <memory>
#include <mutex>

#include "runtime/system/context.hpp"

namespace famc::python {

namespace nb = nanobind;

using Names = std::vector<std::string>;
inline constexpr nb::call_guard<nb::gil_scoped_release> without_gil;

/// The context of one call, and what that call has said so far.
class Call {
 public:
  Call(int threads, std::optional<std::int64_t> memory);

  const Context& context() const { return context_; }
  void cancel() { state_->is_cancelled = true; }
  Progress progress() const;
  /// Those since the last time.
  std::vector<Phrase> take_notices();

 private:
  struct State {
    std::mutex mutex;
    Progress progress;
    std::vector<Phrase> notices;
    std::atomic<bool> is_cancelled = false;
  };

  std::shared_ptr<State> state_ = std::make_shared<State>();
  Context context_;
};

/// With its options spelt as Python's arguments, and any bytes that are not UTF-8 replaced.
nb::str text_of(const Phrase& phrase);

/// An array that lies in the memory of the object that has it as a property.
using Values = nb::ndarray<nb::numpy, float, nb::ndim<1>>;
inline Values view_of(std::vector<float>& values) { return Values(values.data(), {values.size()}); }

void bind_calls(nb::module_& module);
void bind_inputs(nb::module_& module);
void bind_results(nb::module_& module);
void bind_workflows(nb::module_& module);

}  // namespace famc::python
