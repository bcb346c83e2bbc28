#include "runtime/data/formats/hdf5.hpp"

#include <fmt/format.h>
#include <hdf5.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <type_traits>

#include "compiler/error.hpp"
#include "runtime/data/allocate.hpp"
#include "runtime/data/formats/hdf5_filters.hpp"
#include "runtime/system/wording.hpp"

#ifndef H5_HAVE_THREADSAFE
#error "Calls run side by side, so famc needs a thread-safe build of HDF5"
#endif

namespace famc {
namespace {

static_assert(std::is_same_v<hid_t, std::int64_t>);

void prepare_library() {
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  register_lzf_filter();
}

/// The innermost of the library's messages, which is the one that names the cause.
std::string last_error() {
  std::string message = "unknown error";
  const auto keep = [](unsigned depth, const H5E_error2_t* error, void* kept) -> herr_t {
    if (depth == 0 && error->desc != nullptr) *static_cast<std::string*>(kept) = error->desc;
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep, &message);
  return message;
}

template <class T>
hid_t native_type() {
  if constexpr (std::is_same_v<T, float>) return H5T_NATIVE_FLOAT;
  if constexpr (std::is_same_v<T, double>) return H5T_NATIVE_DOUBLE;
  return std::is_same_v<T, std::int32_t> ? H5T_NATIVE_INT32 : H5T_NATIVE_INT64;
}

}  // namespace

int avoid_file_locks(hid_t access_list) { return H5Pset_file_locking(access_list, false, true); }

bool is_hdf5(const std::string& path) {
  prepare_library();
  // Looking into a pipe would use up its start.
  return std::filesystem::is_regular_file(path) && H5Fis_accessible(path.c_str(), H5P_DEFAULT) > 0;
}

Hdf5Node Hdf5Node::open(const std::string& path) {
  prepare_library();
  Hdf5Node root;
  root.file_ = path;
  const Handle access = root.own(H5Pcreate(H5P_FILE_ACCESS));
  root.check(avoid_file_locks(*access));
  // Each chunk is read once, so a cache would only add a copy.
  root.check(H5Pset_cache(*access, 0, 0, 0, 0));
  const hid_t id = H5Fopen(path.c_str(), H5F_ACC_RDONLY, *access);
  // If h5py shares the library and has the file open, it can be opened again only with h5py's locks.
  const Handle file = root.own(id >= 0 ? id : H5Fopen(path.c_str(), H5F_ACC_RDONLY, H5P_DEFAULT));
  root.handle_ = root.own(H5Oopen(*file, "/", H5P_DEFAULT));
  return root;
}

void Hdf5Node::fail(const std::string& fault) const {
  throw UserError(name_.empty() ? fmt::format("{}: {}", file_, fault)
                                : fmt::format("{}: {}: {}", file_, in_quotes(name_), fault));
}

void Hdf5Node::check(std::int64_t status) const {
  if (status < 0)
    fail(fmt::format("HDF5 cannot read this; the file may be damaged or cut short ({})", last_error()));
}

Hdf5Node::Handle Hdf5Node::own(hid_t id) const {
  check(id);
  struct Owner {
    explicit Owner(hid_t owned) : id(owned) {}
    Owner(const Owner&) = delete;
    Owner& operator=(const Owner&) = delete;
    ~Owner() { H5Idec_ref(id); }
    hid_t id;
  };
  const auto owner = std::make_shared<Owner>(id);
  return {owner, &owner->id};
}

bool Hdf5Node::is_group() const { return H5Iget_type(*handle_) == H5I_GROUP; }

std::vector<std::string> Hdf5Node::children() const {
  std::vector<std::string> names;
  if (is_group()) {
    const auto add = [](hid_t, const char* name, const H5L_info2_t*, void* list) -> herr_t {
      static_cast<std::vector<std::string>*>(list)->emplace_back(name);
      return 0;
    };
    check(H5Literate2(*handle_, H5_INDEX_NAME, H5_ITER_INC, nullptr, add, &names));
  } else if (const Handle compound = type(); field_.empty() && H5Tget_class(*compound) == H5T_COMPOUND) {
    for (int member = 0; member < H5Tget_nmembers(*compound); ++member) {
      const std::unique_ptr<char, herr_t (*)(void*)> name(H5Tget_member_name(*compound, member),
                                                          H5free_memory);
      names.emplace_back(name ? name.get() : "");
    }
  }
  return names;
}

bool Hdf5Node::has(const std::string& child) const {
  if (is_group()) return !child.empty() && H5Lexists(*handle_, child.c_str(), H5P_DEFAULT) > 0;
  return std::ranges::count(children(), child) > 0;
}

Hdf5Node Hdf5Node::operator[](const std::string& child) const {
  if (!has(child))
    fail(fmt::format("there is no {}\n  it holds {}", in_quotes(child), some_of(children(), 30)));
  Hdf5Node node = *this;
  node.name_ = name_.empty() ? child : name_ + "/" + child;
  if (is_group()) {
    node.handle_ = node.own(H5Oopen(*handle_, child.c_str(), H5P_DEFAULT));
  } else {
    node.field_ = child;
  }
  return node;
}

std::optional<Hdf5Node> Hdf5Node::attribute(const std::string& name) const {
  if (!field_.empty() || H5Aexists(*handle_, name.c_str()) <= 0) return std::nullopt;
  Hdf5Node node = *this;
  node.name_ = name_ + "@" + name;
  node.handle_ = node.own(H5Aopen(*handle_, name.c_str(), H5P_DEFAULT));
  return node;
}

std::string Hdf5Node::text_attribute(const std::string& name) const {
  const auto node = attribute(name);
  const std::vector<std::string> texts = node ? node->strings() : std::vector<std::string>{};
  return texts.empty() ? "" : texts[0];
}

Hdf5Node::Handle Hdf5Node::type() const {
  if (is_group()) fail("this is a group, not an array");
  const Handle whole = own(H5Iget_type(*handle_) == H5I_ATTR ? H5Aget_type(*handle_) : H5Dget_type(*handle_));
  return field_.empty() ? whole
                        : own(H5Tget_member_type(*whole, H5Tget_member_index(*whole, field_.c_str())));
}

Hdf5Node::Handle Hdf5Node::entry_type() const {
  const Handle outer = type();
  return H5Tget_class(*outer) == H5T_ARRAY ? own(H5Tget_super(*outer)) : outer;
}

std::vector<std::int64_t> Hdf5Node::shape() const {
  const Handle outer = type();
  const Handle space =
      own(H5Iget_type(*handle_) == H5I_ATTR ? H5Aget_space(*handle_) : H5Dget_space(*handle_));
  if (H5Sget_simple_extent_type(*space) == H5S_NULL) return {0};
  std::vector<hsize_t> sides(std::size_t{2} * H5S_MAX_RANK);
  int rank = H5Sget_simple_extent_dims(*space, sides.data(), nullptr);
  check(rank);
  if (H5Tget_class(*outer) == H5T_ARRAY) rank += std::max(0, H5Tget_array_dims2(*outer, &sides[rank]));
  return {sides.begin(), sides.begin() + rank};
}

double Hdf5Node::entry_count() const {
  double count = 1;
  for (const std::int64_t side : shape()) count *= static_cast<double>(static_cast<std::uint64_t>(side));
  return count;
}

bool Hdf5Node::is_text() const { return H5Tget_class(*entry_type()) == H5T_STRING; }

std::int64_t Hdf5Node::chunk_height() const {
  std::vector<hsize_t> chunk(H5S_MAX_RANK, 1);
  const Handle creation = own(H5Dget_create_plist(*handle_));
  if (H5Pget_layout(*creation) == H5D_CHUNKED) check(H5Pget_chunk(*creation, H5S_MAX_RANK, chunk.data()));
  return static_cast<std::int64_t>(chunk[0]);
}

void Hdf5Node::read(hid_t memory_type, void* destination, const ProgressSpan& progress,
                    std::optional<Slab> slab) const {
  if (entry_count() == 0 || (slab && slab->first == slab->beyond)) return;
  Handle wanted = own(H5Tcopy(memory_type));
  if (const Handle outer = type(); H5Tget_class(*outer) == H5T_ARRAY) {
    std::vector<hsize_t> sides(H5S_MAX_RANK);
    const int rank = H5Tget_array_dims2(*outer, sides.data());
    wanted = own(H5Tarray_create2(*wanted, rank, sides.data()));
  }
  if (!field_.empty()) {
    const Handle record = own(H5Tcreate(H5T_COMPOUND, H5Tget_size(*wanted)));
    check(H5Tinsert(*record, field_.c_str(), 0, *wanted));
    wanted = record;
  }
  if (H5Iget_type(*handle_) == H5I_ATTR) {
    check(H5Aread(*handle_, *wanted, destination));
    return;
  }
  if (const auto filter = find_unknown_filter(*handle_)) {
    fail(fmt::format("this is compressed with {}, which famc cannot undo\n  save it with gzip or lzf",
                     *filter));
  }
  const Handle space = own(H5Dget_space(*handle_));
  std::vector<hsize_t> sides(H5S_MAX_RANK);
  const int rank = H5Sget_simple_extent_dims(*space, sides.data(), nullptr);
  if (rank < 1) {
    check(H5Dread(*handle_, *wanted, H5S_ALL, H5S_ALL, H5P_DEFAULT, destination));
    return;
  }

  const hsize_t first = slab ? slab->first : 0;
  const hsize_t beyond = slab ? slab->beyond : sides[0];
  if (inflate_in_parallel(*handle_, *wanted, first, beyond, destination, progress)) return;

  // In steps, to report progress; of whole chunks, so that none is decompressed twice.
  constexpr hsize_t step_bytes = hsize_t{1} << 25U;
  const hsize_t row_bytes = H5Sget_simple_extent_npoints(*space) / sides[0] * H5Tget_size(*wanted);
  const hsize_t chunk = chunk_height();
  const hsize_t step = ((step_bytes / row_bytes / chunk) + 1) * chunk;
  std::vector<hsize_t> start(rank);
  for (start[0] = first; start[0] < beyond; start[0] += sides[0]) {
    sides[0] = std::min(step - (start[0] % chunk), beyond - start[0]);
    const Handle part = own(H5Screate_simple(rank, sides.data(), nullptr));
    check(H5Sselect_hyperslab(*space, H5S_SELECT_SET, start.data(), nullptr, sides.data(), nullptr));
    check(H5Dread(*handle_, *wanted, *part, *space, H5P_DEFAULT,
                  static_cast<char*>(destination) + ((start[0] - first) * row_bytes)));
    progress.update(static_cast<double>(start[0] + sides[0]) / static_cast<double>(beyond));
  }
}

template <class T>
std::vector<T> Hdf5Node::numbers(const ProgressSpan& progress, std::optional<Slab> slab) const {
  const H5T_class_t kind = H5Tget_class(*entry_type());
  if (kind != H5T_INTEGER && kind != H5T_FLOAT && kind != H5T_ENUM) fail("this does not hold real numbers");
  double count = entry_count();
  if (slab && count > 0)
    count = count / static_cast<double>(shape().at(0)) * static_cast<double>(slab->beyond - slab->first);
  std::vector<T> values = allocate<T>(count);
  read(native_type<T>(), values.data(), progress, slab);
  return values;
}

template std::vector<float> Hdf5Node::numbers(const ProgressSpan&, std::optional<Slab>) const;
template std::vector<double> Hdf5Node::numbers(const ProgressSpan&, std::optional<Slab>) const;
template std::vector<std::int32_t> Hdf5Node::numbers(const ProgressSpan&, std::optional<Slab>) const;
template std::vector<std::int64_t> Hdf5Node::numbers(const ProgressSpan&, std::optional<Slab>) const;

std::vector<std::string> Hdf5Node::strings() const {
  const Handle entry = entry_type();
  std::vector<std::string> texts;
  reserve_large(texts, entry_count());
  if (H5Tget_class(*entry) == H5T_FLOAT) {
    const bool single = H5Tget_size(*entry) <= sizeof(float);
    for (const double value : numbers<double>()) {
      texts.push_back(single ? fmt::to_string(static_cast<float>(value)) : fmt::to_string(value));
      if (std::isnan(value)) texts.back().clear();
    }
  } else if (H5Tget_class(*entry) == H5T_ENUM && H5Tget_nmembers(*entry) == 2) {
    for (const std::int32_t value : numbers<std::int32_t>())
      texts.emplace_back(value != 0 ? "True" : "False");
  } else if (!is_text()) {
    for (const std::int64_t value : numbers<std::int64_t>()) texts.push_back(std::to_string(value));
  } else if (H5Tis_variable_str(*entry) > 0) {
    std::vector<char*> pointers = allocate<char*>(entry_count());
    read(*entry, static_cast<void*>(pointers.data()), {});
    for (char* pointer : pointers) {
      texts.emplace_back(pointer == nullptr ? "" : pointer);
      H5free_memory(pointer);
    }
  } else {
    const std::size_t length = H5Tget_size(*entry);
    std::vector<char> bytes = allocate<char>(entry_count() * static_cast<double>(length));
    read(*entry, bytes.data(), {});
    for (std::size_t at = 0; at < bytes.size(); at += length)
      texts.emplace_back(&bytes[at], strnlen(&bytes[at], length));
  }
  return texts;
}

}  // namespace famc
