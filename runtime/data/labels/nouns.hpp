#pragma once

// What the names that people and programs give to columns, rows and axes say about them.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace famc {

enum class Noun : std::uint8_t { Other, Sample, Feature };

/// `Patient_ID` and `cells` name samples, and `Hugo_Symbol` features.
Noun noun_of(std::string_view name);

/// Whether a column of this name could hold the labels of this axis, as `TF` or `source` could those of `tf`.
bool names_axis(std::string_view name, std::string_view axis);

/// A name such as `Entrez_Gene_Id` or `patient`, whose numbers are no measurements.
bool names_identifiers(std::string_view name);

/// A name such as `gene` or `index`, which people give to a first column of labels.
bool names_labels(std::string_view name);

/// What pandas and R call the column of their row numbers, as in `Unnamed: 0`.
bool names_row_numbers(std::string_view name);

/// The positions of the columns that describe genes, if the rows are genes: `Length`, `Chr` and the like.
std::vector<std::size_t> find_gene_annotations(std::span<const std::string> names);

/// The positions of HTSeq's and STAR's counts of the reads that belong to no gene.
std::vector<std::size_t> find_counters(std::span<const std::string> labels);

/// A note that names the labels at these positions.
std::string say_set_aside(std::span<const std::string> labels, std::span<const std::size_t> positions);

}  // namespace famc
