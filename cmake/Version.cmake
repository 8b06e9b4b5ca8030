# There are two numbers. PROJECT_VERSION is the level of the QMP API, which clients ask for.
# QMP_RELEASE is this library's own, and qmp.h is its only source.
set(header "${PROJECT_SOURCE_DIR}/include/qmp.h")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${header}")
file(STRINGS "${header}" definition REGEX "^#define QMP_RELEASE [0-9]+$")
string(REGEX MATCH "[0-9]+" number "${definition}")
math(EXPR major "${number} / 1000000")
math(EXPR minor "${number} / 1000 % 1000")
math(EXPR patch "${number} % 1000")
set(QMP_RELEASE "${major}.${minor}.${patch}")

math(EXPR api_number
    "(${PROJECT_VERSION_MAJOR} * 1000 + ${PROJECT_VERSION_MINOR}) * 1000 + ${PROJECT_VERSION_PATCH}")
add_compile_definitions(RELEASE_TEXT="${QMP_RELEASE}"
    API_VERSION_TEXT="${PROJECT_VERSION}" API_VERSION_NUMBER=${api_number})
