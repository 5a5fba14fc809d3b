target_sources(tensor PRIVATE
  archive.c archive_write.c dlpack.c fault.c input.c json.c json_parse.c load.c metadata.c npy.c npz_read.c npz_write.c output.c
  path.c pickle.c pt_flatten.c pt_read.c pt_tensors.c safetensors_read.c safetensors_write.c shards_read.c
  shards_write.c)

target_include_directories(tensor SYSTEM PRIVATE ${DLPACK_INCLUDE_DIR})
target_link_libraries(tensor PRIVATE PkgConfig::LIBZIP)
