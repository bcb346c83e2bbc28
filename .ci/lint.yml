# Apart from environment.yml, whose LLVM allows only its own clang-tidy. That one takes six times as long, on the
# libraries' headers.
name: famc-lint
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clang-22=22.1.0 # the built-in headers that clang-tidy needs, and the fuzzers' compiler
  - clang-tools=22.1.0
