# The target `famc_python` leaves the package in python/famc of the build folder. The command needs none of it.
find_package(Python 3.12 QUIET COMPONENTS Interpreter Development.Module OPTIONAL_COMPONENTS Development.SABIModule)
if(Python_FOUND)
  find_package(nanobind CONFIG QUIET HINTS ${Python_SITELIB}/nanobind)
endif()
if(NOT nanobind_FOUND)
  message(STATUS "Found no Python with nanobind, so there is no target famc_python")
  return()
endif()

set(package ${PROJECT_BINARY_DIR}/python/famc)
file(GLOB binding_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} binding/*.cpp)
file(GLOB package_files CONFIGURE_DEPENDS famc/*.py famc/*.pyi famc/py.typed)
file(MAKE_DIRECTORY ${package})
foreach(path IN LISTS package_files)
  get_filename_component(name ${path} NAME)
  file(CREATE_LINK ${path} ${package}/${name} SYMBOLIC)
endforeach()

nanobind_add_module(famc_python STABLE_ABI NOMINSIZE PROTECT_STACK NB_SUPPRESS_WARNINGS NB_DOMAIN famc ${binding_sources})
famc_settings(famc_python)
famc_units(famc_python ${binding_sources})
set_target_properties(famc_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package}
                                             INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS famc_python DESTINATION ${Python_SITEARCH}/famc COMPONENT python EXCLUDE_FROM_ALL)
install(FILES ${package_files} DESTINATION ${Python_SITEARCH}/famc COMPONENT python EXCLUDE_FROM_ALL)

# The command again, from the same objects, for the wheel.
add_executable(famc_portable EXCLUDE_FROM_ALL $<TARGET_OBJECTS:famc>)
set_target_properties(famc_portable PROPERTIES LINKER_LANGUAGE CXX)
target_link_libraries(famc_portable PRIVATE tomlplusplus::tomlplusplus)
add_dependencies(famc_portable famc)

# Python's process may already hold an older libstdc++, and another LLVM and OpenMP. So the first two are linked in
# and hidden, and all calls of the third are bound at once, which keeps them within one copy of it.
foreach(target famc_python famc_portable)
  target_link_libraries(${target} PRIVATE famc_runtime)
  target_link_options(${target} PRIVATE -static-libstdc++ LINKER:--exclude-libs,ALL LINKER:-z,now
                                        LINKER:--gc-sections LINKER:--as-needed LINKER:--strip-all)
endforeach()
