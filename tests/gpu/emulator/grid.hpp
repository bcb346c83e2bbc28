#pragma once

#include "tests/gpu/emulator/threads.hpp"

/// Runs a launch to its end. A barrier or a shuffle that some of its threads miss ends the process.
void run_grid(const Call& call, unsigned blocks, unsigned threads, unsigned shared_bytes, bool backwards);
