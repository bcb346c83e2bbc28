cmake_minimum_required(VERSION 3.25)
project(famc VERSION 0.2.0 LANGUAGES C CXX)

option(FAMC_WERROR "Treat warnings as errors" OFF)
option(BUILD_TESTING "Build the unit tests" ON)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  # No -march: the kernels are compiled at run time, for the machine that runs them.
  add_compile_options(-O2)
endif()

find_package(LLVM REQUIRED CONFIG)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(fmt REQUIRED CONFIG)
find_package(Eigen3 REQUIRED CONFIG)
find_package(HDF5 REQUIRED COMPONENTS C)
find_package(ZLIB REQUIRED)
find_library(LZF_LIBRARY lzf REQUIRED)
find_library(DEFLATE_LIBRARY deflate REQUIRED)
find_library(UTF8PROC_LIBRARY utf8proc REQUIRED)
find_package(FastFloat REQUIRED CONFIG)
find_package(CLI11 REQUIRED CONFIG)
find_package(nlohmann_json REQUIRED CONFIG)
find_package(tomlplusplus REQUIRED CONFIG)
find_path(HIGHFIVE_INCLUDE_DIR highfive/highfive.hpp REQUIRED)
find_path(ANTLR_INCLUDE_DIR antlr4-runtime.h PATH_SUFFIXES antlr4-runtime REQUIRED)
find_library(ANTLR_LIBRARY NAMES libantlr4-runtime.a antlr4-runtime REQUIRED)
# Only the headers: the driver and NVRTC are loaded at run time.
find_path(CUDA_INCLUDE_DIR nvrtc.h PATH_SUFFIXES targets/x86_64-linux/include REQUIRED)
# Likewise: MPI is loaded only under mpirun.
find_path(MPI_INCLUDE_DIR mpi.h REQUIRED)
find_program(ANTLR_TOOL antlr4 REQUIRED)

# Static LLVM: loading the shared library would cost more than compiling a small model.
llvm_map_components_to_libnames(llvm_libraries orcjit native passes)

function(famc_glob variable)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${ARGN})
  set(${variable} ${files} PARENT_SCOPE)
endfunction()

# The files of a folder are compiled and linted as one unit, since most of the time of either goes on the
# libraries' headers. So two files of one folder cannot have private definitions of one name.
function(famc_units target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  foreach(path IN LISTS ARGN)
    cmake_path(GET path PARENT_PATH folder)
    string(MAKE_C_IDENTIFIER ${folder} unit)
    set_source_files_properties(${path} PROPERTIES UNITY_GROUP ${unit})
  endforeach()
endfunction()

function(famc_settings target)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  # Designated initialisers leave fields out on purpose.
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wno-missing-field-initializers
                                           $<$<BOOL:${FAMC_WERROR}>:-Werror>)
endfunction()

set(generated ${PROJECT_BINARY_DIR}/generated)

# The standard library and the built-in models are part of the executable.
famc_glob(builtin_files stdlib/*.fam models/*.fam)
set(builtin_entries "")
foreach(path IN LISTS builtin_files)
  file(READ ${path} text)
  string(APPEND builtin_entries "      {\"${path}\", R\"famc_file(${text})famc_file\"},\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
endforeach()
configure_file(compiler/model/builtin_files.cpp.in ${generated}/builtin_files.cpp @ONLY)

famc_glob(compiler_sources compiler/*.cpp)
add_library(famc_compiler STATIC ${compiler_sources} ${generated}/builtin_files.cpp)
famc_settings(famc_compiler)
famc_units(famc_compiler ${compiler_sources})
target_include_directories(famc_compiler SYSTEM PUBLIC ${LLVM_INCLUDE_DIRS} ${ANTLR_INCLUDE_DIR} ${generated})
target_link_libraries(famc_compiler PUBLIC fmt::fmt Eigen3::Eigen ${ANTLR_LIBRARY} ${llvm_libraries})

famc_glob(grammar grammar/*.g4)
if(grammar)
  set(parser_sources ${generated}/FamLexer.cpp ${generated}/FamParser.cpp)
  add_custom_command(
    OUTPUT ${parser_sources} ${generated}/FamLexer.h ${generated}/FamParser.h
    COMMAND ${ANTLR_TOOL} -Dlanguage=Cpp -no-listener -no-visitor -package famc_grammar -o ${generated} Fam.g4
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/grammar
    DEPENDS grammar/Fam.g4
    VERBATIM)
  set_source_files_properties(${parser_sources} PROPERTIES COMPILE_OPTIONS -w)
  target_sources(famc_compiler PRIVATE ${parser_sources})
endif()

# The report's page is part of the executable too. Its scripts are joined in the order of their names.
famc_glob(page_files runtime/results/report/page/*)
foreach(path IN LISTS page_files)
  file(READ ${path} text)
  if(path MATCHES "\\.css$")
    string(APPEND page_style "${text}")
  elseif(path MATCHES "\\.js$")
    string(APPEND page_script "${text}")
  endif()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
endforeach()
configure_file(runtime/results/report/page.cpp.in ${generated}/page.cpp @ONLY)

famc_glob(runtime_sources runtime/*.cpp)
famc_glob(cli_sources runtime/cli/*.cpp)
list(FILTER runtime_sources EXCLUDE REGEX "^runtime/(cli|python)/")
add_library(famc_runtime STATIC ${runtime_sources} ${generated}/page.cpp)
famc_settings(famc_runtime)
famc_units(famc_runtime ${runtime_sources})
target_include_directories(famc_runtime SYSTEM PUBLIC ${HIGHFIVE_INCLUDE_DIR} PRIVATE ${MPI_INCLUDE_DIR})
set_source_files_properties(runtime/engine/device/cuda.cpp runtime/engine/device/cuda_libraries.cpp
                            PROPERTIES COMPILE_OPTIONS "-isystem;${CUDA_INCLUDE_DIR}")
target_compile_definitions(famc_runtime PRIVATE FAMC_VERSION="${PROJECT_VERSION}")
target_link_libraries(famc_runtime PRIVATE nlohmann_json::nlohmann_json)
target_link_libraries(famc_runtime PUBLIC famc_compiler ${CMAKE_DL_LIBS} OpenMP::OpenMP_CXX HDF5::HDF5 ZLIB::ZLIB
                                          FastFloat::fast_float ${LZF_LIBRARY} ${DEFLATE_LIBRARY} ${UTF8PROC_LIBRARY})

# The same objects serve the executable and a shared library.
set_target_properties(famc_compiler famc_runtime PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden
                                                            VISIBILITY_INLINES_HIDDEN ON)

add_executable(famc ${cli_sources})
famc_settings(famc)
famc_units(famc ${cli_sources})
target_link_libraries(famc PRIVATE famc_runtime CLI11::CLI11 tomlplusplus::tomlplusplus)
# Fewer pages to map and libraries to load at every start.
target_link_options(famc PRIVATE LINKER:--gc-sections LINKER:--as-needed)
set_target_properties(famc PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS famc)
install(FILES runtime/cli/completion.bash DESTINATION share/bash-completion/completions RENAME famc)

add_subdirectory(runtime/python)

if(BUILD_TESTING)
  find_package(doctest REQUIRED CONFIG)
  famc_glob(test_sources tests/unit/*.cpp)
  add_executable(famc_tests ${test_sources})
  famc_settings(famc_tests)
  list(REMOVE_ITEM test_sources tests/unit/main.cpp)
  famc_units(famc_tests ${test_sources})
  target_link_libraries(famc_tests PRIVATE famc_runtime doctest::doctest)
  add_executable(famc_library_tests EXCLUDE_FROM_ALL tests/unit/main.cpp tests/unit/library_test.cpp)
  famc_settings(famc_library_tests)
  target_link_libraries(famc_library_tests PRIVATE famc_runtime doctest::doctest)
  add_executable(famc_dump tests/tools/dump_inputs.cpp)
  famc_settings(famc_dump)
  target_link_libraries(famc_dump PRIVATE famc_runtime)
  add_dependencies(famc_tests famc_dump)
  add_library(cluster_shim SHARED tests/tools/cluster_shim.cpp)
  famc_settings(cluster_shim)
  add_dependencies(famc_tests cluster_shim)
  # Stand-ins for NVIDIA's libraries, which tests preload under the same names.
  add_library(emulated_cuda SHARED tests/gpu/emulator/driver.cpp tests/gpu/emulator/grid.cpp)
  add_library(emulated_nvrtc SHARED tests/gpu/emulator/nvrtc.cpp)
  set_target_properties(emulated_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
  set_target_properties(emulated_nvrtc PROPERTIES OUTPUT_NAME nvrtc SOVERSION 12)
  foreach(target emulated_cuda emulated_nvrtc)
    famc_settings(${target})
    target_include_directories(${target} SYSTEM PRIVATE ${CUDA_INCLUDE_DIR})
    set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY emulator)
    add_dependencies(famc_tests ${target})
  endforeach()
  enable_testing()
  add_test(NAME unit COMMAND famc_tests WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endif()
