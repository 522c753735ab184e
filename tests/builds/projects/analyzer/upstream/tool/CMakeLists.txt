cmake_minimum_required(VERSION 3.1)
project(analyzer C)
execute_process(COMMAND git describe --always --dirty --abbrev=7 WORKING_DIRECTORY ${CMAKE_SOURCE_DIR}
                OUTPUT_VARIABLE commit OUTPUT_STRIP_TRAILING_WHITESPACE)
add_executable(analyzer main.c)
target_compile_definitions(analyzer PRIVATE COMMIT="${commit}")
target_link_libraries(analyzer crypto -no-pie)
add_executable(unit_tests unit_tests.c)
