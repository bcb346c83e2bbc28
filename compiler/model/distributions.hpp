#pragma once

// A distribution as it applies to one latent, or to some data: its `owner`.

#include "compiler/model/context.hpp"

namespace famc::language {

Distribution distribution_after_tilde(Context& context, const Value& value, const Statement& statement);
void check_arguments(Context& context, Distribution distribution, const Symbol& owner);

/// Its own, and those of the distributions among its arguments.
Axes axis_arguments(Distribution distribution);
/// Those of them that the owner has.
Axes joint_axes(Distribution distribution, const Symbol& owner);

/// Of each entry.
Support support_of(Distribution distribution);
std::optional<Shape> shape_of(Context& context, Distribution distribution, const Symbol& owner);

/// The log density, entry by entry. One over an axis is shared out between the entries that are present.
Masked entry_density(Context& context, Distribution distribution, const Masked& x, const Symbol& owner,
                     Span span);
/// Null if the distribution lacks the property.
Node checked_property(Context& context, Distribution distribution, const std::string& name,
                      const Symbol& owner, const Masked* x = nullptr);
Node noisy_draw(Context& context, Distribution distribution, const Symbol& owner);

}  // namespace famc::language
