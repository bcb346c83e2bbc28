// A libFuzzer target for the text readers. The first byte picks the request, and the rest is the file.
//
//   env=.dev/env
//   .dev/lint/bin/clang++-22 -std=c++20 -O1 -g -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all
//   -I.
//     -isystem $env/include tests/tools/fuzz_text.cpp
//     runtime/data/{allocate,labelled,read,sparse_rows}.cpp runtime/data/{formats,labels,text}/*.cpp
//     -Lbuild -lfamc_runtime -lfamc_compiler -L$env/lib -Wl,-rpath,$env/lib -lgomp -lfmt -lhdf5
//     -lz -llzf -ldeflate -lutf8proc -lantlr4-runtime -lLLVMSupport -lLLVMDemangle -o fuzz_text

#include <unistd.h>

#include <array>
#include <filesystem>
#include <fstream>

#include "compiler/error.hpp"
#include "runtime/data/read.hpp"
#include "runtime/data/sparse_rows.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t size) {
  if (size == 0) return 0;
  const std::array<famc::Wanted, 10> shapes = {
      {{.axes = {"a", "b"}},
       {.axes = {"a", "b"}, .absent = 0},
       {.axes = {"a", "b", "c"}},
       {.axes = {"a"}},
       {.axes = {"a"}, .labels = true},
       {.axes = {"sample", "feature"}, .observed = true},
       {.axes = {"sample", "feature"}, .observed = true, .counts = true},
       {.axes = {"gene", "tf"}, .absent = 0},
       {.axes = {"a", "b"}, .may_have_levels = true},
       {}}};
  const std::array selectors = {"",    "",        "",      "b",     "1",      "2-",
                                "3,1", "a=1,b=2", "a=a,c", "a=1,3", "view=a", "factor(2),3"};
  const famc::Wanted& wanted = shapes[bytes[0] / selectors.size() % shapes.size()];
  const std::string selector = selectors[bytes[0] % selectors.size()];
  const std::string path = std::filesystem::temp_directory_path() /
                           ("famc_fuzz_" + std::to_string(getpid()) + (bytes[0] >= 240 ? ".gmt" : ".csv"));
  std::ofstream(path, std::ios::binary)
      .write(reinterpret_cast<const char*>(bytes) + 1, static_cast<std::streamsize>(size) - 1);
  try {
    const famc::LabelledArray array = famc::read_array(path + ":" + selector, wanted);
    for (const famc::Dimension& dimension : array.dimensions) {
      const std::vector<std::string>& labels = dimension.labels;
      const famc::LabelMatch match = famc::match_labels(labels, array.dimensions[0].labels);
      for (std::size_t i = 0; i < labels.size(); ++i) {
        famc::require(match.places[i] < 0 ||
                          famc::hash_of_spellings(labels[i]) ==
                              famc::hash_of_spellings(array.dimensions[0].labels.at(match.places[i])),
                      "labels that match hash alike");
      }
    }
    famc::list_views({path, selector});
    std::size_t entries = 1;
    for (const famc::Dimension& dimension : array.dimensions) entries *= dimension.labels.size();
    if (array.sparse) {
      const auto& [offsets, columns, values] = *array.sparse;
      famc::require(!famc::find_fault_in_offsets(offsets, array.dimensions[0].labels.size(), columns.size(),
                                                 values.size()) &&
                        !famc::find_fault_in_indices(columns, array.dimensions[1].labels.size()),
                    "a sparse matrix has its labels' shape");
    } else {
      famc::require(wanted.labels || array.dense.size() == entries, "a dense array has its labels' shape");
    }
  } catch (const famc::UserError& error) {
    famc::require(*error.what() != '\0', "a refusal says why");
  }
  std::filesystem::remove(path);
  return 0;
}
