#pragma once

// The statements about latents and params.

#include "compiler/model/context.hpp"

namespace famc::language {

void execute_latent(Context& context, Scope& scope, const Statement& statement);
void execute_param(Context& context, Scope& scope, const Statement& statement);
void execute_guide(Context& context, Scope& scope, const Statement& statement);
void execute_init(Context& context, Scope& scope, const Statement& statement);

}  // namespace famc::language
