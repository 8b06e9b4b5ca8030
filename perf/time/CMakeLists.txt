# In a folder of its own, so that -L PREFIX/lib finds no shared library that nobody asked for.
add_library(qmp-time MODULE time.c)
target_include_directories(qmp-time PRIVATE "${PROJECT_SOURCE_DIR}/src" "${PROJECT_SOURCE_DIR}/include")
target_link_libraries(qmp-time PRIVATE ${system_libraries})
set_target_properties(qmp-time PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
install(TARGETS qmp-time LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}/qmp")
