#include "formats/hdf5/plain.h"

#include "formats/hdf5/library.h"

namespace trainer {
namespace {

hid_t type_of(Hdf5PlainWriter::Type type) {
  if (type == Hdf5PlainWriter::Type::bytes) return H5T_STD_U8LE;
  return type == Hdf5PlainWriter::Type::floats ? H5T_IEEE_F32LE : H5T_STD_I64LE;
}

Hdf5Handle create_plain(Hdf5File& file, const std::string& name, Hdf5PlainWriter::Type type,
                        const Shape& shape) {
  const Hdf5Lock lock;
  const Hdf5Handle creation(H5Pcreate(H5P_DATASET_CREATE));
  H5Pset_obj_track_times(creation, false);
  H5Pset_fill_time(creation, H5D_FILL_TIME_NEVER);
  return Hdf5Handle(writing(H5Dcreate2(file.handle(), name.c_str(), type_of(type), space_of(shape),
                                       with_parent_groups(), creation, H5P_DEFAULT),
                            file.path()));
}

}  // namespace

Hdf5PlainWriter::Hdf5PlainWriter(Hdf5File& file, const std::string& name, Type type, Shape shape)
    : path_(file.path()),
      type_(type),
      shape_(std::move(shape)),
      dataset_(create_plain(file, name, type, shape_)) {}

void Hdf5PlainWriter::append(const void* numbers, std::int64_t rows) {
  const Hdf5Lock lock;
  const Hyperslab box(dataset_, shape_, written_, rows);
  writing(H5Dwrite(dataset_, type_of(type_), box.in_memory, box.in_file, H5P_DEFAULT, numbers),
          path_);
  written_ += rows;
  // Closing would hide a failure.
  if (written_ == shape_[0]) writing(H5Dflush(dataset_), path_);
}

}  // namespace trainer
