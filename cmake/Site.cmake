# What an installation has for the users of a site: the manual, and a module file.

# The manual keeps the layout of the sources, and takes along those to which its pages link.
install(FILES README.md CHANGELOG.md TYPE DOC)
install(DIRECTORY docs examples include TYPE DOC
    PATTERN CMakeLists.txt EXCLUDE PATTERN *.in EXCLUDE)

set(module_folder "${CMAKE_INSTALL_DATADIR}/modulefiles/qmp")
qmp_paths_from(MODULE "${CMAKE_INSTALL_FULL_DATADIR}/modulefiles/qmp")
get_target_property(library_type qmp TYPE)
configure_file(cmake/modulefile.in modulefile @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/modulefile" DESTINATION "${module_folder}"
    RENAME "${QMP_RELEASE}")
