# The plug-in's sources: .cu for files that see device code, .cpp for the rest. The emulator builds this same list.
file(GLOB TN_CUDA_SOURCES CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.cu ${CMAKE_CURRENT_LIST_DIR}/*.cpp)
