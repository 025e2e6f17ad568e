#include "formats/hdf5/tree.h"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <functional>
#include <vector>

#include "formats/hdf5/library.h"

namespace trainer {
namespace {

[[noreturn]] void refuse_object(const Path& path, const std::string& name,
                                const std::string& fault) {
  throw InputError(fmt::format("{} in {} {}.", in_quotes(name), path.string(), fault),
                   "The file is damaged, or is not what it seems. Copy or save it again.");
}

Hdf5Handle within_one_file(hid_t property_class) {
  Hdf5Handle access(H5Pcreate(property_class));
  const auto forbid = [](const char*, const char*, const char*, const char*, unsigned*, hid_t,
                         void*) -> herr_t { return -1; };
  H5Pset_elink_cb(access, forbid, nullptr);
  return access;
}

Hdf5Handle varying_string(H5T_cset_t characters) {
  Hdf5Handle type(H5Tcopy(H5T_C_S1));
  H5Tset_size(type, H5T_VARIABLE);
  H5Tset_cset(type, characters);
  return type;
}

Shape shape_of(hid_t dataset) {
  const Hdf5Handle space(H5Dget_space(dataset));
  std::vector<hsize_t> sizes(std::max(H5Sget_simple_extent_ndims(space), 0));
  H5Sget_simple_extent_dims(space, sizes.data(), nullptr);
  Shape shape;
  for (const hsize_t size : sizes) shape.push_back(std::min<hsize_t>(size, kMaxElements + 1));
  return shape;
}

/// The library trusts a type's description when it converts, and a damaged one would crash it.
bool is_standard_number(hid_t type) {
  for (const hid_t known : {H5T_IEEE_F32LE, H5T_IEEE_F32BE, H5T_IEEE_F64LE, H5T_IEEE_F64BE,
                            H5T_STD_I32LE, H5T_STD_I64LE}) {
    if (H5Tequal(type, known) > 0) return true;
  }
  const Hdf5Handle half(H5Tcopy(H5T_IEEE_F32LE));
  H5Tset_fields(half, 15, 10, 5, 0, 10);
  H5Tset_size(half, 2);
  H5Tset_ebias(half, 15);
  return H5Tequal(type, half) > 0;
}

/// h5py writes the oldest format, which has no checksums.
bool lacks_checksums(const Path& path) {
  constexpr std::size_t kVersionAt = 8;
  const std::string start = File::open(path).head(kVersionAt + 1);
  return start.size() > kVersionAt && start[kVersionAt] < 2;
}

/// Whether `work` crashes or spins, when a child process tries it.
bool is_fatal(const std::function<void()>& work) {
  const pid_t child = fork();
  if (child == 0) {
    Hdf5Lock::reset_in_child();
    for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGABRT}) std::signal(signal, SIG_DFL);
    constexpr rlimit kSeconds{5, 5};
    constexpr rlimit kNone{};
    setrlimit(RLIMIT_CPU, &kSeconds);
    setrlimit(RLIMIT_CORE, &kNone);
    ::close(STDERR_FILENO);
    try {
      work();
    } catch (const std::exception&) {
      _exit(1);  // The parent will meet the same, and say it.
    }
    _exit(0);
  }
  int status = 0;
  while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return WIFSIGNALED(status);
}

}  // namespace

Hdf5Tree Hdf5Tree::open(const Path& path) {
  const Hdf5Lock lock;
  const Hdf5Handle access = access_without_locks();
  const auto open_file = [&] {
    return Hdf5Tree(Hdf5Handle(reading(H5Fopen(path.c_str(), H5F_ACC_RDONLY, access), path)), path);
  };
  if (lacks_checksums(path) && is_fatal([&] { open_file().touch_all(); })) {
    throw InputError(fmt::format("cannot read {}: its structure is damaged.", path.string()),
                     "Copy or save it again.");
  }
  return open_file();
}

void Hdf5Tree::touch_all() const {
  const auto touch = [&](const std::string& object) {
    Names attributes;
    const auto collect = [](hid_t, const char* name, const H5A_info_t*, void* list) -> herr_t {
      static_cast<Names*>(list)->emplace_back(name);
      return 0;
    };
    H5Aiterate_by_name(file_, object.c_str(), H5_INDEX_NAME, H5_ITER_NATIVE, nullptr, collect,
                       &attributes, within_one_file(H5P_LINK_ACCESS));
    for (const std::string& attribute : attributes) texts(object, attribute);
  };
  touch("/");
  for (const std::string& object : links_in(file_, path_)) touch(object);
  arrays();
}

Hdf5Tree Hdf5Tree::open_image(const std::string& bytes, const Path& path) {
  const Hdf5Lock lock;
  const Hdf5Handle access(H5Pcreate(H5P_FILE_ACCESS));
  H5Pset_fapl_core(access, 1, false);
  H5Pset_file_image(access, const_cast<char*>(bytes.data()), bytes.size());
  // The library wants a name that no file has.
  const Path unused = path / "image";
  return {Hdf5Handle(reading(H5Fopen(unused.c_str(), H5F_ACC_RDONLY, access), path)), path};
}

Hdf5Tree Hdf5Tree::create(const Path& path) {
  return {create_hdf5_file(path, H5F_LIBVER_V18), path};  // For attributes over 64 KiB.
}

bool Hdf5Tree::has(const std::string& name) const {
  const Hdf5Lock lock;
  return H5Lexists(file_, name.c_str(), within_one_file(H5P_LINK_ACCESS)) > 0;
}

std::map<std::string, Shape> Hdf5Tree::arrays() const {
  const Hdf5Lock lock;
  const Hdf5Handle access = within_one_file(H5P_DATASET_ACCESS);
  std::map<std::string, Shape> shapes;
  for (const std::string& name : links_in(file_, path_)) {
    const Hdf5Handle dataset(H5Dopen2(file_, name.c_str(), access));
    if (dataset >= 0) shapes[name] = shape_of(dataset);
  }
  return shapes;
}

void Hdf5Tree::read(const std::string& name, std::span<float> values) const {
  const Hdf5Lock lock;
  const Hdf5Handle dataset(
      reading(H5Dopen2(file_, name.c_str(), within_one_file(H5P_DATASET_ACCESS)), path_, name));
  ensure(element_count(shape_of(dataset)) == std::ssize(values), "an array is read whole");
  const Hdf5Handle creation(H5Dget_create_plist(dataset));
  if (H5Pget_layout(creation) == H5D_VIRTUAL || H5Pget_external_count(creation) != 0) {
    refuse_object(path_, name, "has its values in another file");
  }
  if (!is_standard_number(Hdf5Handle(H5Dget_type(dataset))) || H5Dget_storage_size(dataset) == 0) {
    refuse_object(path_, name, "holds no numbers");
  }
  reading(H5Dread(dataset, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data()), path_,
          name);
}

Names Hdf5Tree::texts(const std::string& object, const std::string& attribute) const {
  const Hdf5Lock lock;
  const Hdf5Handle access = within_one_file(H5P_LINK_ACCESS);
  if (reading(H5Aexists_by_name(file_, object.c_str(), attribute.c_str(), access), path_, object) ==
      0) {
    return {};
  }
  const Hdf5Handle stored(
      reading(H5Aopen_by_name(file_, object.c_str(), attribute.c_str(), H5P_DEFAULT, access), path_,
              attribute));
  const Hdf5Handle type(H5Aget_type(stored));
  const auto count =
      static_cast<std::size_t>(H5Sget_simple_extent_npoints(Hdf5Handle(H5Aget_space(stored))));
  if (H5Tget_class(type) != H5T_STRING || count == 0) return {};
  const std::size_t width = H5Tget_size(type);
  if (count > Hdf5File::kMaxLinks || count * width > Hdf5File::kMaxTextBytes) {
    refuse_object(path_, attribute, "is too long");
  }
  Names texts;
  if (H5Tis_variable_str(type) > 0) {
    std::vector<char*> strings(count);
    reading(H5Aread(stored, varying_string(H5Tget_cset(type)), static_cast<void*>(strings.data())),
            path_, attribute);
    for (char* string : strings) {
      texts.emplace_back(string == nullptr ? "" : string);
      H5free_memory(string);
    }
    return texts;
  }
  std::string padded(count * width, '\0');
  reading(H5Aread(stored, type, padded.data()), path_, attribute);
  for (std::size_t i = 0; i < count; ++i) {
    const std::string text = padded.substr(i * width, width);
    texts.push_back(text.substr(0, text.find('\0')));
  }
  return texts;
}

void Hdf5Tree::add_group(const std::string& name) {
  const Hdf5Lock lock;
  if (has(name)) return;
  const Hdf5Handle group(writing(
      H5Gcreate2(file_, name.c_str(), with_parent_groups(), H5P_DEFAULT, H5P_DEFAULT), path_));
}

void Hdf5Tree::write(const std::string& name, const Shape& shape, std::span<const float> values) {
  const Hdf5Lock lock;
  const Hdf5Handle space = space_of(shape);
  const Hdf5Handle dataset(writing(H5Dcreate2(file_, name.c_str(), H5T_IEEE_F32LE, space,
                                              with_parent_groups(), H5P_DEFAULT, H5P_DEFAULT),
                                   path_));
  writing(H5Dwrite(dataset, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data()), path_);
  writing(H5Dflush(dataset), path_);
}

void Hdf5Tree::set_text(const std::string& object, const char* attribute, const std::string& text) {
  const Hdf5Lock lock;
  set_strings(object, attribute, {text}, Hdf5Handle(H5Screate(H5S_SCALAR)));
}

void Hdf5Tree::set_texts(const std::string& object, const char* attribute, const Names& texts) {
  const Hdf5Lock lock;
  const hsize_t count = texts.size();
  const Hdf5Handle space(H5Screate_simple(1, &count, nullptr));
  std::size_t width = 1;
  for (const std::string& text : texts) width = std::max(width, text.size());
  // Keras 2.2.4 reads only lists of one width, and those must fit the object's header.
  constexpr std::size_t kMostBytes = 64'000;
  if (texts.empty() || width * count > kMostBytes) {
    return set_strings(object, attribute, texts, space);
  }
  const Hdf5Handle type(H5Tcopy(H5T_C_S1));
  H5Tset_size(type, width);
  H5Tset_strpad(type, H5T_STR_NULLPAD);
  std::string padded;
  for (const std::string& text : texts) padded += text + std::string(width - text.size(), '\0');
  const Hdf5Handle stored(writing(H5Acreate_by_name(file_, object.c_str(), attribute, type, space,
                                                    H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT),
                                  path_));
  writing(H5Awrite(stored, type, padded.data()), path_);
}

void Hdf5Tree::set_strings(const std::string& object, const char* attribute, const Names& texts,
                           const Hdf5Handle& space) {
  // Every h5py gives these back as the Keras of its time expects them.
  const Hdf5Handle type = varying_string(H5T_CSET_ASCII);
  const Hdf5Handle stored(writing(H5Acreate_by_name(file_, object.c_str(), attribute, type, space,
                                                    H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT),
                                  path_));
  std::vector<const char*> strings;
  for (const std::string& text : texts) strings.push_back(text.c_str());
  if (strings.empty()) return;
  writing(H5Awrite(stored, type, static_cast<const void*>(strings.data())), path_);
}

void Hdf5Tree::close() {
  const Hdf5Lock lock;
  writing(H5Fclose(file_.release()), path_);
}

}  // namespace trainer
