target_sources(tensor PRIVATE format.c parts.c resume.c)
target_link_libraries(tensor PRIVATE ZLIB::ZLIB)
