// NVRTC, for the emulated driver: the "cubin" is the path of a shared library that the host's compiler has
// made from the same text. EMULATOR_COMPILER is the command, and EMULATOR_FOLDER keeps its results.

#include <nvrtc.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <string>

struct _nvrtcProgram {
  std::string source;
  std::string library;
};

namespace {

std::string binder(const std::string& line) {
  const std::size_t end = line.rfind('(');
  const std::size_t begin = line.rfind(' ', end) + 1;
  const std::string name = line.substr(begin, end - begin);
  return "extern \"C\" Call* bind_" + name + "(void** arguments) { return bind_arguments(" + name +
         ", arguments); }\n";
}

std::string setting(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace

const char* nvrtcGetErrorString(nvrtcResult) { return "the host's compiler failed"; }

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char*, int,
                               const char* const*, const char* const*) {
  *program = new _nvrtcProgram{source};
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  delete *program;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int, const char* const*) {
  const std::string& source = program->source;
  const std::string compiler = setting("EMULATOR_COMPILER");
  const std::string stem =
      setting("EMULATOR_FOLDER") + "/" + std::to_string(std::hash<std::string>()(compiler + source));
  program->library = stem + ".so";
  if (std::filesystem::exists(program->library)) return NVRTC_SUCCESS;
  std::string binders;
  for (std::size_t at = source.find("__global__"); at != std::string::npos;
       at = source.find("__global__", at + 1))
    binders += binder(source.substr(at, source.find('\n', at) - at));
  std::ofstream(stem + ".cpp") << source << binders;
  const std::string command = compiler + " '" + stem + ".cpp' -o '" + program->library + "'";
  // NOLINTNEXTLINE(bugprone-command-processor): the test gives the command
  return std::system(command.c_str()) == 0 ? NVRTC_SUCCESS : NVRTC_ERROR_COMPILATION;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram, size_t* size) {
  *size = 1;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram, char* log) {
  *log = '\0';
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) {
  *size = program->library.size() + 1;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* cubin) {
  std::memcpy(cubin, program->library.c_str(), program->library.size() + 1);
  return NVRTC_SUCCESS;
}
