#include "runtime/system/version.hpp"

namespace famc {

const char* version() { return FAMC_VERSION; }

}  // namespace famc
