// A libFuzzer target for the model front end. Seed it with the files of models/ and tests/errors/.
//
//   env=.dev/env
//   .dev/lint/bin/clang++-22 -std=c++20 -O1 -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all -I.
//     -isystem $env/include -isystem $env/include/antlr4-runtime -isystem build/generated
//     tests/tools/fuzz_model.cpp compiler/{graph,model,syntax}/*.cpp build/generated/{Fam*,builtin_files}.cpp
//     -L$env/lib -Wl,-rpath,$env/lib -lfmt -lantlr4-runtime -o fuzz_model

#include <cstdint>
#include <string>

#include "compiler/error.hpp"
#include "compiler/model/elaborate.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t size) {
  const std::string text(bytes, bytes + size);
  // An import would read whichever file the fuzzer happens to name.
  if (text.find("import") != std::string::npos) return -1;
  try {
    const famc::Sources sources = famc::sources_from_text("model.fam", text);
    famc::Choices choices;
    for (const famc::Outline::Block& block : famc::outline(sources).blocks)
      choices.instances[block.name] = {"one"};
    famc::elaborate(sources, choices);
  } catch (const famc::UserError&) {
    return 0;
  }
  return 0;
}
