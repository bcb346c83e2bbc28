#pragma once

// Writing HDF5 safely, for saved fits and for exports.

#include <highfive/highfive.hpp>

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace famc {

/// Has `write` fill the root of a new file, which takes the place of `path` once it is whole. The file starts
/// with `header`, if there is one.
void create_hdf5(const std::filesystem::path& path, const std::function<void(HighFive::Group)>& write,
                 const std::string& header = "");

/// Fills a dataset of strings without copying them, which counts where there are millions.
void write_texts(HighFive::DataSet& dataset, const std::vector<std::string>& texts);

/// Writes whole rows of a list or a matrix, from the row `first` on.
template <class Value>
void write_rows(HighFive::DataSet& dataset, std::size_t first, const std::vector<Value>& values) {
  if (values.empty()) return;
  std::vector<std::size_t> shape = dataset.getDimensions();
  shape[0] = values.size() / (dataset.getElementCount() / shape[0]);
  std::vector<std::size_t> start(shape.size());
  start[0] = first;
  dataset.select(start, shape).write_raw(values.data());
}

}  // namespace famc
