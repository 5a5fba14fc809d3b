target_sources(tensor PRIVATE format.c parts.c resume.c)

find_package(ZLIB 1.2.9 REQUIRED)
target_link_libraries(tensor PRIVATE ZLIB::ZLIB)
