#include "runtime/data/labels/nouns.hpp"

#include <algorithm>

#include "runtime/system/wording.hpp"

namespace famc {
namespace {

/// Whether `word` is one of `words`, each of which has a space on both sides.
bool is_among(std::string_view word, std::string_view words) {
  if (word.empty() || word.find(' ') != std::string_view::npos) return false;
  for (std::size_t at = words.find(word, 1); at != std::string_view::npos; at = words.find(word, at + 1)) {
    if (words[at - 1] == ' ' && words[at + word.size()] == ' ') return true;
  }
  return false;
}

/// In lower case, without what stands between words.
std::string squeezed(std::string_view name) {
  std::string word = lower_case(name);
  std::erase_if(word, [](char c) { return std::string_view("#_-. :()").find(c) != std::string_view::npos; });
  return word;
}

/// `Gene_IDs` is `gene`, and `ID` is nothing.
std::string stem_of(std::string_view name) {
  std::string word = squeezed(name);
  for (const std::string_view ending : {"s", "id", "name", "symbol"}) {
    if (word.ends_with(ending) && word != "s") word.resize(word.size() - ending.size());
  }
  return word;
}

/// Whether `word` can be cut into some of `words`.
bool is_made_of(std::string_view word, std::string_view words) {
  for (std::size_t length = word.size(); length > 1; --length) {
    if (is_among(word.substr(0, length), words) && is_made_of(word.substr(length), words)) return true;
  }
  return word.empty();
}

/// As in `exon_length`, `chromStart` or `Mol. weight [kDa]`. Every part must be known, so `TSS_1` is a
/// sample.
bool measures_genes(std::string word) {
  std::erase_if(word, [](char c) { return c == '[' || c == ']' || c == '%'; });
  if (word.size() > 40 || std::ranges::any_of(word, [](char c) { return c < 'a' || c > 'z'; }) ||
      !is_made_of(
          word,
          " length width tss strand position kda chr chrom chromosome len size start end stop gc mw weight"
          " mass gene exon exonic transcript tx cds seq sequence protein peak mol molecular effective"
          " eff content percent pct bp kb nt aa da total mean median average ")) {
    return false;
  }
  const auto has = [&](std::initializer_list<std::string_view> parts) {
    return std::ranges::any_of(parts,
                               [&](std::string_view part) { return word.find(part) != std::string::npos; });
  };
  // The short ones name samples too, as `GC` and `LEN` do, unless they say what they are of.
  return has({"length", "width", "tss", "strand", "position", "kda", "chr"}) ||
         (has({"len", "size", "start", "end", "stop", "gc", "mw", "weight", "mass"}) &&
          has({"gene", "exon", "transcript", "cds", "seq", "mol", "eff", "content", "percent", "pct"})) ||
         is_among(word, " txstart txend txlen peakstart peakend proteinlen proteinmass ");
}

}  // namespace

Noun noun_of(std::string_view name) {
  const std::string stem = stem_of(name);
  if (is_among(stem,
               " sample cell patient subject barcode spot donor individual participant specimen cellline"
               " cellbarcode tumorsamplebarcode ")) {
    return Noun::Sample;
  }
  const bool is_feature =
      is_among(
          stem,
          " gene feature protein probe probeset otu asv peak transcript metabolite mirna entrez entrezgene"
          " ncbigene ensembl ensemblgene hugo hgnc mgi uniprot ") ||
      is_among(squeezed(name), " symbol idref targetid ");
  return is_feature ? Noun::Feature : Noun::Other;
}

bool names_axis(std::string_view name, std::string_view axis) {
  const std::string stem = stem_of(name);
  const std::string own = stem_of(axis);
  const Noun noun = noun_of(axis);
  if (stem == own) return !stem.empty();
  if (own == "tf") return is_among(stem, " source regulator transcriptionfactor ");
  if (own == "set") return is_among(stem, " source geneset pathway term ");
  if (noun == Noun::Feature && is_among(stem, " target targetgene ")) return true;
  return noun != Noun::Other && noun == noun_of(name);
}

bool names_identifiers(std::string_view name) {
  const std::string word = squeezed(name);
  if (word.ends_with("id")) return word == "id" || noun_of(name) != Noun::Other;
  return is_among(word, " entrez entrezgene patient subject sample donor individual participant barcode ");
}

bool names_labels(std::string_view name) {
  const std::string stem = stem_of(name);
  return (stem.empty() && !squeezed(name).empty()) || names_identifiers(name) ||
         is_among(
             stem,
             " gene feature sample cell patient subject barcode probe protein otu index row label entrez ");
}

bool names_row_numbers(std::string_view name) {
  return name.empty() || name == "X" || name == "...1" || is_among(squeezed(name), " unnamed0 index ");
}

std::vector<std::size_t> find_gene_annotations(std::span<const std::string> names) {
  std::vector<std::size_t> found;
  std::size_t start = names.size();
  for (std::size_t i = 0; i < names.size(); ++i) {
    const std::string word = squeezed(names[i]);
    if (measures_genes(word) ||
        is_among(word,
                 " cytoband description genename genesymbol hugosymbol symbol genetype genebiotype biotype"
                 " transcriptids ")) {
      found.push_back(i);
      continue;
    }
    // Alone, or with samples between them, these could be time points.
    if (start < i && is_among(word, " end stop ")) found.insert(found.end(), {start, i});
    start = word == "start" ? i : names.size();
  }
  std::ranges::sort(found);
  return found;
}

std::vector<std::size_t> find_counters(std::span<const std::string> labels) {
  std::vector<std::size_t> found;
  for (std::size_t i = 0; i < labels.size(); ++i) {
    // Old versions of HTSeq have no underscores in front, and R puts an X there.
    std::string_view label = labels[i];
    if (label.starts_with("X__")) label.remove_prefix(1);
    if (label.starts_with("__")) label.remove_prefix(2);
    if (label == "no_feature" || label == "ambiguous" || label == "too_low_aQual" || label == "not_aligned" ||
        label == "alignment_not_unique" || label == "N_unmapped" || label == "N_multimapping" ||
        label == "N_noFeature" || label == "N_ambiguous") {
      found.push_back(i);
    }
  }
  if (found.size() == 1 && labels[found[0]] == "ambiguous") found.clear();
  return found;
}

std::string say_set_aside(std::span<const std::string> labels, std::span<const std::size_t> positions) {
  std::vector<std::string> names;
  for (const std::size_t position : positions) names.push_back(labels[position]);
  return "set aside, as they are not measurements: " + some_of(names, 10);
}

}  // namespace famc
