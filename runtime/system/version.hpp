#pragma once

namespace famc {

/// The release of famc, as in "0.1.0".
const char* version();

}  // namespace famc
